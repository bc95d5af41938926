"""The call's report on disk, kept so that a crash loses no side effect."""

import logging
import os
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import attrs
import trio

from brisvox._call.disk import BRIEF_WAIT, END_WAIT, TOO_SLOW, DiskThreads, explain, file_to_replace
from brisvox._call.shared.reporter import Reporter
from brisvox._types.report import CallReport
from brisvox._types.tools import ToolRecord

_threads = DiskThreads()


class _AtomicFile:
    """A write takes the newest report that was offered, so one that hung for a while never puts an old one back."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(os.path.abspath(path))
        self._lock = threading.Lock()
        self._newest: CallReport | None = None

    def offer(self, report: CallReport) -> None:
        self._newest = report

    def write(self) -> None:
        """Blocks. If it fails, the file stays as it was."""
        with self._lock:
            report = None
            while (newest := self._newest) is not None and newest is not report:
                report = newest
                self._replace(report)

    def _replace(self, report: CallReport) -> None:
        from brisvox._types.stored import dump_report

        text = dump_report(report).encode()
        target = file_to_replace(self._path)
        descriptor, unfinished = tempfile.mkstemp(".part", ".", target.parent)  # readable by its owner alone
        try:
            with open(descriptor, "wb") as file:
                file.write(text)
            os.replace(unfinished, target)
        except OSError:
            with suppress(OSError):
                os.unlink(unfinished)
            raise


class ReportFile:
    """Implements the tool runner's ``Journal``. Changes that come during a write share the next one."""

    def __init__(self, path: str | os.PathLike[str], reporter: Reporter) -> None:
        self._file = _AtomicFile(path)
        self._reporter = reporter
        self._unreported: dict[tuple[str, str, float], ToolRecord] = {}  # side effects that the report lacks so far
        self._changed = trio.Event()
        self._next_write_over = trio.Event()

    async def starting(self, record: ToolRecord) -> None:
        self._keep(record)
        with trio.move_on_after(BRIEF_WAIT, shield=True):
            await self._next_write_over.wait()
            return
        self._reporter.problem(
            "report_delayed", f"{TOO_SLOW}, so {record.name} starts before it is in the saved report"
        )

    def ended(self, record: ToolRecord) -> None:
        self._keep(record)

    async def run(self, report_so_far: Callable[[], CallReport]) -> NoReturn:
        """Write now, and again after each change, until cancelled."""
        while True:
            over = self._next_write_over
            self._next_write_over = trio.Event()
            self._changed = trio.Event()
            await self._write(report_so_far())
            over.set()
            await self._changed.wait()

    async def finish(self, report: CallReport) -> None:
        """Write the whole report, even under cancellation. A write that has begun lands if the disk recovers."""
        with trio.move_on_after(END_WAIT, shield=True):
            await self._write(report)
            return
        self._failed(TOO_SLOW)

    def _keep(self, record: ToolRecord) -> None:
        record = attrs.evolve(record, at=self._reporter.since_start(record.at))
        self._unreported[_identity(record)] = record
        self._changed.set()

    async def _write(self, report: CallReport) -> None:
        for record in report.tools:
            self._unreported.pop(_identity(record), None)
        self._file.offer(attrs.evolve(report, tools=(*report.tools, *self._unreported.values())))
        try:
            await _threads.run(self._file.write)
        except Exception as error:  # noqa: BLE001  # whatever goes wrong here must cost only the file
            self._failed(explain(error) if isinstance(error, OSError) else f"unexpected {type(error).__name__}")

    def _failed(self, detail: str) -> None:
        self._reporter.problem("report_failed", detail, logging.ERROR)


def _identity(record: ToolRecord) -> tuple[str, str, float]:
    """The key alone will not do, because a retry has that of the first attempt."""
    return record.idempotency_key, record.call_id, record.at
