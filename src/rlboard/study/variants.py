"""A study's variants as they are written: their kinds, their merging over `base`, and whose a mistake is."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from rlboard.errors import InvalidInput
from rlboard.rundir.layout import RUN_ID
from rlboard.scripts.resolver import find_script
from rlboard.scripts.script import Scripts
from rlboard.spec.algorithms import all_algorithms, find_algorithm
from rlboard.spec.env_names import default_model
from rlboard.spec.env_spec import EnvSpec
from rlboard.spec.replay import TWO_MEANINGS
from rlboard.spec.study import Fields, StudySpec, merged, why_bad_name
from rlboard.spec.validation import as_spelled

Problem = tuple[str, str]
"""A field of the study's spec, and what is wrong with it."""
VariantKind = Literal["trained", "baseline", "group", "run"]

_NAMING_KEYS: tuple[VariantKind, ...] = ("baseline", "group", "run")
_PICKED_BY_THE_STUDY = "cannot be given, since the study picks the seeds; its own `seeds` says how many"
_NOT_IN_BASE = {"seed": _PICKED_BY_THE_STUDY, "seeds": _PICKED_BY_THE_STUDY}
_NOT_IN_A_VARIANT = _NOT_IN_BASE | {
    "env": "cannot be given, since all variants train on each of `envs`",
    "project": "cannot be given, since a study is in one project; give it beside `variants`",
    "name": "cannot be given, since a variant is named by its key in `variants`",
}
_FOR_EVERY_KIND = ("env", "name", "project", "tags")
"""The fields of `base` that also apply to a baseline, and to a board's row."""


@dataclass(frozen=True)
class WrittenVariant:
    """One entry of a spec's `variants`."""

    key: str
    """Its name, or in a list its position."""
    kind: VariantKind
    fields: Fields

    @property
    def field(self) -> str:
        return f"variants.{self.key}"

    @property
    def target(self) -> str:
        """The policy, group or run that it names."""
        [target] = self.fields.values()
        return str(target)

    @property
    def target_field(self) -> str:
        [key] = self.fields
        return f"{self.field}.{key}"


def _kind_of(fields: Fields) -> VariantKind | None:
    return next((kind for kind in _NAMING_KEYS if kind in fields), None)


def _naming_problems(field: str, kind: str, fields: Fields) -> Iterator[Problem]:
    if not (isinstance(fields[kind], str) and fields[kind]):
        wanted = "random, module:function, or a baseline's run" if kind == "baseline" else f"a {kind}'s id"
        yield f"{field}.{kind}", f"should be {wanted}"
    why = "plays the task of the other variants" if kind == "baseline" else "is trained again just as it was"
    for other in fields:
        if other != kind:
            yield f"{field}.{other}", f"cannot go with {kind}, which {why}"


def read_variants(spec: StudySpec, problems: list[Problem]) -> list[WrittenVariant]:
    """The variants that can be resolved, without the fields that are refused. It adds to `problems`."""
    entries = spec.variants.items() if isinstance(spec.variants, dict) else enumerate(spec.variants)
    variants = []
    for key, fields in ((str(key), fields) for key, fields in entries):
        field = f"variants.{key[:100]}"
        if cause := why_bad_name(key):
            problems.append((f"variants.{key[:100]!r}", cause))
        elif not isinstance(fields, dict):
            problems.append((field, 'should be a JSON object, such as {"params": {"gamma": 0.9}}'))
        elif kind := _kind_of(fields):
            problems += (found := list(_naming_problems(field, kind, fields)))
            if not found:
                names_a_run = kind == "baseline" and RUN_ID.fullmatch(fields[kind])
                variants.append(WrittenVariant(key, "run" if names_a_run else kind, fields))
        else:
            problems += [
                (f"{field}.{name}", why) for name, why in _NOT_IN_A_VARIANT.items() if name in fields
            ]
            allowed = {name: value for name, value in fields.items() if name not in _NOT_IN_A_VARIANT}
            variants.append(WrittenVariant(key, "trained", allowed))
    if len(spec.variants) < (1 if spec.manual else 2):
        cause = "should have at least two, to compare; to train one configuration, submit it as a run"
        problems.append(("variants", "should have at least one" if spec.manual else cause))
    problems += [(f"base.{name}", why) for name, why in _NOT_IN_BASE.items() if name in spec.base]
    if len(variants) == len(spec.variants) and variants and all(one.kind != "trained" for one in variants):
        cause = "would not be used, since every variant is a board's row or a baseline"
        unused = (name for name in spec.base if name not in (*_FOR_EVERY_KIND, *_NOT_IN_BASE))
        problems += [(f"base.{name}", cause) for name in unused]
    return variants


def _param_names(fields: Fields, scripts: Scripts) -> set[str] | None:
    """The parameters that a run's algorithm and model have, or None if those two are not valid."""
    if script := find_script(scripts, fields.get("algorithm")):
        return set(script.params)
    with suppress(InvalidInput, AttributeError, KeyError, TypeError):
        algorithm = find_algorithm(as_spelled(fields["algorithm"], all_algorithms()))
        model = fields.get("model") or default_model(EnvSpec(fields["env"], fields.get("env_kwargs", {})))
        return set(algorithm.params_for(model).model_fields)
    return None


def _over_base(base: Fields, variant: WrittenVariant, env: str) -> Fields:
    """A null in a variant takes a whole field of `base` away, such as its `stop`."""
    fields = merged(base, variant.fields) | {"env": env}
    removed = {name for name, value in variant.fields.items() if value is None and name in base}
    return {name: value for name, value in fields.items() if name not in (*removed, *_NOT_IN_BASE, "name")}


def run_fields(
    base: Fields, variant: WrittenVariant, all_variants: list[WrittenVariant], env: str, scripts: Scripts
) -> tuple[Fields, list[str]]:
    """A trained variant's spec on one environment, and the names in `base.params` that it does without.

    Those are parameters that its algorithm or model lacks, and that another variant's has.
    """
    fields = _over_base(base, variant, env)
    own, shared = _param_names(fields, scripts), base.get("params")
    if own is None or not (isinstance(shared, dict) and isinstance(fields.get("params"), dict)):
        return fields, []
    trained = (other for other in all_variants if other.kind == "trained")
    of_any = {name for other in trained for name in _param_names(_over_base(base, other, env), scripts) or ()}
    if "gae_lambda" in of_any - own and "use_her" in own:
        # Beside PPO or A2C they are theirs: a rollout's length is not the n of an n-step return.
        own -= set(TWO_MEANINGS)
    lacking = [
        name for name in shared if name in of_any - own and not _holds(variant.fields, f"params.{name}")
    ]
    params = {name: value for name, value in fields["params"].items() if name not in lacking}
    return fields | {"params": params}, lacking


def _depth_in(fields: Any, field: str) -> int:
    """How many parts of a dotted field are written in `fields`."""
    if not isinstance(fields, dict):
        return 0
    key = next((key for key in fields if f"{field}.".startswith(f"{key}.")), None)
    return 0 if key is None else 1 + _depth_in(fields[key], field[len(str(key)) + 1 :])


def _holds(fields: Fields, field: str) -> bool:
    return _depth_in(fields, field) > field.count(".")


def blamed_field(base: Fields, variant: WrittenVariant, field: str) -> str | None:
    """Where a field of a variant's run is written in the study's spec. None if it is written nowhere."""
    in_variant, in_base = _depth_in(variant.fields, field), _depth_in(base, field)
    if in_base > in_variant:
        return f"base.{field}"
    return f"{variant.field}.{field}" if in_variant else None
