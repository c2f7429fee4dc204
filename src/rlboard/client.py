"""The REST API, from Python. Records are the API's own JSON, as dictionaries."""

import json
import math
import os
import re
import time
import uuid
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Self, overload
from urllib.parse import quote

import httpx

from rlboard.errors import InvalidInput, NotAllowed, NotFound, RlboardError, TooBusy, WrongState
from rlboard.output_files import save_weights, write_output
from rlboard.rundir.status import ACTIVE_STATES

DEFAULT_URL = "http://127.0.0.1:8000"

Record = dict[str, Any]
RunRef = str | Mapping[str, Any]
"""A run, or its id."""

_PAGE = 1000
_BULK = 100
_RETRY_DELAYS = (0.2, 0.5, 1.0)
_ERRORS = {401: NotAllowed, 403: NotAllowed, 404: NotFound, 409: WrongState, 429: TooBusy}


def _path(run: RunRef, kind: str = "runs") -> str:
    return f"/{kind}/{quote(run if isinstance(run, str) else run['id'], safe='') or '-'}"


def _given(options: Mapping[str, Any]) -> Record:
    return {name: value for name, value in options.items() if value is not None}


def _plain(value: Any) -> Any:
    if isinstance(value, range):
        return list(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"{value!r} is not one")


def _json(name: str, body: Record) -> Record:
    """The options of a request that sends it."""
    try:
        # NaN is let through, for the server to name its field. NumPy's values become plain ones.
        return {"content": json.dumps(body, default=_plain), "headers": {"Content-Type": "application/json"}}
    except (TypeError, ValueError) as error:
        raise InvalidInput(name, f"should hold only JSON values: {error}") from error


def _failure(response: httpx.Response) -> RlboardError:
    try:
        body = response.json()
        detail = str(body["detail"])
    except (ValueError, LookupError, TypeError):
        return RlboardError(f"{response.url} answered {response.status_code}, and not as rlboard does")
    if problems := [(problem["field"], problem["cause"]) for problem in body.get("problems", ())]:
        return InvalidInput(*problems[0], problems[1:])
    if response.status_code == 401:
        detail += "; set RLBOARD_TOKEN, or give Client a token"
    return _ERRORS.get(response.status_code, RlboardError)(detail)


