"""Collecting the mistakes in a study's spec, so that each is told once and under the field that holds it."""

from collections import defaultdict
from collections.abc import Sequence

from rlboard.errors import InvalidInput
from rlboard.spec.study import Fields
from rlboard.study.variants import Problem, WrittenVariant, blamed_field

_MOST_LISTED = 50


class Problems:
    """The mistakes found so far. One that shows for every variant on every environment names none of them."""

    def __init__(self) -> None:
        self.of_spec: list[Problem] = []
        self._places: dict[Problem, list[tuple[str, str]]] = defaultdict(list)
        """For each mistake in a run's spec: the environments and variants for which it shows."""

    def __bool__(self) -> bool:
        return bool(self.of_spec or self._places)

    def add(self, field: str, cause: str, env: str, variant: WrittenVariant) -> None:
        self._places[field, cause].append((env, variant.key))

    def add_of_run(
        self,
        base: Fields,
        variants: Sequence[WrittenVariant],
        variant: WrittenVariant,
        env: str,
        found: Problem,
    ) -> None:
        """Add a mistake that was found in a variant's run, under the field of the study that caused it."""
        field, cause = found
        if variant.kind != "trained":
            self.add(variant.field, f"its {field} {cause}" if field else cause, env, variant)
        elif field == "env":
            self.add("base.env" if "env" in base else "envs", cause, env, variant)
        elif not field:
            self.add(variant.field, cause, env, variant)
        else:
            # What nobody wrote belongs where its like is written: in `base`, unless the variants have it.
            is_varied = any(blamed_field({}, other, field) for other in variants)
            unwritten = f"{variant.field}.{field}" if is_varied else f"base.{field}"
            self.add(blamed_field(base, variant, field) or unwritten, cause, env, variant)

    def check(self, envs: Sequence[str], variants: Sequence[WrittenVariant]) -> None:
        """Raise one `InvalidInput` with all the mistakes, if there are any."""
        found = list(self.of_spec)
        trained = sum(variant.kind == "trained" for variant in variants)
        for (field, cause), places in self._places.items():
            on, keys = (list(dict.fromkeys(part)) for part in zip(*places, strict=True))
            where = []
            if len(keys) < trained and not field.startswith("variants."):
                where.append(f"for {', '.join(keys)}")
            if len(on) < len(envs) and not all(env in cause for env in on):
                where.append(f"on {', '.join(on)}")
            found.append((field, f"{' '.join(where)}: {cause}" if where else cause))
        if found:
            raise InvalidInput(*found[0], found[1:_MOST_LISTED])
