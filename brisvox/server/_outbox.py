"""A bounded queue in front of a writer that may block."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable

MAX_BYTES = 2**20
_BYTES_PER_WRITE = 100  # what an entry costs besides its text


class Outbox:
    """Carries out writes in order, in a thread of its own. Any thread may add one, and until ``finish`` none waits.

    A write that finds the queue full, or that raises, is dropped and counted. Once writing has caught up again,
    ``on_recovery`` is told how many were.
    """

    def __init__(self, on_recovery: Callable[[int], None]) -> None:
        self.dropped = 0
        self.given_up = False
        """The process is exiting, and the writer has not kept up."""
        self._on_recovery = on_recovery
        self._announced = 0
        self._writes = deque[tuple[Callable[[], None], int]]()  # the first stays here until it is done
        self._size = 0
        self._changed = threading.Condition()
        self._process = os.getpid()
        self._patience = 0.0
        self._thread = threading.Thread(target=self._run, name="brisvox log writer", daemon=True)
        self._thread.start()

    def put(self, write: Callable[[], None], size: int) -> None:
        """Queue a write of about ``size`` bytes."""
        if os.getpid() != self._process:  # a tool has forked, and its child has neither the thread nor any calls
            write()
            return
        if sys.is_finalizing():  # Python has stopped the thread, perhaps while it held the lock
            return
        size += _BYTES_PER_WRITE
        with self._changed:
            if self._size >= MAX_BYTES:
                self.dropped += 1
                return
            self._size += size
            self._writes.append((write, size))
            self._changed.notify_all()
        if self._patience and not self.given_up and threading.current_thread() is not self._thread:
            self.given_up = not self.flush(self._patience)

    def finish(self, within: float, *, patience: float) -> None:
        """Flush for the process's exit. Until one runs out, each later ``put`` waits up to ``patience`` seconds.

        Other exit functions may still log, and nothing will flush after them.
        """
        self.given_up = not self.flush(within)
        self._patience = patience

    def flush(self, within: float) -> bool:
        """Wait for the queue to empty, and return whether it did."""
        if os.getpid() != self._process:
            return True
        with self._changed:
            return self._changed.wait_for(lambda: not self._writes, within)

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._writes)
            self._write_first()

    def _write_first(self) -> None:
        write, size = self._writes[0]
        try:
            write()
        except Exception:  # noqa: BLE001 - the log is what failed, so there is nowhere to tell of it
            with self._changed:
                self.dropped += 1
        else:
            if len(self._writes) == 1 and (unannounced := self.dropped - self._announced):
                self._announced += unannounced
                self._on_recovery(unannounced)
        with self._changed:
            self._writes.popleft()
            self._size -= size
            self._changed.notify_all()
