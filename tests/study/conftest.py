from contextlib import closing

import pytest

from in_memory import memory_folder, tmp_path  # noqa: F401
from rlboard.app.services.children.probe import EnvProbe
from study_lab import StudyLab


@pytest.fixture(scope="session")
def shared_probe():
    with closing(EnvProbe()) as probe:
        yield probe


@pytest.fixture
def lab(tmp_path, shared_probe):  # noqa: F811
    with closing(StudyLab(tmp_path / "data", shared_probe)) as lab:
        yield lab
