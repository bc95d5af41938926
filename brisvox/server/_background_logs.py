"""Moving a process's output off the event loop, where a pipe that nobody reads would freeze every call."""

import atexit
import contextvars
import copy
import io
import logging
import os
import select
import sys
import time
from contextlib import suppress
from functools import partial
from typing import Any, TextIO

from brisvox.server._outbox import Outbox

logger = logging.getLogger("brisvox.server")

EXIT_TIMEOUT = 2.0
_BYTES_PER_RECORD = 400

_outboxes: list[Outbox] = []
_queued_handlers: list["_QueuedHandler"] = []


def log_in_background() -> None:
    """Keep logging and ``print`` from ever blocking, for the rest of the process's life.

    Call it once logging is configured, and again if more handlers are added. Standard output, standard error and each
    of ``logging``'s handlers get a thread and a queue of 1 MiB. What does not fit, or cannot be written, is dropped and
    counted in the metric ``log_lines_dropped``. The process's exit gives up on a stalled writer after two seconds.

    A handler that does not write to a standard stream is replaced on its logger by a stand-in. Its filters still run
    where the line is logged, and its formatter runs in the thread, with that place's context variables. A
    ``sys.stdout`` or ``sys.stderr`` that the program has replaced is left as it is.
    """
    queue_standard_streams()
    for each in [logging.root, *logging.root.manager.loggerDict.values()]:
        if isinstance(each, logging.Logger):
            each.handlers = [_unblocked(handler) for handler in each.handlers]


def queue_standard_streams() -> None:
    """The part of ``log_in_background`` that may come before logging is configured."""
    for name in "stdout", "stderr":
        stream = getattr(sys, name)
        if stream is not None and stream is getattr(sys, f"__{name}__"):
            setattr(sys, name, _queued_text(stream))
    atexit.unregister(_flush_at_exit)
    atexit.register(_flush_at_exit)


def lines_dropped() -> int:
    """How many lines this process has dropped since ``log_in_background``."""
    return sum(outbox.dropped for outbox in _outboxes)


def _new_outbox() -> Outbox:
    outbox = Outbox(partial(logger.warning, "%d lines of output were dropped, because they could not be written"))
    _outboxes.append(outbox)
    return outbox


def _flush_at_exit() -> None:
    for stream in sys.stdout, sys.stderr:
        if _is_queued(stream):
            stream.flush()
    deadline = time.monotonic() + EXIT_TIMEOUT
    for outbox in reversed(_outboxes):  # handlers first, because one may write to a standard stream
        outbox.finish(deadline - time.monotonic(), patience=EXIT_TIMEOUT)
    for handler in _queued_handlers:
        handler.abandon_if_stuck()


class _QueuedBytes(io.BufferedIOBase):
    """Writes to the descriptor itself: Python aborts at exit if a stuck thread holds a standard stream's buffer."""

    def __init__(self, stream: TextIO) -> None:
        self.name = stream.name
        self._descriptor = stream.fileno()
        self._outbox = _new_outbox()

    def fileno(self) -> int:
        return self._descriptor

    def isatty(self) -> bool:
        return os.isatty(self._descriptor)

    def writable(self) -> bool:
        return True

    def write(self, buffer: Any) -> int:
        data = bytes(buffer)
        self._outbox.put(partial(self._write_all, data), len(data))
        return len(data)

    def _write_all(self, data: bytes) -> None:
        while data:
            try:
                data = data[os.write(self._descriptor, data) :]
            except BlockingIOError:  # another process that shares the pipe has made it non-blocking
                select.select([], [self._descriptor], [])


def _queued_text(stream: TextIO) -> TextIO:
    with suppress(OSError):
        stream.flush()
    return io.TextIOWrapper(_QueuedBytes(stream), stream.encoding, stream.errors, line_buffering=True)


def _is_queued(stream: object) -> bool:
    return isinstance(stream, io.TextIOWrapper) and isinstance(stream.buffer, _QueuedBytes) and not stream.closed


class _QueuedHandler(logging.Handler):
    """Stands in for a handler that may block, such as one that writes to a file or a socket."""

    def __init__(self, target: logging.Handler) -> None:
        super().__init__()
        self._target = target
        self._outbox = _new_outbox()
        _queued_handlers.append(self)

    def abandon_if_stuck(self) -> None:
        """Keep ``logging.shutdown`` from waiting for ever on a handler that is part way through a write."""
        if self._outbox.given_up:
            for method in "acquire", "flush", "close", "release":
                setattr(self._target, method, lambda: None)

    def emit(self, record: logging.LogRecord) -> None:
        record = copy.copy(record)
        if record.levelno < self._target.level or not (verdict := self._target.filter(record)):
            return
        if isinstance(verdict, logging.LogRecord):  # from Python 3.12, a filter may replace the record
            record = verdict
        if record.args:  # they may have changed by the time that the thread runs
            try:
                record.msg = record.getMessage()
            except Exception:  # noqa: BLE001 - as in every handler, a bad format is reported and not raised
                self.handleError(record)
                return
            record.args = ()
        size = _BYTES_PER_RECORD + (len(record.msg) if isinstance(record.msg, str) else 0)
        self._outbox.put(partial(contextvars.copy_context().run, self._emit_now, record), size)
        self.abandon_if_stuck()

    def _emit_now(self, record: logging.LogRecord) -> None:
        if type(self._target).handle is not logging.Handler.handle:  # it may have no ``emit``
            self._target.handle(record)
            return
        self._target.acquire()
        try:
            self._target.emit(record)
        finally:
            self._target.release()


def _unblocked(handler: logging.Handler) -> logging.Handler:
    if isinstance(handler, logging.StreamHandler):
        for original, current in (sys.__stdout__, sys.stdout), (sys.__stderr__, sys.stderr):
            if handler.stream is original and _is_queued(current):
                handler.setStream(current)
        if _is_queued(handler.stream):
            return handler
    return handler if isinstance(handler, _QueuedHandler | logging.NullHandler) else _QueuedHandler(handler)
