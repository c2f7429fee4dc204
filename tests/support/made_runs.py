"""Folders as rlboard's own workers leave them, with chosen results and no training."""

import hashlib
import itertools
import json
from functools import cache

from harness import append_rows
from rlboard.env_factory.inspection import inspect_here
from rlboard.spec.resolve import resolve
from rlboard.spec.run import RunSpec

_numbers = itertools.count()


@cache
def _config(algorithm):
    [config] = resolve(
        RunSpec.parse({"env": "CartPole-v1", "algorithm": algorithm, "steps": 1000}), inspect_here
    )
    return config.model_dump(mode="json")


def set_state(folder, state):
    (folder / "status.json").write_text(json.dumps({"state": state}))


def add_weights(folder, step, **scores):
    """They become the best. The file holds the run's id and the step, for a test to know them by."""
    content, index = f"{folder.name} {step}".encode(), folder / "checkpoints" / "index.json"
    index.parent.mkdir(exist_ok=True)
    (index.parent / f"step-{step}.safetensors").write_bytes(content)
    earlier = json.loads(index.read_text())["checkpoints"] if index.exists() else []
    new = {"step": step, "size": len(content), "sha256": hashlib.sha256(content).hexdigest(), **scores}
    checkpoints = [*(each | {"pinned": True} for each in earlier), new]
    index.write_text(json.dumps({"best": step, "latest": step, "checkpoints": checkpoints}))


def log(folder, curve, key="eval_return"):
    """`curve` maps steps to values."""
    append_rows(folder, ({"step": step, key: value} for step, value in curve.items()))


def make_run(runs, result, *, seed=0, state="finished", steps=1000, algorithm="ppo", name=None, **fields):
    """`result` is its return at `steps`, a curve by step, or None for a run that has logged nothing.

    `validation` gives it weights with that score, `params` go over the algorithm's, and `run_id` names its
    folder. Other fields go into its configuration.
    """
    number, config = next(_numbers), _config(algorithm)
    folder = runs / fields.pop("run_id", f"made-{number}")
    key, validation = fields.pop("key", "eval_return"), fields.pop("validation", None)
    config = config | {
        "name": name or f"{algorithm} on {fields.get('env', config['env'])}",
        "seed": seed,
        "steps": steps,
        "created_at": f"2026-01-01T00:00:00.{number:06}+00:00",
        "params": config["params"] | fields.pop("params", {}),
        "evaluation": config["evaluation"] | {"every": steps // 20} | fields.pop("evaluation", {}),
    }
    # Under another name until it is whole, since a server may be watching.
    staged = runs.parent / "staged" / folder.name
    staged.mkdir(parents=True)
    (staged / "config.json").write_text(json.dumps(config | fields))
    curve = result if isinstance(result, dict) else {} if result is None else {steps: result}
    log(staged, curve, key)
    set_state(staged, state)
    if validation is not None:
        add_weights(staged, max(curve, default=0), validation_return=validation)
    runs.mkdir(exist_ok=True)
    return staged.rename(folder)


def extend(folder, curve, state="finished"):
    """As if it had been extended to the curve's last step, from the end of its configuration."""
    ended = json.loads((folder / "config.json").read_text())["steps"]
    event = {
        "kind": "extend",
        "at": "2026-01-02T00:00:00+00:00",
        "command": 1,
        "step": ended,
        "steps": max(curve),
    }
    (folder / "events.json").write_text(json.dumps([event]))
    log(folder, curve)
    set_state(folder, state)
