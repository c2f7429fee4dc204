"""`config.json` of a run that rlboard trains: everything that it was submitted with, resolved."""

from pathlib import Path

from rlboard.errors import WrongState
from rlboard.rundir.layout import CONFIG
from rlboard.spec.run import RunConfig


def read_run_config(folder: Path, field: str = "") -> RunConfig:
    """Read the run's configuration. If it cannot be, raise `WrongState`, naming `field` of the request."""
    try:
        return RunConfig.model_validate_json((folder / CONFIG).read_bytes())
    except (OSError, ValueError) as error:
        cause = f"the run's {CONFIG} is damaged or gone"
        raise WrongState(f"{field}: {cause}" if field else cause) from error
