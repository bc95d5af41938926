"""A round: the tool calls that the model is waiting on, which are answered together."""

from collections.abc import Collection, Sequence
from math import inf

from brisvox.tools._job import Job


class Round:
    def __init__(self) -> None:
        self.jobs: list[Job] = []
        # By call id, the jobs that came from the current session. A new session may use an earlier one's ids again.
        self._current: dict[str, Job] = {}

    @property
    def due(self) -> float:
        """When every job will have finished or be overdue."""
        return max((job.due for job in self.jobs), default=-inf)

    def add(self, jobs: Sequence[Job]) -> None:
        self.jobs += jobs
        self._current |= {job.call.call_id: job for job in jobs}

    def remove(self, call_ids: Collection[str]) -> list[Job]:
        """Take out the current session's jobs that have these ids."""
        removed = [self._current.pop(call_id) for call_id in list(self._current) if call_id in call_ids]
        self.jobs = [job for job in self.jobs if job not in removed]
        return removed

    def session_lost(self) -> None:
        self._current.clear()

    def close(self, now: float) -> None:
        """The answers go out now. Each side effect learns whether they carry its result."""
        for job in self.jobs:
            if (effect := job.effect) and not job.result:
                effect.missed(now)
            elif carried := job.effect or job.repeats:
                call_id = job.call.call_id
                carried.answered(call_id if self._current.get(call_id) is job else None)
