"""Finding the log files of a folder, and of the subfolders that belong to its run, in order of preference."""

import re
import string
from itertools import groupby
from pathlib import PurePath

import msgspec

from rlboard.app.readers.folders.listing import Listing
from rlboard.app.readers.folders.table_runs import run_in_name
from rlboard.app.readers.folders.tables import EVALUATION_MONITOR, table_sources
from rlboard.app.readers.formats.tensorboard.events import first_events
from rlboard.app.readers.protocol import LogSource, Survey
from rlboard.app.readers.settings.config_files import config_file
from rlboard.app.readers.settings.from_paths import ALGORITHM, has_seed
from rlboard.naming.names import is_held_out

RAY_RESULTS = "result.json"
HPARAMS = "hparams/"
"""The prefix of the metrics that were given to `add_hparams`."""
# Copies of the configuration, and ids that may happen to look like numbers.
_RAY_NOT_METRICS = ("config/", "trial_id", "experiment_id", "experiment_tag")
_LOG_FOLDERS = (
    *("tb", "tensorboard", "summaries", ".summary/0", "scalars"),
    *("log", "logs", "csv", "events", "summary", "tb_logs", "tensorboard_logs"),
)
_TRAINING_FOLDERS = ("train", "training", "actor", "train_loop", "learner")
_EVALUATION = re.compile(r"(eval(uations?|uator|s)?|test|val|validation)([-_]\w+)?", re.IGNORECASE)
_EVAL_CALLBACK_FOLDER = re.compile(r"results?|best([-_]?models?)?|\w+[-_]eval(uations?|s)?", re.IGNORECASE)
_SB3_TENSORBOARD = re.compile(rf"{ALGORITHM.pattern}_\d+", re.IGNORECASE)
_OUTPUT = re.compile(
    r"nn|params|texts|.*(checkpoint|ckpt|model|weight|polic|video|plot|figure|image).*", re.I
)
_CHECKPOINT = re.compile(r"checkpoint-(\d{1,15})")
_TRAINER_STATE = "trainer_state.json"
_TIME = re.compile(r"\d{10}\.\d+")
_MAX_SUBFOLDERS = 200


def _monitor_run(name: str) -> str:
    """Return the run that a monitor file's name says it belongs to.

    Files whose names differ only in a number are parallel environments of one run.
    """
    stem = run_in_name(PurePath(name).stem)
    if has_seed(stem):
        return stem
    words = (
        word if ALGORITHM.fullmatch(word) else word.rstrip(string.digits) for word in re.split("[-_. ]", stem)
    )
    return "_".join(word for word in words if word not in ("", "env", "worker", "rank"))


def _monitors(listing: Listing) -> list[LogSource]:
    found = [name for lower, name in listing.files.items() if lower.endswith("monitor.csv")]
    training = [name for name in found if not is_held_out(PurePath(name).name)] or found
    runs = {run: tuple(names) for run, names in groupby(sorted(training, key=_monitor_run), _monitor_run)}
    return [LogSource("monitor", files, run=run if len(runs) > 1 else "") for run, files in runs.items()]


def event_files(listing: Listing) -> tuple[str, ...]:
    """Return the event files in the order in which they were begun, since their names start with the time."""
    return tuple(
        name
        for lower, name in listing.files.items()
        if "tfevents" in lower and not lower.endswith((".profile-empty", ".gz", ".zip"))
    )


def known_sources(listing: Listing, ray: bool = False) -> list[LogSource]:
    """Return the logs that have well-known names, such as `progress.csv`."""
    ignore = _RAY_NOT_METRICS if ray else ()
    results = listing.named(RAY_RESULTS) if ray else ()
    progress_csv, progress_json = listing.named("progress.csv"), listing.named("progress.json")
    candidates = [
        LogSource("jsonl", results, ignore=ignore),
        LogSource("jsonl", listing.named("metrics.jsonl")),
        *_monitors(listing),
        LogSource("evaluations", listing.named("evaluations.npz")),
        LogSource("csv", progress_csv, ignore=ignore, copy_of=results),
        LogSource("jsonl", progress_json, copy_of=progress_csv),
        LogSource("events", event_files(listing), copy_of=(*results, *progress_csv, *progress_json)),
    ]
    return listing.present(candidates)


