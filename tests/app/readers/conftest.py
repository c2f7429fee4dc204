import pytest

from foreign import points, write_files


@pytest.fixture
def found(index, tmp_path):
    """Writes files below the watched folder, and gives every run."""

    def found(files):
        write_files(tmp_path / "runs", files)
        index.scan()
        return index.runs()

    return found


@pytest.fixture
def runs(found, tmp_path):
    """The same, by their folders."""
    return lambda files: {run.path.removeprefix(f"{tmp_path}/runs/"): run for run in found(files)}


@pytest.fixture
def curve(index):
    return lambda run, key="train_return": points(index, run.id)[key]


@pytest.fixture
def skipped(index, tmp_path):
    root = str(tmp_path / "runs")
    return lambda: {each.path.removeprefix(f"{root}/"): each.reason for each in index.finder.skipped[root]}
