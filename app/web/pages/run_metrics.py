"""How a run's page presents its metrics: which get charts, what each means, and the events marked on them."""

from typing import NamedTuple

from rlboard.app.analytics.curves.marks import run_events
from rlboard.app.index.index import Index
from rlboard.app.index.runs import Run
from rlboard.scores import recent_mean
from rlboard.spec.measures import SUCCESS_KEY, key_of_metric
from rlboard.spec.metrics import METRICS, PHASE_SECONDS, PHASES, family, is_game_result, is_of_a_game

_MEASURED_ONCE = ("test_return", "test_oracle_return", "test_pct_oracle", "seen_return", "generalisation_gap")
_RULES = {"last": "last value", "sum": "sum", "mean": "mean", "min": "minimum", "max": "maximum"}
_ORDER = {key: place for place, key in enumerate(METRICS)}

# Another tool may compute its metrics differently from rlboard, so these descriptions claim less.
_GENERIC_MEANINGS = METRICS | {
    "eval_return": "Return on evaluation episodes.",
    "train_return": "Return of training episodes.",
    "test_return": "Return on test episodes.",
    "episode_length": "Length of episodes.",
    "loss": "What the optimiser minimises.",
    "steps_per_second": "Environment steps per second.",
    "entropy_loss": "The policy's entropy, negated.",
    "explained_variance": "Share of the returns' variance that the critic predicts; 1 is perfect.",
    "n_updates": "Gradient updates so far.",
    "success_rate": "Share of episodes that reached the goal.",
}
_SYNONYMS = {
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


class MetricSections(NamedTuple):
    """A run's metrics, split by how the page shows them."""

    charted: list[str]
    once: dict[str, float | None]
    """The metrics that were measured a single time, which a chart would show as a lone dot."""
    phases: dict[str, float]
    """The seconds spent in each phase of training."""


def split_metrics(index: Index, run: Run) -> MetricSections:
    """Split the run's metrics into charts, single values and timings."""
    phases = {}
    if run.can.explain_metrics:
        curves = index.series([(run.id, PHASE_SECONDS + phase) for phase in PHASES])
        latest = {phase: recent_mean(curve, 1) for phase, curve in zip(PHASES, curves, strict=True)}
        phases = {phase: seconds for phase, seconds in latest.items() if seconds is not None}
    tested = [*_MEASURED_ONCE, *(key for key in run.keys if key.startswith("test_") and key_of_metric(key))]
    found = zip(tested, index.series([(run.id, key) for key in tested]), strict=True)
    once = {key: recent_mean(curve, 1) for key, curve in found if len(curve.step) == 1}
    outdated = set()
    if run.can.explain_metrics and run.scores["test"] is None:
        # The test results belong to weights that an extension has since improved on.
        outdated, once = set(tested), {}
    uncharted = {*once, *outdated, *run.aliases.values(), *(PHASE_SECONDS + phase for phase in phases)}
    # Evaluations have a card of their own.
    uncharted.update(key for score in run.evaluations for key in run.keys if key.startswith(f"{score.name}/"))
    charted = set(run.keys) - (uncharted - {run.metric})
    keys = sorted(
        charted, key=lambda key: (key != run.criterion.metric, _ORDER.get(family(key), len(_ORDER)), key)
    )
    return MetricSections(keys, once, phases)


def _explain_game_result(run: Run, key: str) -> str | None:
    """Return the caption of a metric that tells how a turn-based game ended, if `key` is one."""
    info_key = key_of_metric(key) or ""
    result, _, side = ("won" if info_key == SUCCESS_KEY else info_key).partition("/")
    if not (info_key == SUCCESS_KEY or is_game_result(info_key)) or not is_of_a_game(run.keys):
        return None
    if key.startswith("train_"):
        return f"Share of the last 100 games of self-play that {f'{side} won' if side else 'were drawn'}."
    measure = "Mean return" if result == "return" else f"Share of games {result}"
    playing = f" as {side}" if side else " on each side in turn"
    return f"{measure} against {run.evaluation.get('opponent') or 'random play'},{playing}."


def explain(run: Run, key: str) -> str | None:
    """Return a metric's caption, if rlboard knows the metric or a common synonym of it."""
    if run.can.explain_metrics and (caption := _explain_game_result(run, key)):
        return caption
    if run.can.explain_metrics and family(key) in METRICS:
        if family(key) != key and (info_key := key_of_metric(key)):
            rule = _RULES.get(run.info.get(info_key, "last"))
            return f"{METRICS[family(key)]} An episode's value is the {rule} of {info_key} in info."
        return METRICS[family(key)]
    name = key.rpartition("/")[2].lower()
    meaning = _GENERIC_MEANINGS.get(_SYNONYMS.get(name, name))
    origin = f"Logged as {run.aliases[key]}." if key in run.aliases else None
    return " ".join(filter(None, [meaning, origin])) or None


def chart_marks(run: Run) -> list[dict[str, object]]:
    """Return a label for each step at which an event or a scheduled change took effect."""
    return [{"step": step, "label": label} for step, label in run_events(run)]
