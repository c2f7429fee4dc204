"""Making the runs of a `tpe` sweep's trials from what was stored at submission.

No environment is made and no preset is read, so any supervisor can do it, and the trials stay one task while
the user goes on editing. The templates are the resolved base, one for each algorithm and model that is tried.
"""

import dataclasses
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from rlboard.credentials import credentials_in, hide_in_text
from rlboard.errors import InvalidInput
from rlboard.experiments.protocol import Templates
from rlboard.scripts.script import Script
from rlboard.search.space import Point
from rlboard.spec.env_spec import EnvFacts
from rlboard.spec.limits import Limits
from rlboard.spec.resolve import with_params_of
from rlboard.spec.run import RunConfig, RunSpec

TEMPLATE_FIELDS = ("algorithm", "model")
"""What a trial may vary besides parameters. Each combination of their values has a template."""


def template_name(point: Point) -> str:
    """The name of a point's template. That of the base as it was given is the empty point's."""
    return json.dumps([point.get(field) for field in TEMPLATE_FIELDS])


def trial_templates(
    base: RunSpec,
    configs: Mapping[str, RunConfig],
    facts: Mapping[str, EnvFacts],
    limits: Limits,
    script: Script | None = None,
) -> Templates:
    """Gather what `TrialConfigs` needs. `configs` and `facts` are by `template_name`."""
    extras: dict[str, Any] = {
        "base": base.model_dump(mode="json", exclude_unset=True),
        "facts": msgspec.to_builtins(facts),
        "limits": dataclasses.asdict(limits),
    }
    if script:
        # Enough to check a trial's values. The command is never stored.
        extras["script"] = {"name": script.name, "params": script.params, "choices": script.choices}
    return Templates(configs, extras)


def with_used_seeds(templates: Templates, used: Iterable[object]) -> Templates:
    """Note the seeds that the environment's runs and studies have at submission."""
    seeds = sorted(seed for seed in used if isinstance(seed, int))
    return Templates(templates.configs, {**templates.extras, "used_seeds": seeds})


class TrialConfigs:
    """Turns points of the search space into configs."""

    def __init__(self, templates: Templates) -> None:
        self._configs = templates.configs
        self._base: dict[str, Any] = templates.extras["base"]
        self._facts = msgspec.convert(templates.extras["facts"], dict[str, EnvFacts])
        self._limits = Limits(**templates.extras["limits"])
        self._used_seeds: list[int] = templates.extras.get("used_seeds", [])
        declared = templates.extras.get("script")
        self._script = Script(folder=Path(), command=(), **declared) if declared else None

    @property
    def base(self) -> RunConfig:
        """The base as it was given, with the preset filled in."""
        return self._configs[template_name({})]

    @property
    def seeds(self) -> list[int]:
        """The seeds on which each trial is trained."""
        return list(self._base.get("seeds") or [self.base.seed])

    @property
    def used_seeds(self) -> set[int]:
        """The seeds that may have had a part in choosing the base or the best trials."""
        return {*self.seeds, *self._used_seeds}

    def of(self, point: Point) -> RunConfig:
        """A point's config. Raises `InvalidInput` if a run would refuse that combination of values."""
        template = self._configs[template_name(point)]
        params = {name: value for name, value in point.items() if name not in TEMPLATE_FIELDS}
        if self._script:
            checked = self._script.checked_params(template.env, template.params | params)
            return template.model_copy(update={"params": checked})
        facts = self._facts[template_name(point)]
        fields = {"algorithm": template.algorithm, "model": template.model}
        spec = RunSpec.parse(self._base | fields | {"params": self._base.get("params", {}) | params})
        config = with_params_of(template, spec, facts)
        current = config.params
        for changes in ({}, *(stage.params for stage in config.schedule)):
            current = current | changes
            self._limits.check_size(config.model_copy(update={"params": current}), facts)
        return config

    def why_refused(self, point: Point) -> str | None:
        try:
            self.of(point)
        except InvalidInput as error:
            # It goes into the sweep's record, and a plug-in's own check may quote any parameter.
            return hide_in_text(str(error), credentials_in(self._base))
        return None