def _sources_in(listing: Listing) -> list[LogSource]:
    known = known_sources(listing)
    return known + table_sources(listing, known)


def _subfolder_sources(listing: Listing, subfolder: str) -> list[LogSource]:
    """Return a subfolder's sources, or none if it has settings and so is a run of its own."""
    if subfolder.partition("/")[0] not in listing.folders:
        return []
    inner = listing.inside(subfolder)
    return [] if config_file(inner) else _sources_in(inner)


def _evaluation_sources(listing: Listing, training: list[LogSource], is_sb3: bool) -> list[LogSource]:
    """Return the sources in the subfolders that hold this run's evaluations.

    The run's first `evaluations.npz` keeps its keys. All others get their subfolder's name as a prefix.
    """
    folders = listing.folders[:_MAX_SUBFOLDERS]
    by_folder = {name: _subfolder_sources(listing, name) for name in folders if _EVALUATION.fullmatch(name)}
    if is_sb3:
        # EvalCallback's log_path is often a subfolder such as results/, with nothing but evaluations.npz.
        for name in filter(_EVAL_CALLBACK_FOLDER.fullmatch, folders):
            found = [] if name in by_folder or has_seed(name) else _subfolder_sources(listing, name)
            if [source.format for source in found] == ["evaluations"]:
                by_folder[name] = found
    has_evaluations = any(source.format == "evaluations" for source in training)
    sources = []
    for name, found in by_folder.items():
        for source in found:
            if source.format == "monitor":
                listing.findings.unread |= dict.fromkeys(source.files, EVALUATION_MONITOR)
            elif source.format == "evaluations" and not has_evaluations:
                sources.append(source)
                has_evaluations = True
            else:
                sources.append(msgspec.structs.replace(source, prefix=f"{name}/", held_out=True))
    return sources


def _sb3_tensorboard(listing: Listing) -> list[str]:
    """Return the subfolder that `tensorboard_log` made, such as `tb/PPO_1`, if there is just one."""
    folders = [*listing.folders]
    folders += [f"{part}/{name}" for part in _LOG_FOLDERS for name in listing.inside(part).folders]
    launches = [name for name in folders if _SB3_TENSORBOARD.fullmatch(name.rpartition("/")[2])]
    if len(launches) != 1:
        return []
    is_another_run = "/" in launches[0] and _monitors(listing.inside(launches[0]))
    return [] if is_another_run else launches


def _summary_writer_sources(listing: Listing) -> list[LogSource]:
    """Return the event files in the subfolders that `add_scalars` and `add_hparams` make.

    `add_scalars` makes a subfolder for each line of a chart, and `add_hparams` one for the settings.
    """
    lines, settings = [], []
    pending = [(name, listing.inside(name)) for name in listing.folders[:_MAX_SUBFOLDERS]]
    for name, inner in pending:
        if not (files := event_files(inner)):
            # tensorboardX nests them.
            if len(pending) < _MAX_SUBFOLDERS and name.count("/") < 3 and not inner.files:
                pending += [(f"{name}/{child}", inner.inside(child)) for child in inner.folders]
            continue
        listing.findings.consulted.add(files[0])
        try:
            block = first_events(listing.path / files[0])
        except OSError as error:
            listing.note_failure(files[0], error)
            continue
        tags = list(block.scalars) if block else []
        line = name
        if len(tags) == 1:
            line = name.replace("/", "_").removeprefix(tags[0].replace("/", "_") + "_")
        is_summary = block and all(len(points.step) == 1 for points in block.scalars.values())
        if block and is_summary and (block.hparams or _TIME.fullmatch(name)):
            settings.append((block.hparams, LogSource("events", files, prefix=HPARAMS)))
        elif len(line) < len(name):
            lines.append(LogSource("events", files, suffix=f"/{line}"))
    # With other settings in each, they are the trials of a sweep.
    is_one_run = all(hparams == settings[0][0] for hparams, _ in settings)
    return lines + [source for _, source in settings if is_one_run]


