"""`Client`: the REST API from Python. Records are the API's own JSON, as dictionaries."""

import inspect
import json
import os
import time
import traceback
import uuid
import warnings
from collections.abc import Iterable, Mapping
from itertools import takewhile
from pathlib import Path
from typing import Any, Self, overload
from urllib.parse import quote, unquote

import httpx

from rlboard.connection import error_from, find_token, full_url, open_api
from rlboard.errors import InvalidInput, RlboardError, TooBusy
from rlboard.figures.options import figure_format
from rlboard.output_files import save_weights, weights_format, write_output
from rlboard.polling import Record, RunRef, id_of, wait_for, wait_for_evaluation
from rlboard.project_routes import WITH_PROJECT_IN_SPEC, takes_project
from rlboard.projects import tidy_project, with_default_project

DEFAULT_URL = "http://127.0.0.1:8000"

_PAGE_SIZE = 1000
_BULK_SIZE = 100
_TRACE_SECONDS = 600.0
_RETRY_DELAYS = (0.2, 0.5, 1.0)


def _path(run: RunRef, kind: str = "runs") -> str:
    return f"/{kind}/{quote(id_of(run), safe='') or '-'}"


def _without_nones(options: Mapping[str, Any]) -> Record:
    return {name: value for name, value in options.items() if value is not None}


def _to_json_value(value: Any) -> Any:
    if isinstance(value, range):
        return list(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"{value!r} is not a JSON value")


def _json_body(name: str, body: Record) -> Record:
    """Encode a request's body, as options for httpx. `name` is the field that an error blames."""
    try:
        # NaN is let through, for the server to name its field. NumPy's values become plain ones.
        return {
            "content": json.dumps(body, default=_to_json_value),
            "headers": {"Content-Type": "application/json"},
        }
    except (TypeError, ValueError) as error:
        raise InvalidInput(name, f"should hold only JSON values: {error}") from error


def _depth_of_caller() -> int:
    """The `stacklevel` at which a warning points to the program that called the client."""
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    return sum(1 for _ in takewhile(lambda frame: frame.f_code.co_filename == __file__, frames))


