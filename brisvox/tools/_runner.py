"""Running one call's tools, and answering each of the model's calls exactly once.

A *round* is the calls that the model is waiting on. They run side by side and are answered together, when each has
finished or is overdue, or when the caller interrupts. A side effect may outlive its round.

The listener may call back into the runner, so state is always made whole before the listener is told.
"""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Protocol

import attrs
import trio

from brisvox._types.caller import CallerInfo
from brisvox._types.controls import CallControls
from brisvox._types.tools import Tool, ToolAnswer, ToolCall, ToolLimits, ToolRecord
from brisvox.tools._admission import Arrivals, Then, Turn
from brisvox.tools._context import ToolContext
from brisvox.tools._job import Job
from brisvox.tools._ledger import Ledger
from brisvox.tools._results import NOT_RUN


class ToolListener(Protocol):
    """The engine. It may be called from inside the runner's synchronous methods."""

    def tool_started(self, call: ToolCall) -> None: ...

    def tool_finished(self, record: ToolRecord, exception: Exception | None) -> None:
        """Once for each admitted call, when it really ends. ``record.at`` is Trio's time at its start."""

    def tools_answered(self, answers: tuple[ToolAnswer, ...], then: Then) -> None:
        """Once for each round, with its calls that were not withdrawn, in the order issued.

        ``then`` is "nothing" if the round was interrupted, refused or wholly withdrawn, or if the turn's one reply
        without tools is spent. With "reply_without_tools", a note that says so is waiting in ``take_notes``.
        """

    def late_result(self) -> None:
        """A side effect's result is waiting in ``take_notes``."""

    def count(self, counter: str, amount: int = 1) -> None: ...


@attrs.define
class _Round:
    jobs: list[Job] = attrs.Factory(list)
    current: dict[str, Job] = attrs.Factory(dict)
    """By id, the jobs that came from the current session, which may use an earlier one's ids again."""
    interrupted: bool = False

    @property
    def due(self) -> float:
        return max((job.due for job in self.jobs), default=-math.inf)


