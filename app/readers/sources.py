"""The well-known files of a folder, in the order in which they are preferred."""

import re

from rlboard.app.readers.protocol import Listing, Source

RAY_RESULTS = "result.json"
# Copies of the configuration, and ids that may happen to look like numbers.
_RAY_NOT_METRICS = ("config/", "trial_id", "experiment_id", "experiment_tag")


def is_held_out(name: str) -> bool:
    """Whether a file's name says that it logs evaluation, and not training."""
    return bool(re.search(r"eval|(?<![a-z])(test|val|valid|validation)(?![a-z])", name.lower()))


def monitor_files(listing: Listing) -> list[str]:
    found = [name for lower, name in listing.files.items() if lower.endswith("monitor.csv")]
    return [name for name in found if not is_held_out(name)] or found


def event_files(listing: Listing) -> list[str]:
    """Their names start with the time, so this is the order in which they were begun."""
    return [name for lower, name in listing.files.items() if "tfevents" in lower and "profile" not in lower]


def known_sources(listing: Listing, ray: bool = False) -> list[Source]:
    ignore = _RAY_NOT_METRICS if ray else ()
    results = listing.named(RAY_RESULTS) if ray else ()
    progress_csv, progress_json = listing.named("progress.csv"), listing.named("progress.json")
    candidates = [
        Source("jsonl", results, ignore=ignore),
        Source("jsonl", listing.named("metrics.jsonl")),
        Source("monitor", tuple(monitor_files(listing))),
        Source("evaluations", listing.named("evaluations.npz")),
        Source("csv", progress_csv, ignore=ignore, copy_of=results),
        Source("jsonl", progress_json, copy_of=progress_csv),
        Source("events", tuple(event_files(listing)), copy_of=(*results, *progress_csv, *progress_json)),
    ]
    return [source for source in candidates if source.files]
