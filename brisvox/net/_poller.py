"""One task that waits on every socket, so that a message costs no task switch and no re-arming."""

import selectors
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from selectors import EVENT_READ, EVENT_WRITE
from typing import NoReturn

import trio

from brisvox._tasks import open_plain_nursery
from brisvox.net._load import loop_load

OnReady = Callable[[int, float], None]
"""Takes the ``selectors`` events that are ready and Trio's time. It must do a bounded amount of work."""

# Trio can wait on an epoll or kqueue selector, which is itself a descriptor. The other kinds are not.
_SHAREABLE = hasattr(selectors.DefaultSelector, "fileno")
_SLICE = 64  # after reading this many ordinary sockets, the poller checks the urgent ones


async def watch(sock: socket.socket, events: int, on_ready: OnReady, *, urgent: bool = False) -> None:
    """Call ``on_ready`` once a round while ``sock`` is ready, until cancelled. Raises what it raises.

    A *round* reads each ready socket once. A long one is interrupted for the ``urgent`` ones.
    """
    if _SHAREABLE:
        await (_current.get() or _Poller()).watch(_Watcher(sock, on_ready), events, urgent)
    else:
        await _watch_alone(sock, events, on_ready)


class _Watcher:
    __slots__ = ("descriptor", "error", "failed", "on_ready")

    def __init__(self, sock: socket.socket, on_ready: OnReady) -> None:
        self.descriptor = sock.fileno()
        self.on_ready = on_ready
        self.failed = trio.Event()
        self.error: list[BaseException] = []  # popped to be raised, so that it makes no cycle with its traceback


class _Poller:
    """Lives from the first watcher's arrival to the last one's leaving. A system task, as it belongs to no call."""

    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._urgent = selectors.DefaultSelector()
        self._selector.register(self._urgent.fileno(), EVENT_READ, None)
        self._watchers = 0
        self._running = trio.CancelScope()
        self._stopped = trio.Event()
        _current.set(self)
        trio.lowlevel.spawn_system_task(self._run, name="brisvox socket poller")

    async def watch(self, watcher: _Watcher, events: int, urgent: bool) -> None:
        selector = self._urgent if urgent else self._selector
        self._watchers += 1
        try:
            selector.register(watcher.descriptor, events, watcher)
            await watcher.failed.wait()
        finally:
            with suppress(KeyError):  # one that failed is gone already
                selector.unregister(watcher.descriptor)
            await self._leave()
            if watcher.error:  # raised even in place of a cancellation, which Trio will deliver again
                raise watcher.error.pop()

    async def _leave(self) -> None:
        self._watchers -= 1
        if not self._watchers:
            _current.set(None)
            self._running.cancel()
            with trio.CancelScope(shield=True):
                await self._stopped.wait()

    async def _run(self) -> None:
        selector = self._selector
        load = loop_load()
        descriptor = selector.fileno()
        try:
            with self._running:
                while True:
                    await trio.lowlevel.wait_readable(descriptor)
                    load.sample()
                    self._round(selector)
        finally:
            trio.lowlevel.notify_closing(descriptor)
            selector.close()
            self._urgent.close()
            self._stopped.set()

    def _round(self, selector: selectors.BaseSelector) -> None:
        now = trio.current_time()
        for count, (key, events) in enumerate(selector.select(0), 1):
            watcher = key.data
            if watcher is None or (count % _SLICE == 0 and selector is self._selector):
                self._round(self._urgent)
                now = trio.current_time()
            if watcher is None:
                continue
            try:
                watcher.on_ready(events, now)
            except BaseException as error:  # noqa: BLE001 - raised in the watcher's own task
                selector.unregister(watcher.descriptor)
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
