"""Describing one of the runs in a folder, from the folder's description and the run's labels."""

import copy
import re
from collections.abc import Mapping
from pathlib import Path

import msgspec

from rlboard.app.readers.description import Description
from rlboard.app.readers.protocol import FILE, ID, Facts, Keys
from rlboard.app.readers.settings.fields import from_config
from rlboard.app.readers.settings.from_paths import (
    algorithm_name,
    complete_from_path,
    experiment_folder,
    is_task,
    seed_in,
    without_seed,
)
from rlboard.app.readers.values import clean_text, to_literal, to_seed, to_time


def with_facts(about: Description, facts: Facts, folder: Path) -> Description:
    """Return the description with what the run's own log says about it added."""
    run = from_config(folder, copy.deepcopy(facts.config), about.source, []) if facts.config else about
    return msgspec.structs.replace(
        run,
        # Trackers make up a name for each run.
        name=clean_text(facts.name or run.name),
        is_named=run.is_named and not facts.name,
        env=run.env or facts.env,
        state=facts.state or about.state,
        error=facts.error or about.error,
        created_at=to_time(facts.started) or about.created_at,
        tags=facts.tags or run.tags,
        experiment=facts.experiment,
        family=facts.group,
        warnings=about.warnings + facts.warnings,
    )


def _seed_and_rest(name: str, is_a_seed: bool) -> tuple[int | str | None, str]:
    """Split a file's name into a seed and the rest.

    With `is_a_seed`, the user has said that file names tell seeds apart, so a name's last number is its seed.
    """
    if seed_in(name) is not None or not is_a_seed:
        return seed_in(name), without_seed(name)
    numbered = re.fullmatch(r"(.*?)[-_. ]*(\d{1,15})(\D*)", name)
    return (int(numbered[2]), numbered[1] + numbered[3]) if numbered else (name, "")


def _add_file(
    run: Description, labels: Mapping[str, str], folder: Path, keys: Keys, has_settings: bool
) -> Path:
    """Add what the name of the run's own file says. Returns the path that a folder for the run would have."""
    seed, rest = _seed_and_rest(labels[FILE], keys.seed == FILE)
    run.seed = run.seed if seed is None else seed
    may_be_env = keys.config != FILE and not run.env and "env" not in labels
    if rest and (keys.env == FILE or (may_be_env and is_task(rest, folder, "seed" in labels))):
        run.env = rest
        return folder
    if rest and has_settings:
        run.params = run.params | {FILE: rest}
    return folder / rest


def _add_columns(run: Description, labels: Mapping[str, str], path: Path) -> Path:
    """Add what the run's label columns say. Returns the path that a folder for the run would have."""
    run.env = labels.get("env", run.env)
    run.algorithm = algorithm_name(labels["algorithm"]) if "algorithm" in labels else run.algorithm
    parameters = {name[1:]: to_literal(value) for name, value in labels.items() if name.startswith("=")}
    run.params = run.params | parameters
    name = labels.get("run", "")
    seed = labels.get("seed") or (name if name.isdecimal() else None)
    if seed is not None:
        run.seed = to_seed(seed)
    if name and not name.isdecimal() and not (parameters or "algorithm" in labels):
        return path / name.replace("/", " ").replace("\0", " ")
    return path


def _name(run: Description, labels: Mapping[str, str]) -> str:
    """Make a name from the labels.

    The folder's name, in `run.name`, is added if they name no configuration.
    """
    words = [labels[label] for label in (FILE, "run", "algorithm", "env") if label in labels]
    words += [f"{name[1:]}={value}" for name, value in labels.items() if name.startswith("=")]
    if all(word.isdecimal() or without_seed(word) in (run.env, "") for word in words):
        words.insert(0, run.name)
    if "seed" in labels:
        words.append(f"seed {labels['seed']}")
    return " ".join(words)


def describe_run(
    about: Description,
    folder: Path,
    labels: Mapping[str, str],
    facts: Facts | None,
    keys: Keys,
    earlier_launch: int | None,
    is_only: bool,
) -> Description:
    """Describe one run of the folder that `about` describes.

    `earlier_launch` is the number of the launch, if a later one has followed it in the same files. `is_only`
    says that the folder has no other run.
    """
    if about.own_format:
        return about
    run = with_facts(about, facts, folder) if facts else msgspec.structs.replace(about)
    has_settings = bool(run.params or run.algorithm) or run.seed is not None
    path = _add_file(run, labels, folder, keys, has_settings) if FILE in labels else folder
    if is_only and has_settings and ID not in labels:
        # With no other run to tell it from, its columns only say what its settings leave out.
        known = {"env": run.env, "algorithm": run.algorithm, "seed": run.seed}
        labels = {label: value for label, value in labels.items() if known.get(label, "") is None}
    path = _add_columns(run, labels, path)
    run.env = run.env or keys.env_name
    if labels and not is_only and ID not in labels:
        run.name, run.is_named = _name(run, labels), False
    if ID in labels:
        # The folder is the database's, so its name says nothing about one run.
        run.alone = not has_settings
    else:
        complete_from_path(run, path, has_settings)
    if run.env is None:
        is_one_of_several = ID in labels or any(label not in (FILE, "run", "seed") for label in labels)
        run.place = experiment_folder(path / "run" if is_one_of_several and not is_only else path)
        run.place += f"/{run.experiment}" if run.experiment else ""
    if run.experiment:
        run.family = f"{run.experiment}/{run.family or ''}"
    if earlier_launch:
        # The folder's settings are those of the last launch, so this one may have had others.
        run.name, run.is_named = f"{run.name} (launch {earlier_launch})", False
        run.params = run.params | {"launch": earlier_launch}
        run.state, run.provisional = "unknown", False
    return run
