"""A worker trains on the code that was submitted, whatever the user has done to it since."""

import shutil
import subprocess
from unittest import mock

import pytest

from harness import read_rows
from rlboard.errors import WrongState
from rlboard.processes.identity import ProcessId
from rlboard.rundir.checkpoints import read_index
from rlboard.rundir.code_copies import keep_copies
from rlboard.rundir.commands import add_command, read_events
from rlboard.rundir.layout import DataFolder
from rlboard.rundir.status import Status, now, read_status, write_status
from rlboard.trainer.worker import work
from user_project import Project

TENFOLD = ("shop_rules.py", "price * customers", "10 * price * customers")
FEWER = ("shop_rules.py", "price * customers", "price")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture
def data(tmp_path):
    return DataFolder(tmp_path / "data")


def submit(project, data, **fields):
    config = project.resolve(**fields)
    data.stage_run("run", config.model_copy(update={"code": keep_copies(data, config.code)}).model_dump())
    return data.reveal_run("run")


def train(project, folder):
    """As a worker, but for its settings of the whole process. Returns the run's status."""
    write_status(folder, Status("running", now(), worker=ProcessId.current()))
    with project.new_process(), mock.patch("signal.signal"), mock.patch("torch.set_flush_denormal"):
        work(folder, project.imports)
    return read_status(folder)


def last_returns(project, folder):
    status = train(project, folder)
    assert status.state == "finished", status.traceback
    last = read_rows(folder)[-1]
    return last["train_return"], last["eval_return"], last["test_return"]


def test_a_run_and_its_extension_train_on_the_copy_after_an_edit(project, data):
    folder = submit(project, data)
    project.edit(*TENFOLD)
    project.edit("shop_envs.py", "max_episode_steps=5", "max_episode_steps=2")
    assert last_returns(project, folder) == (30, 30, 30)
    add_command(folder, "extend", steps=40)
    assert last_returns(project, folder) == (30, 30, 30)
    assert read_rows(folder)[-1]["step"] == 40


def test_a_run_trains_on_the_copy_after_the_modules_are_deleted(project, data):
    folder = submit(project, data)
    for path in project.folder.glob("*.py"):
        path.unlink()
    assert last_returns(project, folder) == (30, 30, 30)


@pytest.mark.slow
def test_the_modules_of_a_package_are_copied_too(project, data):
    project.write("rules/__init__.py", "from .sums import income")
    project.write("rules/sums.py", "def income(price, customers):\n    return price + customers")
    project.edit("shop.py", "from shop_rules", "from rules")
    folder = submit(project, data)
    shutil.rmtree(project.folder / "rules")
    assert last_returns(project, folder) == (25, 25, 25)


@pytest.mark.slow
def test_a_plugin_trains_as_it_was_submitted(project, data):
    project.install_plugin()
    folder = submit(project, data, algorithm="mine")
    project.edit("site-packages/mine/learner.py", '"edition": 1', '"edition": 22')
    assert train(project, folder).state == "finished"
    assert read_rows(folder)[-1]["edition"] == 1


@pytest.mark.slow
def test_going_on_with_the_current_code_forgets_the_scores_of_the_old_task(project, data):
    folder = submit(project, data)
    assert last_returns(project, folder) == (30, 30, 30)
    project.edit(*FEWER)
    add_command(folder, "extend", steps=40, code=keep_copies(data, project.code()))
    project.edit("shop_rules.py", "return price", "return -price")
    assert last_returns(project, folder) == (15, 15, 15)
    index = read_index(folder)
    scores = {(each.eval_return, each.validation_return, each.test_return) for each in index.checkpoints}
    assert scores == {(None, None, None), (15, 15, None), (15, 15, 15)}
    assert index.best == 40
    assert read_events(folder)[-1].label == "extend to 40 with the current code"


@pytest.mark.slow
def test_changed_data_fails_the_run_until_it_is_chosen(project, data):
    folder = submit(project, data)
    project.write("prices.csv", "30")
    status = train(project, folder)
    assert status.state == "failed"
    assert "prices.csv has changed" in status.error
    assert read_rows(folder) == []

    add_command(folder, "resume", code=keep_copies(data, project.code()))
    assert last_returns(project, folder) == (300, 300, 300)


def test_data_that_changes_during_training_is_not_scored(project, data):
    spoil = f"open({str(project.folder / 'prices.csv')!r}, 'w').write('30')"
    project.edit("shop_rules.py", "return", f"{spoil}\n    return")
    folder = submit(project, data)
    assert "prices.csv has changed" in train(project, folder).error
    assert [row for row in read_rows(folder) if "eval_return" in row] == []


def test_a_damaged_copy_is_not_run(project, data):
    folder = submit(project, data)
    for path in data.code.iterdir():
        path.write_text("raise SystemExit('the damaged copy ran')")
    assert "lacks the copy of" in train(project, folder).error


def test_a_file_that_changes_during_submission_is_refused(project, data):
    code = project.code()
    project.edit(*TENFOLD)
    with pytest.raises(WrongState, match=r"shop_rules\.py changed while the run was being submitted"):
        keep_copies(data, code)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_the_commit_is_recorded_and_whether_the_files_differ_from_it(project, data):
    def git(*arguments):
        author = ["-c", "user.name=A", "-c", "user.email=a@example.com", "-c", "commit.gpgsign=false"]
        return subprocess.check_output(["git", *author, *arguments], cwd=project.folder, text=True).strip()

    git("init", "--quiet")
    git("add", ".")
    git("commit", "--quiet", "--message=Open the shop")
    project.write("notebook.py", "print('something else')")
    clean = keep_copies(data, project.code())
    project.edit(*TENFOLD)
    edited = keep_copies(data, project.code())
    head = git("rev-parse", "HEAD")
    assert [(each.commit, each.dirty) for each in (clean, edited)] == [(head, False), (head, True)]