class Client:
    """Raises `InvalidInput`, `NotFound`, `WrongState`, `NotAllowed`, `TooBusy` or else `RlboardError`."""

    def __init__(self, url: str = DEFAULT_URL, timeout: float = 90.0, token: str | None = None) -> None:
        """The token is `RLBOARD_TOKEN` unless one is given."""
        token = (os.environ.get("RLBOARD_TOKEN", "") if token is None else token).strip()
        if not re.fullmatch(r"[!-~]*", token):
            raise InvalidInput("token", "should be ASCII with no spaces")
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self.url = (url if "://" in url else f"http://{url}").rstrip("/")
        try:
            # A proxy that is set for the internet cannot reach this machine's loopback.
            local = httpx.URL(self.url).host in ("127.0.0.1", "localhost", "::1")
            self._http = httpx.Client(
                base_url=f"{self.url}/api/v1", headers=headers, timeout=timeout, trust_env=not local
            )
        except httpx.InvalidURL as error:
            raise InvalidInput("url", str(error)) from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def _request(self, method: str, path: str, **options: Any) -> httpx.Response:
        repeatable = method == "GET" or "Idempotency-Key" in options.get("headers", ())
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
            raise _failure(response)
        return response

    def _get(self, path: str, **query: Any) -> httpx.Response:
        return self._request("GET", path, params=_given(query))

    def submit(self, spec: Mapping[str, Any] | None = None, /, **fields: Any) -> list[Record]:
        """Queues one run for each seed. The spec is a dictionary, keywords, or both."""
        return self._queue("/runs", {**(spec or {}), **fields})

    def confirm(self, env: str, top: int = 3, seeds: int = 5, **options: Any) -> list[Record]:
        """Queues the top configurations on unused seeds. `leaderboard(env, fresh=True)` ranks the result.

        It warns of each that it passes over because it cannot be trained again.
        """
        return self._queue("/confirm", {"env": env, "top": top, "seeds": seeds}, params=_given(options))

    def _post_once(self, path: str, request: Record, **options: Any) -> Record:
        body = _json("spec", request)
        body["headers"]["Idempotency-Key"] = str(uuid.uuid4())
        return dict(self._request("POST", path, **body, **options).json())

    def _queue(self, path: str, request: Record, **options: Any) -> list[Record]:
        answer = self._post_once(path, request, **options)
        for warning in answer.get("warnings", ()):
            warnings.warn(warning, stacklevel=3)
        return list(answer["runs"])

    def submit_sweep(self, spec: Mapping[str, Any] | None = None, /, **fields: Any) -> Record:
        return self._post_once("/sweeps", {**(spec or {}), **fields})

    def sweep(self, sweep: RunRef, **options: Any) -> Record:
        """Filters and scoring go for its `members` and its `best`."""
        return dict(self._get(_path(sweep, "sweeps"), **options).json())

    def sweeps(self) -> list[Record]:
        """The newest first."""
        found: list[Record] = []
        while page := self._get("/sweeps", limit=_PAGE, offset=len(found)).json()["sweeps"]:
            found += page
        return found

    def wait_sweep(self, sweep: RunRef, timeout: float | None = None) -> Record:
        """Until it has ended; see its `state`. May raise `TimeoutError`."""
        return wait_for(self.sweep, [sweep], timeout)[0]

    def pause_sweep(self, sweep: RunRef) -> Record:
        return dict(self._request("POST", f"{_path(sweep, 'sweeps')}/pause").json())

    def resume_sweep(self, sweep: RunRef) -> Record:
        return dict(self._request("POST", f"{_path(sweep, 'sweeps')}/resume").json())

    def cancel_sweep(self, sweep: RunRef) -> Record:
        return dict(self._request("POST", f"{_path(sweep, 'sweeps')}/cancel").json())

    def confirm_sweep(self, sweep: RunRef, top: int = 3, seeds: int = 5, **options: Any) -> list[Record]:
        """Queues its top configurations, or a population's winning schedule, on unused seeds."""
        return self._queue(
            f"{_path(sweep, 'sweeps')}/confirm", {"top": top, "seeds": seeds}, params=_given(options)
        )

    def delete_sweep(self, sweep: RunRef) -> None:
        """With its runs."""
        self._request("DELETE", _path(sweep, "sweeps"))

    def video(self, run: RunRef, path: str | os.PathLike[str] = "best.gif") -> Path:
        """Saves a GIF of the run's best policy, and returns the path."""
        write_output(Path(path), self._get(f"{_path(run)}/video").content)
        return Path(path)

    def run(self, run: RunRef) -> Record:
        return dict(self._get(_path(run)).json())

    def runs(self, **filters: Any) -> list[Record]:
        """All that match filters such as `env`, `algorithm`, `state`, `sweep`, `tag` and `q`, by `sort`.

        `where` is a condition such as `"learning_rate>=0.001"`, or a list of them.
        """
        limit = filters.pop("limit", None)
        found: list[Record] = []
        while True:
            page = self._get("/runs", **filters, limit=min(limit or _PAGE, _PAGE), offset=len(found)).json()
            found += page["runs"]
            if not page["runs"] or len(found) >= min(page["total"], limit or page["total"]):
                return found[:limit]

    @overload
    def wait(self, runs: RunRef, timeout: float | None = None) -> Record: ...

    @overload
    def wait(self, runs: list[Record] | list[str], timeout: float | None = None) -> list[Record]: ...

    def wait(self, runs: RunRef | Iterable[RunRef], timeout: float | None = None) -> Record | list[Record]:
        """Until each has finished, failed or been cancelled; see its `state`. May raise `TimeoutError`."""
        if isinstance(runs, str | Mapping):
            return wait_for(self.run, [runs], timeout)[0]
        return wait_for(self.run, runs, timeout)

    def _command(self, run: RunRef, name: str, **options: Any) -> Record:
        return dict(self._request("POST", f"{_path(run)}/{name}", **options).json())

    def cancel(self, run: RunRef) -> Record:
        return self._command(run, "cancel")

    def pause(self, run: RunRef) -> Record:
        """One that is training saves first, so its state follows shortly."""
        return self._command(run, "pause")

    def resume(self, run: RunRef, code: str = "submitted") -> Record:
        """With `code="current"` it goes on with your code and data as they are now."""
        return self._command(run, "resume", **_json("code", {"code": code}))

    def checkpoint(self, run: RunRef) -> Record:
        return self._command(run, "checkpoint")

    def evaluate(self, run: RunRef) -> Record:
        return self._command(run, "evaluate")

    def extend(self, run: RunRef, steps: int, code: str = "submitted") -> Record:
        """Trains a finished run for that many more steps. `code` is as for `resume`."""
        return self._post_once(f"{_path(run)}/extend", {"steps": steps, "code": code})

    def change(self, run: RunRef, params: Mapping[str, Any] | None = None, /, **more: Any) -> Record:
        """Gives new parameters, such as `learning_rate`, to a run that is queued, running or paused."""
        body = _json("params", {"params": {**(params or {}), **more}})
        return dict(self._request("PATCH", _path(run), **body).json())

    def prune(self, days: float = 7, dry_run: bool = False) -> list[Record]:
        """Removes the full checkpoints of runs that finished, or were cancelled, at least that long ago."""
        body = _json("days", {"days": days, "dry_run": dry_run})
        return list(self._request("POST", "/storage/prune", **body).json()["pruned"])

    def delete(self, run: RunRef) -> None:
        self._request("DELETE", _path(run))

    def bulk(self, action: str, runs: Iterable[RunRef], tags: Iterable[str] | str = ()) -> Record:
        """`cancel`, `delete`, `tag` or `untag`. Gives `{"done": [ids], "failed": [{"cause", "runs"}]}`."""
        ids = [run if isinstance(run, str) else run["id"] for run in runs]
        order = {"action": action, "tags": [tags] if isinstance(tags, str) else list(tags)}
        done: list[str] = []
        failed: dict[str, list[str]] = {}
        for start in range(0, len(ids), _BULK):
            body = _json("runs", order | {"runs": ids[start : start + _BULK]})
            outcome = self._request("POST", "/runs/bulk", **body).json()
            done += outcome["done"]
            for each in outcome["failed"]:
                failed.setdefault(each["cause"], []).extend(each["runs"])
        return {"done": done, "failed": [{"cause": cause, "runs": each} for cause, each in failed.items()]}

    def metrics(
        self, run: RunRef, key: str | Iterable[str] | None = None, after: int | None = None
    ) -> Record:
        """`{key: {"step": [...], "value": [...]}}`, for one key, several or all."""
        keys = key if key is None or isinstance(key, str) else list(key)
        return dict(self._get(f"{_path(run)}/metrics", key=keys, after=after).json()["series"])

    def logs(self, run: RunRef) -> str:
        return self._get(f"{_path(run)}/logs").text

    def leaderboard(self, env: str | None = None, **options: Any) -> Record:
        """`{"rows": [...], "boards": [...], "warnings": [...]}`, with a board and a headline for each task.

        Options: the filters of `runs`; `score`, `rank_by`, `goal`, `budget` and `window`; `by` and `limit`.
        """
        return dict(self._get("/leaderboard", env=env, **options).json())

    def compare(self, a: str, b: str, **options: Any) -> Record:
        """Two groups of one task: a's lead over b, its interval and the verdict."""
        return dict(self._get("/compare", a=a, b=b, **options).json())

    def aggregate(self, baselines: Mapping[str, Any] | None = None, **options: Any) -> Record:
        """Over environments. `baselines` gives each one the pair of scores that become 0 and 1."""
        if baselines is not None:
            options = {
                "normalize": "baselines",
                "baselines": json.dumps(baselines, default=_plain),
                **options,
            }
        return dict(self._get("/aggregate", **options).json())

    def sql(self, query: str, **filters: Any) -> Record:
        """`{"columns": [...], "rows": [[...]], "truncated": False}`, over the runs that match."""
        return dict(self._request("POST", "/sql", json={"query": query}, params=_given(filters)).json())

    def code_versions(self) -> list[Record]:
        """Each version of an environment's or a plug-in's code that a run has trained on."""
        return list(self._get("/code").json()["versions"])

    def _regroup(
        self, action: str, versions: Iterable[str], env: str | None, algorithm: str | None
    ) -> list[Record]:
        body = _json("versions", {"env": env, "algorithm": algorithm, "versions": list(versions)})
        return list(self._request("POST", f"/code/{action}", **body).json()["versions"])

    def merge_code(
        self, versions: Iterable[str], *, env: str | None = None, algorithm: str | None = None
    ) -> list[Record]:
        """Declares these versions of an environment's or a plug-in's code to be the same."""
        return self._regroup("merge", versions, env, algorithm)

    def split_code(
        self, versions: Iterable[str], *, env: str | None = None, algorithm: str | None = None
    ) -> list[Record]:
        """Takes these versions out of whatever they were merged with."""
        return self._regroup("split", versions, env, algorithm)

    def folders(self) -> list[Record]:
        """Each watched folder, with what was skipped in it and why."""
        return list(self._get("/folders").json()["folders"])

    def table(self, path: str | os.PathLike[str], **keys: str) -> Record:
        """A table's `columns` and first `rows`, and the `runs` that `choose_keys` would make of it."""
        return dict(self._request("GET", "/folders/table", params={"path": os.fspath(path), **keys}).json())

    def choose_keys(self, path: str | os.PathLike[str], **keys: str) -> Record:
        """For a table or a folder, by its path on the server. An empty name goes back to guessing.

        The keys are `step_key`, `return_key`, `seed_key`, `config_key`, `env_key` and `env_name`.
        """
        body = _json("keys", keys)
        return dict(self._request("PATCH", "/folders", params={"path": os.fspath(path)}, **body).json())

    def choose_run_keys(self, run: RunRef, **keys: str) -> Record:
        """The same for a run, and any others in its folder."""
        return dict(self._request("PATCH", _path(run), **_json("keys", keys)).json())

    def key_choices(self) -> list[Record]:
        return list(self._get("/folders/choices").json()["choices"])

    def forget_keys(self, scope: str | os.PathLike[str]) -> None:
        """`scope` is that of one of the `key_choices`."""
        self._request("DELETE", "/folders/choices", params={"scope": os.fspath(scope)})

    def download(
        self,
        run: RunRef | None = None,
        path: str | os.PathLike[str] = ".",
        *,
        checkpoint: str | int = "best",
        **options: Any,
    ) -> Path:
        """Saves a checkpoint of `run`, or the best weights of a task, and returns the path.

        In a folder it is `best.safetensors`, or `best-2.safetensors` and so on if another file has that name.
        For the latter give `env`, and any other option that `leaderboard` takes to select and score runs.
        """
        options = _given(options)
        if run is not None and options:
            raise InvalidInput(next(iter(options)), "cannot go with a run; give either a run or env")
        if run is None and not options:
            raise InvalidInput("run", "give either a run or env")
        if run is None and checkpoint != "best":
            raise InvalidInput("checkpoint", "goes with a run, and not with env")
        if run is None:
            response = self._get("/best", **options)
        else:
            response = self._get(f"{_path(run)}/checkpoints/{quote(str(checkpoint), safe='')}")
        return save_weights(path, response.content, response.headers.get("ETag", ""))


