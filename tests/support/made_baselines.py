"""Baselines and trained runs with chosen test episodes, for the `lab` of `tests/app/verdicts`."""

import json
from statistics import fmean

from harness import append_rows
from made_runs import add_weights, make_run
from rlboard.rundir.baselines import write_baseline_episodes
from rlboard.rundir.checkpoints import read_index
from rlboard.rundir.episodes import EpisodeRecord, write_episodes

RULE = [10, 40, 20, 30]
AHEAD = [[14, 44, 24, 34], [15, 45, 25, 35], [16, 46, 26, 36]]
"""Ahead by 4, 5 and 6 on every episode, so the interval is 5 +- 4.303 / sqrt(3)."""


def records(returns):
    return [
        EpisodeRecord(seed, value, 1, measures={"info/cost": 100 - value})
        for seed, value in enumerate(returns)
    ]


def add_baseline(lab, returns=RULE, name="rule", level=None, **fields):
    folder = make_run(lab.runs.parent / "aside", None, name=name, **fields)
    config = json.loads((folder / "config.json").read_text())
    config |= {"baseline": True, "algorithm": f"rules:{name}", "params": {}, "steps": 0}
    (folder / "config.json").write_text(json.dumps(config))
    mean = fmean(returns)
    costs = dict.fromkeys(("eval_info/cost", "test_info/cost"), 100 - mean)
    append_rows(folder, [{"step": 0, "eval_return": level or mean, "test_return": mean, **costs}])
    write_baseline_episodes(folder, records(returns))
    lab.runs.mkdir(exist_ok=True)
    return lab.refresh([folder.rename(lab.runs / folder.name)])


def add_trained(lab, seeds=AHEAD, name="ppo", are_kept=True, **fields):
    folders = []
    for seed, returns in enumerate(seeds):
        mean = fmean(returns)
        folder = make_run(lab.runs, mean, seed=seed, name=name, **fields)
        append_rows(folder, [{"step": 1000, "test_return": mean, "eval_info/cost": 100 - mean}])
        add_weights(folder, 1000, validation_return=mean, test_return=mean)
        if are_kept:
            write_episodes(folder, "test", read_index(folder).find("best"), records(returns))
        folders.append(folder)
    return lab.refresh(folders)
