"""A spec's `init_from`: finding the weights that it names, and checking that they fit the new run."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rlboard.app.index.index import Index
from rlboard.app.services.weights.downloads import DownloadService
from rlboard.errors import InvalidInput, NotFound, WrongState
from rlboard.rundir.config import read_run_config
from rlboard.rundir.layout import INITIAL_WEIGHTS
from rlboard.spec.env_spec import EnvFacts
from rlboard.spec.run import InitialWeights, RunConfig, RunSpec
from rlboard.spec.validation import quote
from rlboard.spec.weights_fit import AS_IT_BEGAN, check_fit, names_a_file, read_header

FIELD = "init_from"
CheckPath = Callable[[Path], None]
"""Raises `InvalidInput` if a request may not name that file."""


class Start(NamedTuple):
    """The weights that a new run starts from."""

    origin: InitialWeights
    content: bytes


def _start(content: bytes, run: str | None = None, file: str | None = None) -> Start:
    sha256, step = hashlib.sha256(content).hexdigest(), read_header(content).step
    return Start(InitialWeights(sha256=sha256, step=step, run=run, file=file), content)


def _from_file(path: Path, check_path: CheckPath) -> Start:
    check_path(path)
    if not path.is_file():
        raise InvalidInput(FIELD, f"there is no file {quote(str(path))}")
    return _start(path.read_bytes(), file=str(path.absolute()))


def _as_it_began(index: Index, run_id: str) -> Start:
    folder = index.folder(run_id)
    origin = read_run_config(folder).initial_weights
    if origin is None:
        raise InvalidInput(FIELD, f"{run_id} was trained from scratch")
    path = folder / INITIAL_WEIGHTS
    content = b"" if path.is_symlink() else path.read_bytes()
    if hashlib.sha256(content).hexdigest() != origin.sha256:
        raise InvalidInput(FIELD, f"the copy of the weights that {run_id} started from is damaged")
    return Start(origin, content)


def _from_run(index: Index, name: str) -> Start:
    run_id = name.removesuffix(AS_IT_BEGAN)
    index.refresh(run_id)
    run = index.run(run_id)
    if not run.can.play:
        raise InvalidInput(FIELD, f"rlboard did not train {run_id}, so it cannot load its weights")
    if name != run_id:
        return _as_it_began(index, run_id)
    if run.best is None:
        raise InvalidInput(FIELD, f"{run_id} has not saved any weights")
    with DownloadService(index).open_weights(run_id).file as file:
        return _start(file.read(), run=run_id)


def in_parents_project(index: Index, spec: RunSpec) -> RunSpec:
    """A spec that names no project, put in that of the run that it starts from."""
    if "project" in spec.model_fields_set or not spec.init_from or names_a_file(spec.init_from):
        return spec
    run_id = spec.init_from.removesuffix(AS_IT_BEGAN)
    # A parent that is not there is refused later, with the other checks of `init_from`.
    with suppress(NotFound):
        index.refresh(run_id)
        if project := index.run(run_id).project:
            return spec.model_copy(update={"project": project})
    return spec


class Starts:
    """Finds the initial weights of one submission's runs. Each is read once, so all seeds get the same."""

    def __init__(self, index: Index, check_path: CheckPath = lambda path: None) -> None:
        self._index, self._check_path = index, check_path
        self._found: dict[str, Start] = {}

    def of(self, config: RunConfig, facts: Callable[[RunConfig], EnvFacts]) -> Start | None:
        """The weights that a run starts from, or None for a run from scratch. Raises if they do not fit."""
        if (name := config.init_from) is None:
            return None
        if name not in self._found:
            try:
                if names_a_file(name):
                    self._found[name] = _from_file(Path(name), self._check_path)
                else:
                    self._found[name] = _from_run(self._index, name)
            except (NotFound, WrongState) as error:
                raise InvalidInput(FIELD, str(error)) from error
            except OSError as error:
                raise InvalidInput(FIELD, f"the weights cannot be read: {error.strerror}") from error
        check_fit(read_header(self._found[name].content), config, facts(config))
        return self._found[name]
