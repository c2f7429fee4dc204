"""Making a study's record from resolved configs. It reads no file, so the controller can do it too."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, islice
from typing import Any

from rlboard.credentials import hide_credentials
from rlboard.experiments.protocol import Templates
from rlboard.queries import Scoring
from rlboard.spec.run import RunConfig
from rlboard.spec.study import SeedPlan
from rlboard.study.comparability import cautions, settled_scoring
from rlboard.study.record import Contest, StudyRecord, Variant


@dataclass(frozen=True)
class Lineup:
    """The variants on one environment, and what they are judged on."""

    configs: Mapping[str, RunConfig]
    """By the variant's name. The study's runs are these, with other seeds."""
    seeds: Sequence[int]
    """At least as many as a variant may train on. None of them was used to pick the variants."""
    scoring: Scoring = Scoring()  # noqa: RUF009
    """What it leaves open is filled in as on a board. With a baseline, the score must be `test`."""
    margin: float | None = None
    notes: Sequence[str] = ()

    @property
    def env(self) -> str:
        return next(iter(self.configs.values())).env


def unused_seeds(used: Collection[object], amount: int, first: int = 0) -> list[int]:
    """The lowest seeds from `first` on that are not among `used`."""
    return list(islice((seed for seed in count(first) if seed not in used), amount))


def new_study(
    study_id: str,
    name: str,
    created_at: str,
    lineups: Sequence[Lineup],
    seeds: SeedPlan | None = None,
    *,
    manual: bool = False,
    sweep: str | None = None,
    spec: Mapping[str, Any] | None = None,
) -> tuple[StudyRecord, Templates]:
    """An open study with no runs yet, and its templates. Its first `advance` adds the first batch."""
    seeds = seeds or SeedPlan.parse({})
    contests = []
    templates: dict[str, RunConfig] = {}
    for lineup in lineups:
        variants = []
        for variant_name, config in lineup.configs.items():
            template = str(len(templates))
            templates[template] = config.model_copy(update={"study": study_id, "sweep": None})
            about = config.model_dump(include={"steps", "baseline", "confirms"})
            variants.append(Variant(name=variant_name, template=template, **about))
        scoring = settled_scoring(lineup.scoring, lineup.configs)
        contests.append(
            Contest(
                env=lineup.env,
                scoring=scoring,
                margin=lineup.margin,
                seeds=list(lineup.seeds[: seeds.max]),
                variants=variants,
                notes=[*lineup.notes, *cautions(lineup.configs, scoring)],
            )
        )
    record = StudyRecord(
        id=study_id,
        name=name,
        created_at=created_at,
        is_open=True,
        spec=hide_credentials(dict(spec or {})),
        project=templates["0"].project,
        sweep=sweep,
        batch=seeds.batch,
        min_seeds=seeds.min or seeds.batch,
        max_seeds=seeds.max,
        looks_allowed=1 if manual else None,
        contests=contests,
    )
    return record, Templates(templates)
