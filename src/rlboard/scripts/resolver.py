"""`Resolver`: resolving the spec of any algorithm, whether it is built in, a plug-in or a declared script."""

from dataclasses import dataclass

from rlboard.errors import InvalidInput
from rlboard.scripts.resolve import resolve_script
from rlboard.scripts.script import Script, Scripts
from rlboard.spec.algorithms import all_algorithms
from rlboard.spec.env_spec import EnvFacts, EnvSpec
from rlboard.spec.resolve import Inspector, resolve
from rlboard.spec.run import RunConfig, RunSpec
from rlboard.spec.validation import as_spelled, unknown


def find_script(scripts: Scripts, algorithm: object) -> Script | None:
    """The script that a spec's `algorithm` names, if it names one."""
    return scripts.get(as_spelled(algorithm, scripts)) if isinstance(algorithm, str) else None


@dataclass(frozen=True)
class Resolver:
    """What it takes to resolve specs: a way to inspect environments, and the scripts that are declared."""

    inspect: Inspector
    scripts: Scripts

    def resolve(self, spec: RunSpec) -> list[RunConfig]:
        """Check a spec, and make one complete config for each of its seeds."""
        if script := find_script(self.scripts, spec.algorithm):
            return resolve_script(spec, script)
        try:
            return resolve(spec, self.inspect)
        except InvalidInput as error:
            if not self.scripts or not error.problems[0][1].startswith("unknown algorithm"):
                raise
            names = [*all_algorithms(), *self.scripts]
            raise InvalidInput("algorithm", unknown("algorithm", spec.algorithm, names)) from None

    def facts_of(self, config: RunConfig) -> EnvFacts:
        """Inspect the environment of a run that is no script's."""
        return self.inspect(EnvSpec.of(config), config.resources.env_seconds)
