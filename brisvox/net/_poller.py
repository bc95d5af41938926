"""One task that waits on every socket, so that a message costs no task switch and no re-arming."""

import selectors
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from math import inf
from time import monotonic
from typing import NoReturn

import trio

from brisvox._alarm import Alarm
from brisvox._tasks import open_plain_nursery
from brisvox.net._load import loop_load
from brisvox.net._selector import READ, WRITE, Ready, Selector

OnReady = Callable[[float], None]
"""Takes Trio's time. It must do a bounded amount of work, and may find that the socket is not ready after all."""

# Trio can wait on an epoll or kqueue selector, which is itself a descriptor. The other kinds are not.
_SHAREABLE = hasattr(selectors.DefaultSelector, "fileno")
_SLICE = 32  # after reading this many ordinary sockets, the poller checks the urgent ones and the time
_TURN = 0.002  # how long it reads before Trio's tasks get to run
_SHARE = 1.5  # or this many times as long as they last took, so that a slow task cannot starve the audio
# A pass through Trio's loop costs as much as a few frames. So when rounds follow each other within the first of these,
# and no task has anything to do, the poller waits by itself. Trio's own sockets then wait for up to the second.
_DENSE, _STAY = 0.002, 0.005
PAUSE = 0.15
_PAUSE_SLACK = 0.05  # how long the end of a pause waits for a round, which saves waking a task


async def watch(sock: socket.socket, on_ready: OnReady, *, writable: bool = False, urgent: bool = False) -> None:
    """Call ``on_ready`` once a round while ``sock`` is readable, or ``writable`` if that is asked for, until cancelled.

    Raises what it raises. A *round* reads each ready socket once. A long one is interrupted for the ``urgent`` ones,
    and for other tasks.
    """
    if _SHAREABLE:
        await (_current.get() or _Poller()).watch(sock.fileno(), on_ready, READ | WRITE if writable else READ, urgent)
    else:
        await _watch_alone(sock, on_ready, writable)


def pause(sock: socket.socket) -> None:
    """Leave a watched socket alone for ``PAUSE`` seconds, or until ``resume``."""
    if poller := _current.get():
        poller.pause(sock.fileno())


def resume(sock: socket.socket) -> None:
    if poller := _current.get():
        poller.resume(sock.fileno())


class _Watcher:
    __slots__ = ("error", "events", "failed", "selector")

    def __init__(self, selector: Selector, events: int) -> None:
        self.selector = selector
        self.events = events
        self.failed = trio.Event()
        self.error: list[BaseException] = []  # popped to be raised, so that it makes no cycle with its traceback


