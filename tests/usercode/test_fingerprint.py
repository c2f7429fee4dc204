"""What makes the user's code another version, and what does not."""

import shutil
from importlib.metadata import version
from pathlib import Path

import pytest

from rlboard.env_factory.inspection import inspect_here
from rlboard.spec.algorithms import ALGORITHMS
from rlboard.spec.env_spec import EnvSpec
from rlboard.usercode import packages
from rlboard.usercode.record import Code
from rlboard.usercode.registrations import import_and_note
from user_project import SHOP, Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


def names(paths):
    return {Path(path).name for path in paths}


def test_it_covers_the_modules_that_the_environment_needs_and_the_data_that_it_names(project):
    code = project.code()
    assert names(code.files) == {"shop_envs.py", "shop.py", "shop_rules.py", "prices.csv"}
    assert names(code.data_files) == {"prices.csv"}
    assert (code.fingerprint, code.algorithm) == (code.environment, None)
    assert len(code.fingerprint) == 12


def test_comments_docstrings_and_layout_do_not_count(project):
    before = project.code()
    project.write(
        "shop_rules.py",
        '# Sales\n\n\ndef income(price,\n    customers):\n  "Doc."\n  return (price*customers)',
    )
    project.edit("shop.py", "A shop that", "A stall that")
    after = project.code()
    assert after.fingerprint == before.fingerprint
    assert after.files != before.files


def test_other_modules_output_files_and_the_projects_place_do_not_count(project, tmp_path):
    before = project.code()
    project.write("notebook.py", "print('something else')")
    project.write("sales.log", "sold 2")
    assert (
        project.code().fingerprint == Project(tmp_path / "elsewhere").code().fingerprint == before.fingerprint
    )


@pytest.mark.parametrize(
    "edit",
    [
        ("shop_rules.py", "price * customers", "10 * price * customers"),
        ("shop.py", "False, False", "True, False"),
        ("shop_envs.py", "max_episode_steps=5", "max_episode_steps=50"),
        ("prices.csv", "3", "30"),
    ],
    ids=["reward", "ending", "registration", "data"],
)
def test_a_change_of_meaning_is_another_task(project, edit):
    before = project.code()
    project.edit(*edit)
    assert project.code().environment not in (before.environment, None)


def test_a_registration_argument_counts_even_if_no_file_changed(project, monkeypatch):
    before = project.code()
    monkeypatch.setenv("CUSTOMERS", "7")
    after = project.code()
    assert after.files == before.files
    assert after.environment != before.environment


def test_of_a_folder_the_files_that_were_read_count(project):
    project.write("tables/monday.csv", "3")
    project.write("tables/unused.csv", "4")
    project.edit("shop_envs.py", '"prices.csv"', '"tables"')
    project.edit("shop.py", "Path(prices)", "Path(prices, 'monday.csv')")
    assert names(project.code().data_files) == {"monday.csv"}


def test_a_module_whose_name_is_computed_counts_each_time(project):
    project.write("shop_level_1.py", "BONUS = 1")
    project.edit("shop.py", "class Shop", "level = __import__(f'shop_level_{1}')\n\n\nclass Shop")
    with project.new_process():
        import_and_note(project.imports)
        first, second = (inspect_here(EnvSpec("Shop-v0")).code for _ in range(2))
    assert "shop_level_1.py" in names(first.files)
    assert second == first


def test_another_imported_file_is_no_part_of_the_task(project):
    before = project.code()
    project.write("poles.py", "import gymnasium\ngymnasium.register('Pole-v0', 'shop:Shop')")
    project.imports.append(str(project.folder / "poles.py"))
    assert project.code().fingerprint == before.fingerprint


def test_an_installed_environment_with_a_built_in_algorithm_has_none(project):
    assert project.code(env="CartPole-v1") == Code()


def test_a_plugin_belongs_to_the_configuration_and_not_to_the_task(project):
    project.install_plugin()
    built_in, before = project.code(), project.code(algorithm="mine")
    project.edit("site-packages/mine/learner.py", '"edition": 1', '"edition": 22')
    after = project.code(algorithm="mine")
    assert built_in.environment == before.environment == after.environment
    assert len({built_in.algorithm, before.algorithm, after.algorithm}) == 3
    assert len({built_in.fingerprint, before.fingerprint, after.fingerprint}) == 3

    project.edit("shop_rules.py", "price * customers", "price")
    assert project.code(algorithm="mine").algorithm == after.algorithm


def test_a_plugin_that_reuses_a_built_in_class_does_not_take_in_rlboards_code(project):
    project.install_plugin(ALGORITHMS["a2c"].implementation)
    config = project.resolve(algorithm="mine", env="CartPole-v1")
    assert list(config.code.modules) == ["mine"]
    assert config.versions["mine"] == "1.0"


def test_installed_packages_are_recorded_by_version_and_not_by_their_code(project):
    def installed(number):
        shutil.rmtree(project.site, ignore_errors=True)
        project.install("acme-tills", number, {"till.py": f"VERSION = {number!r}"})
        project.install(
            "stalls", number, {"stalls.py": SHOP.replace("from shop_rules import income", "income = max")}
        )
        packages._version.cache_clear()
        return project.resolve()

    project.write("shop.py", "import stalls\n\nclass Shop(stalls.Shop):\n    import till")
    packages._distributions.cache_clear()
    before, after = installed("1.0"), installed("1.10")
    assert before.code == after.code
    assert names(after.code.files) == {"shop_envs.py", "shop.py", "prices.csv"}
    assert [(each.versions["stalls"], each.versions["acme-tills"]) for each in (before, after)] == [
        ("1.0", "1.0"),
        ("1.10", "1.10"),
    ]


def test_the_simulator_behind_an_environment_is_recorded(project):
    assert project.resolve(env="LunarLander-v3").versions["box2d"] == version("box2d")