def _pause(runs: list[Record], waited: float) -> float:
    """Longer while the end is far off, since every question takes processor time from training."""
    done = sum(run["step"] for run in runs)
    left = sum(max(0, (run["steps"] or 0) - run["step"]) for run in runs if run["state"] in ACTIVE_STATES)
    return min(1.0, max(0.2, waited * min(1, left / max(done, 1)) / 4))


def wait_for(
    fetch: Callable[[str], Record],
    runs: Iterable[RunRef],
    timeout: float | None = None,
    on_progress: Callable[[list[Record]], None] = lambda runs: None,
) -> list[Record]:
    started = time.monotonic()
    latest = [fetch(run if isinstance(run, str) else run["id"]) for run in runs]
    while active := [place for place, run in enumerate(latest) if run["state"] in ACTIVE_STATES]:
        on_progress(latest)
        if timeout is not None and time.monotonic() - started > timeout:
            raise TimeoutError(f"{len(active)} of {len(latest)} runs have not ended after {timeout:g} s")
        waited = time.monotonic() - started
        time.sleep(min(_pause(latest, waited), math.inf if timeout is None else max(0, timeout - waited)))
        for place in active:
            latest[place] = fetch(latest[place]["id"])
            # Runs start in order, so there is no need to ask after the rest of a long queue.
            if latest[place]["state"] == "queued":
                break
    return latest
