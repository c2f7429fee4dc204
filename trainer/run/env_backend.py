"""What a run's status says about the code that steps its environment."""

from rlboard.spec.run import RunConfig
from rlboard.trainer.envs.batch import EnvBatch, EnvSetup
from rlboard.trainer.envs.twin_envs import TwinEnvs
from rlboard.trainer.envs.twins.catalogue import IDS_WITH_TWINS
from rlboard.trainer.envs.vector_envs import VectorEnvs


def describe_envs(config: RunConfig, setup: EnvSetup, envs: EnvBatch) -> dict[str, str | None]:
    """The status's `env_backend`, and `why_no_twin` where a user would expect a twin."""
    if isinstance(envs, TwinEnvs):
        return {"env_backend": "twin", "why_no_twin": None}
    backend = "vector" if isinstance(envs, VectorEnvs) else "python"
    return {"env_backend": backend, "why_no_twin": setup.twin_match.why_not or _why_not_asked(config, setup)}


def _why_not_asked(config: RunConfig, setup: EnvSetup) -> str | None:
    if config.env not in IDS_WITH_TWINS:
        return None
    if not setup.compiled:
        return "backend is torch"
    if setup.processes > 1:
        return "env_processes is more than 1"
    if config.wrappers:
        return "the environment has wrappers"
    return "it uses action masks" if setup.masked else f"{config.env} has been registered with other code"
