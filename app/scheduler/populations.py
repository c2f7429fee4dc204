"""Selecting among a population's members once all have ended a segment, and letting them go on.

A member that waits holds no slot. The steps are ordered so that a supervisor may die between any two: donors'
checkpoints are put in place, the round is recorded, each member is told, and only then are their jobs queued.
"""

import logging
from contextlib import suppress

import msgspec
from sqlalchemy import Connection, Engine
from sqlalchemy.exc import DatabaseError

from rlboard.app.db import jobs
from rlboard.app.db.changes import lock_and_recover
from rlboard.app.db.jobs import Job
from rlboard.errors import summarise
from rlboard.rundir.atomic import link_or_copy
from rlboard.rundir.checkpoints import state_path
from rlboard.rundir.disk import is_out_of_space
from rlboard.rundir.layout import DataFolder
from rlboard.rundir.population import (
    Exploit,
    MemberPlan,
    donor_path,
    drop_donors,
    read_segment,
    write_member_plan,
)
from rlboard.rundir.status import ACTIVE_STATES, now, record_waiting, status_or_none
from rlboard.rundir.sweeps import Round, SweepRecord, read_sweep, write_sweep
from rlboard.spec.sweep import SweepSpec

log = logging.getLogger("rlboard")


class _Population:
    def __init__(self, data: DataFolder, sweep_id: str) -> None:
        self._data, self.record = data, read_sweep(data, sweep_id)
        self._spec = SweepSpec.parse(self.record.spec)
        self._interval = self._spec.interval or self.record.steps
        self._folders = [data.runs / run_id for run_id in self.record.runs]

    def ended_round(self, active: dict[str, Job]) -> Round | None:
        """None while any member has yet to get there. One that is paused is waited for."""
        step = (len(self.record.rounds) + 1) * self._interval
        scores: list[float | None] = [None] * len(self._folders)
        failed = []
        for member, folder in enumerate(self._folders):
            if job := active.get(folder.name):
                if job.state != jobs.HELD or (segment := read_segment(folder)).end < step:
                    return None
                scores[member] = segment.score
            elif status := status_or_none(folder):
                if status.state in ACTIVE_STATES:
                    return None
                failed += [member] * (status.state == "failed")
        return Round(step, scores, failed)

    def decide(self, ended: Round) -> Round:
        from rlboard.search.population import select

        horizon = -(-self.record.steps // self._interval)
        return select(self._spec, self.record.initial, self.record.rounds, ended, horizon)

    def enter(self, decided: Round) -> None:
        for copy in decided.copies:
            donor, target = self._folders[copy.donor], donor_path(self._folders[copy.member], copy.step)
            # The member says so if it finds none, and goes on with the new parameters alone.
            with suppress(FileNotFoundError):
                link_or_copy(state_path(donor, read_segment(donor).step), target)
        self.record.rounds.append(msgspec.structs.replace(decided, at=now()))
        write_sweep(self._data, self.record)
        copies = ", ".join(f"{each.member} copies {each.donor}" for each in decided.copies) or "nobody copies"
        log.info("%s at step %d: %s", self.record.id, decided.step, copies)

    def release(self, connection: Connection, active: dict[str, Job]) -> None:
        """Also a member that is catching up, since it was resumed after it had failed."""
        for member, folder in enumerate(self._folders):
            job = active.get(folder.name)
            if job and job.state == jobs.HELD:
                end = read_segment(folder).end
                if end <= len(self.record.rounds) * self._interval:
                    write_member_plan(folder, MemberPlan(end, _handovers(self.record, member, end)))
                    drop_donors(folder, but=end)
                    jobs.change(connection, job, state="queued")


def _handovers(record: SweepRecord, member: int, until: int) -> list[Exploit]:
    return [
        Exploit(copy.step, record.runs[copy.donor], copy.params, each.at)
        for each in record.rounds
        for copy in each.copies
        if copy.member == member and copy.step <= until
    ]


def _advance(data: DataFolder, database: Engine, sweep_id: str) -> None:
    population = _Population(data, sweep_id)
    with database.connect() as connection:
        active = jobs.of_sweep(connection, sweep_id)
    # The model is fitted with nothing locked, and its choice counts only if nothing has changed meanwhile.
    ended = population.ended_round(active) if active else None
    decided = ended and population.decide(ended)
    with database.begin() as connection:
        lock_and_recover(connection, data)
        active, population = jobs.lock_sweep(connection, sweep_id), _Population(data, sweep_id)
        if decided and population.ended_round(active) == ended:
            population.enter(decided)
        population.release(connection, active)


def _pause(data: DataFolder, database: Engine, sweep_id: str, cause: str) -> None:
    with database.begin() as connection:
        lock_and_recover(connection, data)
        for job in jobs.lock_sweep(connection, sweep_id).values():
            if job.state == jobs.HELD:
                with suppress(FileNotFoundError):
                    record_waiting(data.runs / job.run_id, "paused", cause)
                jobs.change(connection, job, state="paused")
                log.warning("%s paused: %s", job.run_id, cause)


def advance_populations(data: DataFolder, database: Engine) -> None:
    with database.connect() as connection:
        waiting = jobs.sweeps_with_held(connection)
    for sweep_id in waiting:
        try:
            _advance(data, database, sweep_id)
        except Exception as error:
            if isinstance(error, DatabaseError) or is_out_of_space(error):
                raise
            # One population must not stop the supervisor, and every other run with it.
            _pause(data, database, sweep_id, f"its population cannot go on ({summarise(error)})")
