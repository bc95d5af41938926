"""One task that waits on every socket, so that a message costs no task switch and no re-arming."""

import selectors
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from selectors import EVENT_READ, EVENT_WRITE
from typing import NoReturn

import trio

from brisvox.net.load import loop_load
from brisvox.tasks import open_plain_nursery

OnReady = Callable[[int, float], None]
"""Takes the ``selectors`` events that are ready and Trio's time. It must do a bounded amount of work."""

# Trio can wait on an epoll or kqueue selector, which is itself a descriptor. The other kinds are not.
_SHAREABLE = hasattr(selectors.DefaultSelector, "fileno")


async def watch(sock: socket.socket, events: int, on_ready: OnReady) -> None:
    """Call ``on_ready`` once a round while ``sock`` is ready, until cancelled. Raises what it raises."""
    if _SHAREABLE:
        await (_current.get() or _Poller()).watch(_Watcher(sock, on_ready), events)
    else:
        await _watch_alone(sock, events, on_ready)


class _Watcher:
    __slots__ = ("descriptor", "error", "failed", "on_ready")

    def __init__(self, sock: socket.socket, on_ready: OnReady) -> None:
        self.descriptor, self.on_ready = sock.fileno(), on_ready
        self.failed = trio.Event()
        self.error: list[BaseException] = []  # popped to be raised, so that it makes no cycle with its traceback


class _Poller:
    """Lives from the first watcher's arrival to the last one's leaving. A system task, as it belongs to no call."""

    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._watchers = 0
        self._running = trio.CancelScope()
        self._stopped = trio.Event()
        _current.set(self)
        trio.lowlevel.spawn_system_task(self._run, name="brisvox socket poller")

    async def watch(self, watcher: _Watcher, events: int) -> None:
        self._watchers += 1
        try:
            self._selector.register(watcher.descriptor, events, watcher)
            await watcher.failed.wait()
        finally:
            with suppress(KeyError):  # one that failed is gone already
                self._selector.unregister(watcher.descriptor)
            await self._leave()
            if watcher.error:  # it outranks a cancellation, which will come again
                raise watcher.error.pop()

    async def _leave(self) -> None:
        self._watchers -= 1
        if not self._watchers:
            _current.set(None)
            self._running.cancel()
            with trio.CancelScope(shield=True):
                await self._stopped.wait()

    async def _run(self) -> None:
        selector, load = self._selector, loop_load()
        descriptor = selector.fileno()
        try:
            with self._running:
                while True:
                    await trio.lowlevel.wait_readable(descriptor)
                    load.sample()
                    self._round(trio.current_time())
        finally:
            trio.lowlevel.notify_closing(descriptor)
            selector.close()
            self._stopped.set()

    def _round(self, now: float) -> None:
        for key, events in self._selector.select(0):
            watcher = key.data
            try:
                watcher.on_ready(events, now)
            except BaseException as error:  # noqa: BLE001 - raised in the watcher's own task
                self._selector.unregister(watcher.descriptor)
                watcher.error.append(error)
                watcher.failed.set()


_current = trio.lowlevel.RunVar[_Poller | None]("poller", default=None)


async def _watch_alone(sock: socket.socket, events: int, on_ready: OnReady) -> NoReturn:
    async def follow(wait: Callable[[socket.socket], Awaitable[None]], event: int) -> NoReturn:
        load = loop_load()
        while True:
            await wait(sock)
            load.sample()
            on_ready(event, trio.current_time())

    async with open_plain_nursery() as nursery:
        if events & EVENT_WRITE:
            nursery.start_soon(follow, trio.lowlevel.wait_writable, EVENT_WRITE)
        await follow(trio.lowlevel.wait_readable, EVENT_READ)