class _Poller:
    """Lives from the first watcher's arrival to the last one's leaving. A system task, as it belongs to no call."""

    def __init__(self) -> None:
        self._selector = Selector()
        self._urgent = Selector()
        self._selector.register(self._urgent.descriptor, READ)
        self._callbacks: dict[int, OnReady] = {self._urgent.descriptor: lambda now: self._read_urgent()}
        self._watchers: dict[int, _Watcher] = {}
        self._paused: dict[int, float] = {}  # until when, earliest first
        self._resume_at = inf
        self._alarm = Alarm()
        self._load = loop_load()
        self._clock = trio.lowlevel.current_clock()
        self._running = trio.CancelScope()
        self._stopped = trio.Event()
        _current.set(self)
        trio.lowlevel.spawn_system_task(self._run, name="brisvox socket poller")

    async def watch(self, descriptor: int, on_ready: OnReady, events: int, urgent: bool) -> None:
        if descriptor in self._watchers:
            raise trio.BusyResourceError("another task is already watching this socket")
        watcher = self._watchers[descriptor] = _Watcher(self._urgent if urgent else self._selector, events)
        try:
            watcher.selector.register(descriptor, events)
            self._callbacks[descriptor] = on_ready
            await watcher.failed.wait()
        finally:
            self._unregister(descriptor)
            del self._watchers[descriptor]
            await self._leave()
            if watcher.error:  # raised even in place of a cancellation, which Trio will deliver again
                raise watcher.error.pop()

    def pause(self, descriptor: int) -> None:
        if descriptor in self._callbacks and descriptor not in self._paused:
            self._watchers[descriptor].selector.unregister(descriptor)
            self._paused[descriptor] = until = self._clock.current_time() + PAUSE
            if self._resume_at == inf:
                self._resume_at = until
                self._alarm.ring_by(until + _PAUSE_SLACK)

    def resume(self, descriptor: int) -> None:
        if self._paused.pop(descriptor, None) is not None:
            watcher = self._watchers[descriptor]
            watcher.selector.register(descriptor, watcher.events)

    def _resume_due(self, now: float) -> float:
        self._resume_at = inf
        while self._paused:
            descriptor, until = next(iter(self._paused.items()))
            if until > now:
                self._resume_at = until
                break
            self.resume(descriptor)
        return self._resume_at + _PAUSE_SLACK

    def _unregister(self, descriptor: int) -> None:
        if self._callbacks.pop(descriptor, None) and self._paused.pop(descriptor, None) is None:
            with suppress(OSError):  # closing a socket unregisters it
                self._watchers[descriptor].selector.unregister(descriptor)

    async def _leave(self) -> None:
        if not self._watchers:
            _current.set(None)
            self._running.cancel()
            with trio.CancelScope(shield=True):
                await self._stopped.wait()

    async def _run(self) -> None:
        descriptor = self._selector.descriptor
        try:
            with self._running:
                async with open_plain_nursery() as nursery:
                    nursery.start_soon(self._alarm.run, self._resume_due)
                    await self._read_for_ever()
        finally:
            trio.lowlevel.notify_closing(descriptor)
            self._selector.close()
            self._urgent.close()
            self._callbacks.clear()
            self._stopped.set()

    async def _read_for_ever(self) -> NoReturn:
        left_at = monotonic()
        while True:
            await trio.lowlevel.wait_readable(self._selector.descriptor)
            began = monotonic()
            self._load.sample(began)
            away = began - left_at
            await self._read_rounds(away, began + _STAY if away < _DENSE and self._load.busy else began)
            left_at = monotonic()

    async def _read_rounds(self, away: float, until: float) -> None:
        """Read one round, and more until ``until`` if nothing else needs the loop."""
        poll = self._selector.poll
        most = len(self._callbacks)
        ready = poll(0, most)
        while ready:
            if len(ready) > _SLICE:
                await self._read_in_turns(ready, away)
                return
            began = monotonic()
            self._read(ready)
            ended = monotonic()
            self._load.reading += ended - began
            if ended >= until:
                return
            loop = trio.lowlevel.current_statistics()
            if loop.tasks_runnable or loop.run_sync_soon_queue_size or loop.seconds_to_next_deadline <= 0:
                await trio.lowlevel.checkpoint()  # so that they have run before the poller waits by itself again
                return
            ready = poll(_DENSE, most)

    async def _read_in_turns(self, ready: Ready, away: float) -> None:
        """Setting a call up takes dozens of passes through Trio's loop, so each cannot wait for a whole round."""
        self._load.long_round_began()
        try:
            turn_ends = monotonic() + max(_TURN, _SHARE * away)
            for start in range(0, len(ready), _SLICE):
                if (began := monotonic()) >= turn_ends:
                    left_at = began
                    await trio.lowlevel.checkpoint()
                    began = monotonic()
                    turn_ends = began + max(_TURN, _SHARE * (began - left_at))
                self._read_urgent()
                self._read(ready[start : start + _SLICE])
                self._load.reading += monotonic() - began
        finally:
            self._load.long_round_ended()

    def _read_urgent(self) -> None:
        began = monotonic()
        self._read(self._urgent.poll(0, len(self._callbacks)))
        self._load.reading_urgent += monotonic() - began

    def _read(self, ready: Ready) -> None:
        now = self._clock.current_time()
        if now >= self._resume_at:
            self._resume_due(now)
        callbacks = self._callbacks
        for descriptor, _ in ready:
            if descriptor in callbacks:
                try:
                    callbacks[descriptor](now)
                except BaseException as error:  # noqa: BLE001 - raised in the watcher's own task
                    self._unregister(descriptor)
                    self._watchers[descriptor].error.append(error)
                    self._watchers[descriptor].failed.set()


_current = trio.lowlevel.RunVar[_Poller | None]("poller", default=None)


async def _watch_alone(sock: socket.socket, on_ready: OnReady, writable: bool) -> NoReturn:
    async def follow(wait: Callable[[socket.socket], Awaitable[None]]) -> NoReturn:
        load = loop_load()
        while True:
            await wait(sock)
            load.sample(monotonic())
            on_ready(trio.current_time())

    async with open_plain_nursery() as nursery:
        if writable:
            nursery.start_soon(follow, trio.lowlevel.wait_writable)
        await follow(trio.lowlevel.wait_readable)