class ToolRunner:
    """Only ``run`` waits. The other methods are safe in a socket's handler."""

    def __init__(
        self,
        listener: ToolListener,
        *,
        limits: ToolLimits,
        controls: CallControls,
        call_id: str,
        caller: CallerInfo,
        state: object,
    ) -> None:
        self._listener = listener
        self._call_id = call_id
        threads = trio.CapacityLimiter(int(limits.calls_per_response))
        self._context: Callable[..., ToolContext] = partial(
            ToolContext, call_id=call_id, caller=caller, state=state, controls=controls, threads=threads
        )
        self._arrivals = Arrivals()
        self._ledger = Ledger(limits.orphan_window)
        self._turn = Turn(limits)
        self._sequence = itertools.count(1)
        self._round: _Round | None = None
        self._unfinished: list[Job] = []
        self._unspawned: list[Job] = []
        self._alarm = trio.CancelScope()
        self._closed = False

    @property
    def busy(self) -> bool:
        """A round awaits its answers."""
        return self._round is not None

    @property
    def working(self) -> bool:
        """Some tool is still running, answered or not."""
        return bool(self._unfinished)

    async def run(self) -> None:
        """Own the tools' tasks. Returns after ``close``, once every tool has ended. Cancelling it closes it."""
        async with trio.open_nursery() as nursery:
            try:
                while not self._closed:
                    # Spawned here, and not in start(), so that tools inherit the call's context variables.
                    while self._unspawned:
                        nursery.start_soon(self._execute, self._unspawned.pop(0))
                    with trio.CancelScope(deadline=self._round.due if self._round else math.inf) as self._alarm:
                        await trio.sleep_forever()
                    self._review()
            finally:
                self.close()

    def admit(self, call: ToolCall) -> bool:
        """False for an id that this session has used. An admitted call goes on to ``start`` or ``refuse``."""
        admitted = self._arrivals.admit(call)
        if not admitted:
            self._listener.count("tool_ids_ignored")
        return admitted

    def start(self, calls: Sequence[ToolCall], tools: Mapping[str, Tool]) -> None:
        """Run a completed response's admitted calls. If a round is open, they join it."""
        if self._closed:
            self.refuse(calls)
            return
        jobs = self._jobs(self._arrivals.claim(calls))
        self._turn.screen(jobs, tools, self._ledger)
        self._round = self._round or _Round()
        self._round.jobs += jobs
        self._round.current |= {job.call.call_id: job for job in jobs}
        runnable = [job for job in jobs if job.work]
        self._unfinished += runnable
        self._unspawned += runnable
        self._alarm.cancel()
        refused = [job for job in jobs if not job.work]
        if self._round.interrupted:
            self._stop(runnable)
        for job in refused:
            self._report(job)
        self._review()

    def refuse(self, calls: Sequence[ToolCall]) -> None:
        """Answer the calls of a cancelled, failed or superseded response as interrupted. An open round goes on."""
        jobs = self._turn_away(self._arrivals.claim(calls))
        self._listener.tools_answered(tuple(map(self._answer, jobs)), "nothing")

    def new_turn(self) -> None:
        """The caller began a turn. An open round is answered at once, and only its started side effects go on."""
        self._turn = Turn(self._turn.limits, self._turn.number + 1)
        self._ledger.new_turn(trio.current_time())
        self._interrupt()

    def withdraw(self, call_ids: Sequence[str]) -> None:
        """The provider wants no answer to these calls. A side effect's result becomes a note instead."""
        ids, now = set(call_ids), trio.current_time()
        late = self._ledger.withdraw(ids, now)
        jobs = []
        if self._round:
            jobs = [self._round.current.pop(call_id) for call_id in list(self._round.current) if call_id in ids]
            self._round.jobs = [job for job in self._round.jobs if job not in jobs]
        for effect in [job.effect for job in jobs if job.effect]:
            effect.missed(now)
            late.append(effect)
        waiting = self._arrivals.abandon(ids)
        self._stop(jobs)
        self._turn_away(waiting)
        for effect in late:
            if effect.is_late:
                self._announce_late_result()
        self._review()

    def new_session(self) -> None:
        """The provider session was replaced. An open round goes on."""
        self._arrivals.new_session()
        self._ledger.new_session(trio.current_time())
        if self._round:
            self._round.current.clear()

    def confirm(self) -> None:
        """The caller heard a whole reply, which settles the side effects whose results the model had."""
        self._ledger.confirm()

    def take_notes(self) -> list[str]:
        """Each note once. Not while ``busy``: a note must not come between a call and its answer."""
        return self._ledger.take_notes() + self._turn.take_notes()

    def close(self) -> None:
        """The call ended. As ``new_turn``, and side effects get ``limits.grace`` to finish."""
        if self._closed:
            return
        self._closed = True
        self._alarm.cancel()
        for job in self._unfinished:
            job.scope.deadline = min(job.scope.deadline, trio.current_time() + self._turn.limits.grace)
        self._interrupt()
        self._turn_away(self._arrivals.abandon())

    def _jobs(self, calls: Sequence[ToolCall]) -> list[Job]:
        prefix, now = f"{self._call_id}-{self._turn.number}", trio.current_time()
        return [Job(call, f"{prefix}-{next(self._sequence)}", now) for call in calls]

    def _turn_away(self, calls: Sequence[ToolCall]) -> list[Job]:
        jobs = self._jobs(calls)
        for job in jobs:
            job.refuse("interrupted", NOT_RUN)
            self._report(job)
        return jobs

    def _interrupt(self) -> None:
        if self._round:
            self._round.interrupted = True
        self._stop(self._unfinished)
        self._review()

    def _stop(self, jobs: Sequence[Job]) -> None:
        """Cancel the read-only ones, and see that those not yet started never do."""
        unstarted = [job for job in jobs if job.work and not job.started]
        for job in jobs:
            if not job.effect:
                job.scope.cancel()
        for job in unstarted:
            if job.effect:
                self._ledger.discard(job.effect)
            job.refuse("interrupted", NOT_RUN)
            self._unfinished.remove(job)
        for job in unstarted:
            self._report(job)

    async def _execute(self, job: Job) -> None:
        if (work := job.work) is None:
            return
        job.started = True
        self._listener.tool_started(job.call)
        job.result = await job.run(work, self._context(idempotency_key=job.key), self._turn.limits)
        self._unfinished.remove(job)
        if work.effect:
            work.effect.finish(job.result, trio.current_time())
            if work.effect.is_late:
                self._announce_late_result()
        self._report(job)
        self._review()

    def _announce_late_result(self) -> None:
        self._listener.count("tool_late_results")
        self._listener.late_result()

    def _report(self, job: Job) -> None:
        assert job.result
        job.log(job.result, self._call_id)
        record = job.record(job.result, trio.current_time(), int(self._turn.limits.argument_size))
        self._listener.tool_finished(record, job.exception)

    def _review(self) -> None:
        """Answer the open round if it is ready, or else set the alarm for when it will be."""
        if (ready := self._round) is None:
            return
        if not ready.interrupted and trio.current_time() < ready.due:
            self._alarm.deadline = ready.due
            return
        self._round, self._alarm.deadline = None, math.inf
        for job in ready.jobs:
            if job.effect and not job.result:
                job.effect.missed(trio.current_time())
            elif carried := job.effect or job.repeats:
                carried.answered(job.call.call_id if ready.current.get(job.call.call_id) is job else None)
        then = self._turn.after_round() if ready.jobs and not ready.interrupted else "nothing"
        self._listener.tools_answered(tuple(map(self._answer, ready.jobs)), then)

    def _answer(self, job: Job) -> ToolAnswer:
        result = job.answer(trio.current_time())
        if result.error:
            self._listener.count(f"tool_{result.error.removeprefix('tool_')}")
        return ToolAnswer(job.call, result.output, error=bool(result.error))