class Client:
    """A connection to an rlboard server.

    Methods raise `InvalidInput`, `NotFound`, `WrongState`, `NotAllowed`, `TooBusy` or else `RlboardError`.
    """

    def __init__(
        self,
        url: str = DEFAULT_URL,
        timeout: float = 90.0,
        token: str | None = None,
        *,
        project: str | None = None,
    ) -> None:
        """Prepare a client. The token is `RLBOARD_TOKEN` unless one is given.

        With `project`, it submits to that project, and lists, ranks and picks only its runs, unless a call
        names another. Otherwise it sees all projects, and submits to that of `RLBOARD_PROJECT`, if any.
        """
        self.project = tidy_project(project or "") or None
        self.url, self._token = full_url(url), find_token(token)
        self._http = open_api(self.url, self._token, timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def _request(self, method: str, path: str, **options: Any) -> httpx.Response:
        """Send a request, and retry it after a lost connection if repeating it is safe."""
        repeatable = method == "GET" or "Idempotency-Key" in options.get("headers", ())
        if self.project and takes_project(method, path):
            options["params"] = {"project": self.project, **options.get("params", {})}
        delays = list(_RETRY_DELAYS if repeatable else ())
        while True:
            try:
                response = self._http.request(method, path, **options)
                # If the server lost its database, only the same key can tell whether it was done.
                if not (response.status_code == 503 and method == "POST" and delays):
                    break
            except httpx.TransportError as error:
                if not delays:
                    message = f"no answer from {self.url} ({error}); is `rlboard serve` running there?"
                    raise RlboardError(message) from error
            time.sleep(delays.pop(0))
        if not response.is_success:
            raise error_from(response)
        if warning := response.headers.get("X-Warning"):
            warnings.warn(unquote(warning), stacklevel=_depth_of_caller())
        return response

    def _get(self, path: str, **query: Any) -> httpx.Response:
        return self._request("GET", path, params=_without_nones(query))

    def _send(self, method: str, path: str, field: str, body: Record, **options: Any) -> Record:
        """Send `body` as JSON, and return the answer. `field` is blamed if the body is not valid JSON."""
        return dict(self._request(method, path, **_json_body(field, body), **options).json())

    def _list(self, name: str, limit: int | None = None, **filters: Any) -> list[Record]:
        """Fetch all `runs`, `sweeps` or `studies`, or the first `limit`, a page at a time."""
        found: list[Record] = []
        page_size = min(limit or _PAGE_SIZE, _PAGE_SIZE)
        while True:
            page = self._get(f"/{name}", **filters, limit=page_size, offset=len(found)).json()
            found += page[name]
            if not page[name] or len(found) >= min(page["total"], limit or page["total"]):
                return found[:limit]

    def submit(self, spec: Mapping[str, Any] | None = None, /, **fields: Any) -> list[Record]:
        """Queue one run for each seed. The spec is a dictionary, keywords, or both."""
        return self._queue("/runs", {**(spec or {}), **fields})

    def zoo_spec(self, zoo: str, algorithm: str, env: str | None = None) -> Record:
        """Turn the YAML text of an RL Baselines3 Zoo entry, or of a whole file, into a `spec`.

        Check `unhonoured`, which lists the settings that the spec lacks, and `notes`. Nothing is queued.
        """
        return self._send("POST", "/specs/zoo", "zoo", {"zoo": zoo, "algorithm": algorithm, "env": env})

    def baseline(self, spec: Mapping[str, Any] | None = None, /, **fields: Any) -> list[Record]:
        """Queue a fixed `policy` to be scored on `env`, or on the task of the run that `like` names.

        It warns if the baseline will not be on the board of the environment's trained runs.
        """
        return self._queue("/baselines", {**(spec or {}), **fields})

    def confirm(self, env: str, top: int = 3, seeds: int = 5, **options: Any) -> list[Record]:
        """Queue the top configurations on unused seeds. `leaderboard(env, fresh=True)` ranks the result.

        It warns of each configuration that it skips because it cannot be trained again.
        """
        return self._queue(
            "/confirm", {"env": env, "top": top, "seeds": seeds}, params=_without_nones(options)
        )

    def _post_idempotent(self, path: str, request: Record, **options: Any) -> Record:
        """POST with an `Idempotency-Key`, so that a retry cannot do the work twice."""
        if path in WITH_PROJECT_IN_SPEC:
            request = with_default_project(request, self.project)
        body = _json_body("spec", request)
        body["headers"]["Idempotency-Key"] = str(uuid.uuid4())
        return dict(self._request("POST", path, **body, **options).json())

    def _queue(self, path: str, request: Record, **options: Any) -> list[Record]:
        answer = self._post_idempotent(path, request, **options)
        for warning in answer.get("warnings", ()):
            warnings.warn(warning, stacklevel=3)
        return list(answer["runs"])

    def rescore(self, runs: RunRef | Iterable[RunRef], name: str, **task: Any) -> list[Record]:
        """Queue finished runs' best weights to play one task, so that `rank_by="NAME/return"` ranks them.

        The task is `env_kwargs`, `episodes`, `test_options`, `info` and a game's `opponent`. A name that is
        in use needs none.
        """
        ids = [id_of(runs)] if isinstance(runs, str | Mapping) else list(map(id_of, runs))
        return self._queue("/evaluations", {"runs": ids, "name": name, **_without_nones(task)})

    def wait_rescore(self, runs: Iterable[RunRef], name: str, timeout: float | None = None) -> list[Record]:
        """Wait until the evaluation has finished or failed for each run, and return the runs."""
        return wait_for_evaluation(self.run, runs, name, timeout)

    def evaluations(self, **filters: Any) -> list[Record]:
        """List the evaluations, each with its task and its runs' states and scores."""
        return list(self._get("/evaluations", **filters).json()["evaluations"])

    def delete_evaluation(self, name: str, env: str | None = None, project: str | None = None) -> None:
        """Delete an evaluation's scores, and end those that are pending. The runs stay."""
        self._request(
            "DELETE", _path(name, "evaluations"), params=_without_nones({"env": env, "project": project})
        )

    def submit_sweep(self, spec: Mapping[str, Any] | None = None, /, **fields: Any) -> Record:
        """Queue a sweep. The spec is a dictionary, keywords, or both."""
        return self._post_idempotent("/sweeps", {**(spec or {}), **fields})

    def sweep_cost(self, spec: Mapping[str, Any] | None = None, /, **fields: Any) -> Record:
        """Check a sweep's spec, and get its `space` and its least and most `runs` and `steps`."""
        body = with_default_project({**(spec or {}), **fields}, self.project)
        return self._send("POST", "/sweeps/cost", "spec", body)

    def sweep(self, sweep: RunRef, **options: Any) -> Record:
        """Get a sweep. Filters and scoring options apply to its `members`, `best` and `importances`."""
        return dict(self._get(_path(sweep, "sweeps"), **options).json())

    def sweeps(self, project: str | None = None) -> list[Record]:
        """List the sweeps, the newest first."""
        return self._list("sweeps", project=project)

    def wait_sweep(self, sweep: RunRef, timeout: float | None = None) -> Record:
        """Wait until the sweep has ended, and return it; check its `state`. May raise `TimeoutError`."""
        return wait_for(self.sweep, [sweep], timeout)[0]

    def pause_sweep(self, sweep: RunRef) -> Record:
        return dict(self._request("POST", f"{_path(sweep, 'sweeps')}/pause").json())

    def resume_sweep(self, sweep: RunRef) -> Record:
        return dict(self._request("POST", f"{_path(sweep, 'sweeps')}/resume").json())

    def cancel_sweep(self, sweep: RunRef) -> Record:
        return dict(self._request("POST", f"{_path(sweep, 'sweeps')}/cancel").json())

    def confirm_sweep(self, sweep: RunRef, top: int = 3, seeds: int = 5, **options: Any) -> list[Record]:
        """Queue the sweep's top configurations, or a population's winning schedule, on unused seeds."""
        return self._queue(
            f"{_path(sweep, 'sweeps')}/confirm", {"top": top, "seeds": seeds}, params=_without_nones(options)
        )

    def delete_sweep(self, sweep: RunRef) -> None:
        """Delete a sweep together with its runs."""
        self._request("DELETE", _path(sweep, "sweeps"))

    def submit_study(self, spec: Mapping[str, Any] | None = None, /, **fields: Any) -> Record:
        """Start a study. The spec is a dictionary, keywords, or both."""
        return self._post_idempotent("/studies", {**(spec or {}), **fields})

    def study_cost(self, spec: Mapping[str, Any] | None = None, /, **fields: Any) -> Record:
        """Check a study's spec, and get the least, likely and most `runs`, `steps` and `seconds` of it."""
        return self._send(
            "POST", "/studies/cost", "spec", with_default_project({**(spec or {}), **fields}, self.project)
        )

    def study(self, study: RunRef) -> Record:
        """Get a study, with its `verdicts` and its `results` by environment."""
        return dict(self._get(_path(study, "studies")).json())

    def studies(self, project: str | None = None) -> list[Record]:
        """List the studies with their `verdicts`, the newest first."""
        return self._list("studies", project=project)

    def wait_study(self, study: RunRef, timeout: float | None = None) -> Record:
        """Wait until the study has ended, and return it; check its `state`. May raise `TimeoutError`."""
        return wait_for(self.study, [study], timeout)[0]

    def pause_study(self, study: RunRef) -> Record:
        return dict(self._request("POST", f"{_path(study, 'studies')}/pause").json())

    def resume_study(self, study: RunRef) -> Record:
        return dict(self._request("POST", f"{_path(study, 'studies')}/resume").json())

    def cancel_study(self, study: RunRef) -> Record:
        return dict(self._request("POST", f"{_path(study, 'studies')}/cancel").json())

    def next_look(self, study: RunRef) -> Record:
        """Have a `manual` study that is `waiting` train its next batch, and judge it."""
        return self._post_idempotent(f"{_path(study, 'studies')}/next", {})

    def delete_study(self, study: RunRef) -> None:
        """Delete a study together with its runs."""
        self._request("DELETE", _path(study, "studies"))

    def video(self, run: RunRef, path: str | os.PathLike[str] = "best.gif") -> Path:
        """Save a GIF of the run's best policy, and return the path."""
        write_output(Path(path), self._get(f"{_path(run)}/video").content)
        return Path(path)

    def episodes(self, run: RunRef, beside: RunRef | None = None) -> Record:
        """List the run's test `episodes` with their returns, beside another run's, or `"none"`.

        By default that is the task's baseline, if it has one.
        """
        return dict(self._get(f"{_path(run)}/episodes", beside=beside and id_of(beside)).json())

    def trace(
        self, run: RunRef, episode: int | Iterable[int] | None = None, episodes: int | None = None
    ) -> Record:
        """Get `rows`, one for each step of the run's test episodes, and any `warnings` about them.

        `episode` is a number from 0, or several. `episodes` is how many, from the first. The default is all.
        """
        numbers = list(episode) if isinstance(episode, Iterable) else episode
        if numbers == []:
            raise InvalidInput("episode", "is empty; name at least one")
        deadline = time.monotonic() + _TRACE_SECONDS
        while True:
            try:
                return dict(self._get(f"{_path(run)}/trace", episode=numbers, episodes=episodes).json())
            except TooBusy:
                # The server goes on playing, and has a time limit of its own.
                if time.monotonic() > deadline:
                    raise
                time.sleep(1)

    def run(self, run: RunRef) -> Record:
        return dict(self._get(_path(run)).json())

    def runs(self, **filters: Any) -> list[Record]:
        """List the runs that match filters such as `project`, `env`, `algorithm`, `state`, `tag` and `q`.

        `where` is a condition such as `"learning_rate>=0.001"`, or a list of them. `sort` names the order.
        """
        return self._list("runs", **filters)

    @overload
    def wait(self, runs: RunRef, timeout: float | None = None) -> Record: ...

    @overload
    def wait(self, runs: list[Record] | list[str], timeout: float | None = None) -> list[Record]: ...

    def wait(self, runs: RunRef | Iterable[RunRef], timeout: float | None = None) -> Record | list[Record]:
        """Wait until each run has finished, failed or been cancelled. May raise `TimeoutError`."""
        if isinstance(runs, str | Mapping):
            return wait_for(self.run, [runs], timeout)[0]
        return wait_for(self.run, runs, timeout)

    def _command(self, run: RunRef, name: str, **options: Any) -> Record:
        return dict(self._request("POST", f"{_path(run)}/{name}", **options).json())

    def cancel(self, run: RunRef) -> Record:
        """End a run for good. If it is training, it saves its weights first."""
        return self._command(run, "cancel")

    def pause(self, run: RunRef) -> Record:
        """Pause a run. If it is training it saves first, so its state changes a moment later."""
        return self._command(run, "pause")

    def resume(self, run: RunRef, code: str = "submitted") -> Record:
        """Queue a paused or failed run. `code="current"` uses your code and data as they are now."""
        return self._command(run, "resume", **_json_body("code", {"code": code}))

    def checkpoint(self, run: RunRef) -> Record:
        """Ask a running run to save now, and to keep those weights."""
        return self._command(run, "checkpoint")

    def evaluate(self, run: RunRef) -> Record:
        """Ask a running run to add a point to its `eval_return` now."""
        return self._command(run, "evaluate")

    def extend(self, run: RunRef, steps: int, code: str = "submitted") -> Record:
        """Train a finished run for `steps` more steps. `code` is as for `resume`."""
        return self._post_idempotent(f"{_path(run)}/extend", {"steps": steps, "code": code})

    def change(self, run: RunRef, params: Mapping[str, Any] | None = None, /, **more: Any) -> Record:
        """Give new parameters, such as `learning_rate`, to a run that is queued, running or paused."""
        return self._send("PATCH", _path(run), "params", {"params": {**(params or {}), **more}})

    def prune(self, days: float = 7, dry_run: bool = False, project: str | None = None) -> list[Record]:
        """Remove the full checkpoints of runs that finished, or were cancelled, at least `days` ago."""
        body = {"days": days, "dry_run": dry_run}
        chosen = _without_nones({"project": project})
        return list(self._send("POST", "/storage/prune", "days", body, params=chosen)["pruned"])

    def delete(self, run: RunRef) -> None:
        self._request("DELETE", _path(run))

    def bulk(self, action: str, runs: Iterable[RunRef], tags: Iterable[str] | str = ()) -> Record:
        """Apply `cancel`, `delete`, `tag` or `untag` to many runs.

        Returns `{"done": [ids], "failed": [{"cause": ..., "runs": [ids]}]}`.
        """
        return self._bulk(runs, {"action": action, "tags": [tags] if isinstance(tags, str) else list(tags)})

    def _bulk(self, runs: Iterable[RunRef], request: Record, size: int = _BULK_SIZE) -> Record:
        ids = [id_of(run) for run in runs]
        done: list[str] = []
        failed: dict[str, list[str]] = {}
        for start in range(0, len(ids), size):
            batch = ids[start : start + size]
            result = self._send("POST", "/runs/bulk", "runs", request | {"runs": batch})
            done += result["done"]
            for refusal in result["failed"]:
                failed.setdefault(refusal["cause"], []).extend(refusal["runs"])
        refusals = [{"cause": cause, "runs": ids} for cause, ids in failed.items()]
        return {"done": list(dict.fromkeys(done)), "failed": refusals}

    def sync(self, folder: str | os.PathLike[str], again: bool = False) -> list[Record]:
        """Send this server what `start_run(url=...)` left in a run's folder, or in a folder of them."""
        from rlboard.remote.syncing import sync_folder

        return sync_folder(Path(folder), self.url, self._token, again)

    def projects(self) -> list[Record]:
        """List the projects, each with its `name` and its numbers of `runs`, `sweeps` and `studies`."""
        return list(self._get("/projects").json()["projects"])

    def move(self, runs: RunRef | Iterable[RunRef], project: str | None, whole: bool = False) -> Record:
        """Move runs to a project, or with None out of theirs. Returns what `bulk` does.

        The runs of a sweep or a study stay together. With `whole`, one of them takes the others along.
        """
        listed: Iterable[RunRef] = [id_of(runs)] if isinstance(runs, str | Mapping) else runs
        return self._bulk(listed, {"action": "move", "project": project, "whole": whole}, _PAGE_SIZE)

    def move_sweep(self, sweep: RunRef, project: str | None) -> Record:
        """Move a sweep, its runs and those that confirm it to a project, or with None out of theirs."""
        return self._send("PATCH", _path(sweep, "sweeps"), "project", {"project": project})

    def move_study(self, study: RunRef, project: str | None) -> Record:
        """Move a study and its runs to a project, or with None out of theirs."""
        return self._send("PATCH", _path(study, "studies"), "project", {"project": project})

    def move_folder(self, path: str | os.PathLike[str], project: str | None) -> Record:
        """Put the runs of a watched folder in a project, also those yet to come. None undoes that."""
        where = {"path": os.fspath(path)}
        return self._send("PATCH", "/folders/project", "project", {"project": project}, params=where)

    def metrics(
        self, run: RunRef, key: str | Iterable[str] | None = None, after: int | None = None
    ) -> Record:
        """Get one metric, several or all, as `{key: {"step": [...], "value": [...]}}`."""
        keys = key if key is None or isinstance(key, str) else list(key)
        return dict(self._get(f"{_path(run)}/metrics", key=keys, after=after).json()["series"])

    def logs(self, run: RunRef) -> str:
        """Get the output of the run's worker."""
        return self._get(f"{_path(run)}/logs").text

    def leaderboard(self, env: str | None = None, **options: Any) -> Record:
        """Rank configurations or runs, with a board and a headline for each task.

        Returns `{"rows": [...], "boards": [...], "warnings": [...]}`. The options are the filters of `runs`;
        `score`, `rank_by`, `goal`, `budget` and `window`; and `by` and `limit`.
        """
        return dict(self._get("/leaderboard", env=env, **options).json())

    def compare(self, a: str, b: str, **options: Any) -> Record:
        """Compare two groups of one task: a's lead over b, its interval and the verdict."""
        return dict(self._get("/compare", a=a, b=b, **options).json())

    def aggregate(self, baselines: Mapping[str, Any] | None = None, **options: Any) -> Record:
        """Aggregate scores over environments. `baselines` gives each the two scores that become 0 and 1."""
        if baselines is not None:
            encoded = json.dumps(baselines, default=_to_json_value)
            options = {"normalize": "baselines", "baselines": encoded} | options
        return dict(self._get("/aggregate", **options).json())

    def plot_curves(
        self,
        path: str | os.PathLike[str],
        runs: RunRef | Iterable[RunRef] = (),
        *,
        groups: str | Iterable[str] = (),
        key: str | Iterable[str] = (),
        labels: Mapping[str, str] | None = None,
        format: str | None = None,
        width: float | None = None,
        note: bool = True,
        **options: Any,
    ) -> Path:
        """Save learning curves as SVG or PDF, with a panel for each task and `key`, and return the path.

        `labels` renames runs or groups, by id. The options are the filters of `runs`, and `by`, `seeds`,
        `smoothing`, `x`, `y`, `start`, `end`, `y_min`, `y_max` and `points`. `width` is in inches, 3.3 by
        default. `note=False` leaves out the sentences under the legend.
        """
        named = [runs] if isinstance(runs, str | dict) else runs
        query = {
            "runs": ",".join(map(id_of, named)) or None,
            "groups": (groups if isinstance(groups, str) else ",".join(groups)) or None,
            "key": key if isinstance(key, str) else list(key),
            "label": [f"{id_}={name}" for id_, name in (labels or {}).items()],
        }
        return self._save_figure("/curves", path, format, query | {"width": width, "note": note} | options)

    def plot_aggregate(
        self,
        path: str | os.PathLike[str],
        baselines: Mapping[str, Any] | None = None,
        *,
        format: str | None = None,
        width: float | None = None,
        note: bool = True,
        **options: Any,
    ) -> Path:
        """Save the figure of `aggregate` as SVG or PDF. With `table`, it has only that panel."""
        encoded = None if baselines is None else json.dumps(baselines, default=_to_json_value)
        return self._save_figure(
            "/aggregate", path, format, {"baselines": encoded, "width": width, "note": note} | options
        )

    def _save_figure(
        self, route: str, path: str | os.PathLike[str], format: str | None, query: Mapping[str, Any]
    ) -> Path:
        write_output(Path(path), self._get(route, format=figure_format(path, format), **query).content)
        return Path(path)

    def sql(self, query: str, **filters: Any) -> Record:
        """Query the runs that match. Returns `{"columns": [...], "rows": [[...]], "truncated": False}`."""
        return dict(
            self._request("POST", "/sql", json={"query": query}, params=_without_nones(filters)).json()
        )

    def export_table(self, route: str, format: str = "markdown", **options: Any) -> str:
        """Get a table as the text of `markdown`, `latex` or `csv`.

        `route` is one that gives a table, such as `"leaderboard"`, `"compare"`, `"aggregate"`, `"runs"` or
        `f"studies/{study_id}"`. The options are that route's.
        """
        if format not in ("markdown", "latex", "csv"):
            raise InvalidInput("format", f"should be markdown, latex or csv, got {format!r}")
        if isinstance(options.get("baselines"), Mapping):
            options["baselines"] = json.dumps(options["baselines"], default=_to_json_value)
        return self._get("/" + quote(route.strip("/")), format=format, **options).text

    def code_versions(self, project: str | None = None) -> list[Record]:
        """List each version of an environment's or a plug-in's code that a run has trained on."""
        return list(self._get("/code", project=project).json()["versions"])

    def code_diff(self, a: str, b: str, project: str | None = None) -> Record:
        """The differences in your code and data between two runs, groups or versions of code."""
        return dict(self._get("/code/diff", a=a, b=b, project=project).json())

    def merge_code(
        self, versions: Iterable[str], *, env: str | None = None, algorithm: str | None = None
    ) -> list[Record]:
        """Declare these versions of an environment's or a plug-in's code to be the same."""
        body = {"env": env, "algorithm": algorithm, "versions": list(versions)}
        return list(self._send("POST", "/code/merge", "versions", body)["versions"])

    def split_code(
        self, versions: Iterable[str], *, env: str | None = None, algorithm: str | None = None
    ) -> list[Record]:
        """Separate these versions from whatever they were merged with."""
        body = {"env": env, "algorithm": algorithm, "versions": list(versions)}
        return list(self._send("POST", "/code/split", "versions", body)["versions"])

    def folders(self, project: str | None = None) -> list[Record]:
        """List the watched folders, with what was skipped in each and why."""
        return list(self._get("/folders", project=project).json()["folders"])

    def table(self, path: str | os.PathLike[str], **keys: str) -> Record:
        """Preview a table: its `columns`, its first `rows`, and the `runs` that these keys would give."""
        return dict(self._request("GET", "/folders/table", params={"path": os.fspath(path), **keys}).json())

    def choose_keys(self, path: str | os.PathLike[str], **keys: str) -> Record:
        """Name the keys of a table or a folder, by its path on the server. An empty key is guessed again.

        The keys are `step_key`, `return_key`, `seed_key`, `config_key`, `env_key` and `env_name`.
        """
        return self._send("PATCH", "/folders", "keys", keys, params={"path": os.fspath(path)})

    def choose_run_keys(self, run: RunRef, **keys: str) -> Record:
        """Name the keys of a run, and of any others in its folder, as `choose_keys` does for a path."""
        return self._send("PATCH", _path(run), "keys", keys)

    def key_choices(self) -> list[Record]:
        """List the choices of keys that are kept."""
        return list(self._get("/folders/choices").json()["choices"])

    def forget_keys(self, scope: str | os.PathLike[str]) -> None:
        """Forget one of the `key_choices`, named by its `scope`."""
        self._request("DELETE", "/folders/choices", params={"scope": os.fspath(scope)})

    def download(
        self,
        run: RunRef | None = None,
        path: str | os.PathLike[str] = ".",
        *,
        checkpoint: str | int = "best",
        format: str | None = None,
        **options: Any,
    ) -> Path:
        """Save a checkpoint of `run`, or the best weights of a task, and return the path.

        For a study's winner, give `study`.
        For a task, give `env`, and any other option that `leaderboard` takes to select and score runs.
        If `path` is a folder, the file is `best.safetensors`, or `best-2.safetensors` if that name is taken.
        With `format="onnx"`, or a `path` that ends in `.onnx`, the policy is exported as ONNX.
        With `format="sb3"`, or `.zip`, it is exported as a model of Stable-Baselines3.
        """
        kind = weights_format(path, format)
        as_export: dict[str, Any] = {} if kind == "safetensors" else {"format": kind}
        options = _without_nones(options)
        if run is not None and options:
            raise InvalidInput(next(iter(options)), "cannot go with a run; give either a run or env")
        if run is None and not options:
            raise InvalidInput("run", "give either a run or env")
        if run is None and checkpoint != "best":
            raise InvalidInput("checkpoint", "goes with a run, and not with env")
        if run is None:
            response = self._get("/best", **options, **as_export)
        else:
            response = self._get(f"{_path(run)}/checkpoints/{quote(str(checkpoint), safe='')}", **as_export)
        return save_weights(path, response.content, response.headers.get("ETag", ""), kind)