def _is_part_of_a_run(name: str) -> bool:
    is_listed = name in (*_TRAINING_FOLDERS, *_LOG_FOLDERS)
    return is_listed or name.startswith(".") or bool(_EVALUATION.fullmatch(name) or _OUTPUT.fullmatch(name))


def _sources_in_subfolders(listing: Listing, own: list[LogSource]) -> list[LogSource]:
    """Return the sources in the subfolders that belong to this folder's run."""
    if not listing.folders:
        return []
    is_plainly_one_run = own or config_file(listing) or all(map(_is_part_of_a_run, listing.folders))
    if not is_plainly_one_run:
        # Among the folders of runs, one may happen to be named `train`.
        return []
    formats = {source.format for source in own}
    names = [*_TRAINING_FOLDERS, *_LOG_FOLDERS]
    names += [f"scalars/{name}" for name in listing.inside("scalars").folders[:_MAX_SUBFOLDERS]]
    if formats & {"monitor", "evaluations"}:
        names += _sb3_tensorboard(listing)
    sources = [source for name in names for source in _subfolder_sources(listing, name)]
    if own or sources:
        is_sb3 = "monitor" in formats or bool(listing.named("progress.csv"))
        sources += _evaluation_sources(listing, own + sources, is_sb3)
    if "events" in formats:
        taken = {name for source in sources for name in source.files}
        sources += [source for source in _summary_writer_sources(listing) if taken.isdisjoint(source.files)]
    progress = listing.named("progress.csv") + listing.named("progress.json")
    return [
        msgspec.structs.replace(source, copy_of=source.copy_of + progress)
        if source.format == "events" and not (source.prefix or source.suffix)
        else source
        for source in sources
    ]


def _hugging_face_checkpoints(listing: Listing) -> list[str]:
    """Return the `checkpoint-N` subfolders, latest first. Each has a copy of the log so far."""
    numbered = filter(None, map(_CHECKPOINT.fullmatch, listing.folders))
    names = [found[0] for found in sorted(numbered, key=lambda found: -int(found[1]))]
    return names if any(listing.named(f"{name}/{_TRAINER_STATE}") for name in names[:2]) else []


def _checkpoint_sources(listing: Listing) -> list[LogSource]:
    if listing.named(_TRAINER_STATE):
        return []
    copies = (listing.named(f"{name}/{_TRAINER_STATE}") for name in _hugging_face_checkpoints(listing))
    latest = next(filter(None, copies), ())
    return listing.present([LogSource("json", latest)])


def _with_evaluations(sources: list[LogSource]) -> list[LogSource]:
    """Add `evaluations.npz` to the monitor sources, since a monitor may hold the evaluation episodes too."""
    evaluations = next((source.files for source in sources if source.format == "evaluations"), ())
    return [
        msgspec.structs.replace(source, files=source.files + evaluations)
        if source.format == "monitor"
        else source
        for source in sources
    ]


def all_sources(listing: Listing) -> list[LogSource]:
    """Return the well-known logs, then any other logs, and then the logs in the run's subfolders."""
    if listing.findings.sources is None:
        own = _sources_in(listing)
        listing.findings.sources = _with_evaluations(
            own + _sources_in_subfolders(listing, own) + _checkpoint_sources(listing)
        )
    return listing.findings.sources


def survey_of(listing: Listing, described_by: tuple[str, ...] = (), owns: tuple[str, ...] = ()) -> Survey:
    """Make the survey of a folder from all of its sources and its file of settings."""
    sources = all_sources(listing)
    homes = [source.files[0].rpartition("/")[0] for source in sources]
    checkpoints = tuple(_hugging_face_checkpoints(listing))
    home = homes[0] if all(homes) and not checkpoints else ""
    return Survey(sources, config_file(listing), described_by, owns + checkpoints, home)
