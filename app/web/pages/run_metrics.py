"""What a run's page shows of its metrics: which are charts, what each means, and what is marked on them."""

from typing import NamedTuple

from rlboard.app.index.index import Index
from rlboard.app.index.runs import Run
from rlboard.app.index.scores import recent_mean
from rlboard.spec.metrics import METRICS, PHASE_SECONDS, PHASES, family

_MARKS = 30
_MEASURED_ONCE = ("test_return", "test_oracle_return", "test_pct_oracle", "seen_return", "generalisation_gap")
_PLACES = {key: place for place, key in enumerate(METRICS)}

# Another tool's numbers are not known to be made as rlboard's are, so these promise less.
_USUAL_MEANINGS = METRICS | {
    "eval_return": "Return on evaluation episodes.",
    "train_return": "Return of training episodes.",
    "test_return": "Return on test episodes.",
    "episode_length": "Length of episodes.",
    "loss": "What the optimiser minimises.",
    "steps_per_second": "Environment steps for each second.",
    "entropy_loss": "The policy's entropy, negated.",
    "explained_variance": "Share of the returns' variance that the critic predicts; 1 is perfect.",
    "n_updates": "Gradient updates so far.",
    "success_rate": "Share of episodes that reached the goal.",
}
_OTHER_NAMES = {
    **dict.fromkeys(("actor_loss", "policy_gradient_loss", "pg_loss"), "policy_loss"),
    **dict.fromkeys(("critic_loss", "vf_loss", "qf_loss"), "value_loss"),
    **dict.fromkeys(("fps", "sps"), "steps_per_second"),
    **dict.fromkeys(("lr", "cur_lr"), "learning_rate"),
    **dict.fromkeys(("kl", "old_approx_kl", "mean_kl_loss"), "approx_kl"),
    "clipfrac": "clip_fraction",
    "exploration_rate": "epsilon",
    "mean_ep_length": "episode_length",
    "q_values": "mean_q",
}


class Metrics(NamedTuple):
    charted: list[str]
    once: dict[str, float | None]
    """Those that were measured a single time, which a chart would show as a dot."""
    phases: dict[str, float]
    """The seconds spent in each."""


def sort_metrics(index: Index, run: Run) -> Metrics:
    phases = {}
    if run.can.explain_metrics:
        curves = index.series([(run.id, PHASE_SECONDS + phase) for phase in PHASES])
        latest = {phase: recent_mean(curve, 1) for phase, curve in zip(PHASES, curves, strict=True)}
        phases = {phase: seconds for phase, seconds in latest.items() if seconds is not None}
    found = zip(_MEASURED_ONCE, index.series([(run.id, key) for key in _MEASURED_ONCE]), strict=True)
    once = {key: recent_mean(curve, 1) for key, curve in found if len(curve.step) == 1}
    outdated = set()
    if run.can.explain_metrics and run.scores["test"] is None:
        # They were measured on weights that an extension has since bettered.
        outdated, once = set(_MEASURED_ONCE), {}
    elsewhere = {*once, *outdated, *run.aliases.values(), *(PHASE_SECONDS + phase for phase in phases)} - {
        run.metric
    }
    keys = sorted(set(run.keys) - elsewhere, key=lambda each: (_PLACES.get(family(each), len(_PLACES)), each))
    return Metrics(keys, once, phases)


def explain(run: Run, key: str) -> str | None:
    if run.can.explain_metrics and family(key) in METRICS:
        return METRICS[family(key)]
    name = key.rpartition("/")[2].lower()
    meaning = _USUAL_MEANINGS.get(_OTHER_NAMES.get(name, name))
    origin = f"Logged as {run.aliases[key]}." if key in run.aliases else None
    return " ".join(filter(None, [meaning, origin])) or None


def marks(run: Run) -> list[dict[str, object]]:
    """One for each step at which something was done. A run that was stopped in the queue is at its last."""
    labels: dict[int, list[str]] = {}
    for event in run.events:
        stopped = event.kind in ("pause", "cancel") and run.state != "running"
        if step := event.step if event.step is not None or not stopped else run.step:
            had_failed = event.kind == "resume" and event.cause
            labels.setdefault(step, []).append(f"failed, {event.label}" if had_failed else event.label)
    for stage in run.schedule:
        if stage["step"] <= run.step:
            labels.setdefault(stage["step"], []).append("schedule")
    found = [{"step": step, "label": ", ".join(dict.fromkeys(each))} for step, each in labels.items()]
    return found[-_MARKS:]
