"""`Client`'s methods for runs."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, overload

from rlboard.client.base import PAGE_SIZE, BaseClient, json_body, path_of, without_nones
from rlboard.polling import Record, RunRef, id_of, wait_for

_BULK_SIZE = 100


class RunMethods(BaseClient):
    """Submitting, finding, controlling and deleting runs."""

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

    def run(self, run: RunRef) -> Record:
        return dict(self._get(path_of(run)).json())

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

    def metrics(
        self, run: RunRef, key: str | Iterable[str] | None = None, after: int | None = None
    ) -> Record:
        """Get one metric, several or all, as `{key: {"step": [...], "value": [...]}}`."""
        keys = key if key is None or isinstance(key, str) else list(key)
        return dict(self._get(f"{path_of(run)}/metrics", key=keys, after=after).json()["series"])

    def logs(self, run: RunRef) -> str:
        """Get the output of the run's worker."""
        return self._get(f"{path_of(run)}/logs").text

    def _command(self, run: RunRef, name: str, **options: Any) -> Record:
        return dict(self._request("POST", f"{path_of(run)}/{name}", **options).json())

    def cancel(self, run: RunRef) -> Record:
        """End a run for good. If it is training, it saves its weights first."""
        return self._command(run, "cancel")

    def pause(self, run: RunRef) -> Record:
        """Pause a run. If it is training it saves first, so its state changes a moment later."""
        return self._command(run, "pause")

    def resume(self, run: RunRef, code: str = "submitted") -> Record:
        """Queue a paused or failed run. `code="current"` uses your code and data as they are now."""
        return self._command(run, "resume", **json_body("code", {"code": code}))

    def checkpoint(self, run: RunRef) -> Record:
        """Ask a running run to save now, and to keep those weights."""
        return self._command(run, "checkpoint")

    def evaluate(self, run: RunRef) -> Record:
        """Ask a running run to add a point to its `eval_return` now."""
        return self._command(run, "evaluate")

    def extend(self, run: RunRef, steps: int, code: str = "submitted") -> Record:
        """Train a finished run for `steps` more steps. `code` is as for `resume`."""
        return self._post_idempotent(f"{path_of(run)}/extend", {"steps": steps, "code": code})

    def change(self, run: RunRef, params: Mapping[str, Any] | None = None, /, **more: Any) -> Record:
        """Give new parameters, such as `learning_rate`, to a run that is queued, running or paused."""
        return self._send("PATCH", path_of(run), "params", {"params": {**(params or {}), **more}})

    def prune(self, days: float = 7, dry_run: bool = False, project: str | None = None) -> list[Record]:
        """Remove the full checkpoints of runs that finished, or were cancelled, at least `days` ago."""
        body = {"days": days, "dry_run": dry_run}
        chosen = without_nones({"project": project})
        return list(self._send("POST", "/storage/prune", "days", body, params=chosen)["pruned"])

    def delete(self, run: RunRef) -> None:
        self._request("DELETE", path_of(run))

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

    def move(self, runs: RunRef | Iterable[RunRef], project: str | None, whole: bool = False) -> Record:
        """Move runs to a project, or with None out of theirs. Returns what `bulk` does.

        The runs of a sweep or a study stay together. With `whole`, one of them takes the others along.
        """
        listed: Iterable[RunRef] = [id_of(runs)] if isinstance(runs, str | Mapping) else runs
        return self._bulk(listed, {"action": "move", "project": project, "whole": whole}, PAGE_SIZE)

    def sync(self, folder: str | os.PathLike[str], again: bool = False) -> list[Record]:
        """Send this server what `start_run(url=...)` left in a run's folder, or in a folder of them."""
        from rlboard.remote.syncing import sync_folder

        return sync_folder(Path(folder), self.url, self._token, again)
