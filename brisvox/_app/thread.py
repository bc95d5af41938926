"""An app and its server in a Trio thread, started and stopped from asyncio."""

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractContextManager, asynccontextmanager, suppress
from typing import TYPE_CHECKING, Generic, TypeVar

import trio

from brisvox._app.running import RunningApp
from brisvox._tasks import open_plain_nursery
from brisvox._user_code.bridge import host_loop, run_in_trio
from brisvox.errors import ConfigError
from brisvox.server._base import BaseServer

if TYPE_CHECKING:
    from brisvox._app.app import App

Shared = TypeVar("Shared")
Kind = TypeVar("Kind", bound=BaseServer)
T = TypeVar("T")


class ServerThread(Generic[Shared, Kind]):
    """Its methods are for the asyncio loop on which it was made, where the app's asyncio code runs too.

    The app outlasts the server, until ``close``, because the host's routes may still be using what its lifespan gave.
    """

    running: RunningApp[Shared]
    server: Kind
    _token: trio.lowlevel.TrioToken
    _nursery: trio.Nursery

    def __init__(
        self, app: "App[Shared]", open_server: Callable[[RunningApp[Shared]], AbstractContextManager[Kind]]
    ) -> None:
        try:
            self.loop = asyncio.get_running_loop()
        except RuntimeError:
            raise ConfigError("this needs an asyncio event loop: on Trio, use brisvox.serve(app)") from None
        self._app = app
        self._open_server = open_server
        self._thread = threading.Thread(target=self._run, name="brisvox", daemon=True)
        self._scope = trio.CancelScope()
        self._leave = trio.Event()
        self._has_token = threading.Event()
        self._settled = asyncio.Event()  # it is serving, or has failed to start
        self._drained = asyncio.Event()
        self._finished = asyncio.Event()
        self._error: BaseException | None = None

    @asynccontextmanager
    async def started(self) -> AsyncIterator[None]:
        """Leaving drains, or stops after an exception. Each cancellation of that hurries it one step."""
        self._thread.start()
        self._has_token.wait()
        steps = [self._cancel]
        try:
            await self._settled.wait()
            if not self._finished.is_set():
                steps = [self.begin_stop, self._cancel]
                yield
                steps.insert(0, self.begin_drain)
        finally:
            await self._wind_down(steps)
        if self._error is not None:
            raise self._error

    async def run(self, work: Callable[[], Awaitable[T]]) -> T:
        return await run_in_trio(self._token, work)

    def begin_drain(self) -> None:
        self._start_soon(self.server.drain)

    def begin_stop(self) -> None:
        self._start_soon(self.server.stop)

    async def wait_drained(self) -> None:
        await self._drained.wait()

    async def close(self) -> None:
        """Once the server has stopped, leave the app's lifespan and end the thread."""
        self._in_trio(self._leave.set)
        await self._finished.wait()
        self._thread.join(1)  # all that it has left to do is return

    async def _wind_down(self, steps: list[Callable[[], None]]) -> None:
        steps[0]()
        try:
            await self.close()
        except asyncio.CancelledError:
            if steps[1:]:
                await self._wind_down(steps[1:])
            raise

    def _cancel(self) -> None:
        self._in_trio(self._scope.cancel)

    def _start_soon(self, work: Callable[[], Awaitable[None]]) -> None:
        def start() -> None:
            with suppress(RuntimeError):  # the nursery has closed, so the server has stopped already
                self._nursery.start_soon(work)

        self._in_trio(start)

    def _in_trio(self, function: Callable[[], None]) -> None:
        with suppress(trio.RunFinishedError):
            self._token.run_sync_soon(function)

    def _announce(self, *events: asyncio.Event) -> None:
        with suppress(RuntimeError):  # the loop has closed
            for event in events:
                self.loop.call_soon_threadsafe(event.set)

    def _run(self) -> None:
        try:
            trio.run(self._main)
        except BaseException as error:  # noqa: BLE001 - it is raised in the host's task
            self._error = error
        self._has_token.set()
        self._announce(self._finished, self._drained, self._settled)

    async def _main(self) -> None:
        self._token = trio.lowlevel.current_trio_token()
        self._has_token.set()
        host_loop.set(self.loop)
        with self._scope:
            async with self._app.running() as self.running:
                with self._open_server(self.running) as self.server:
                    async with open_plain_nursery() as self._nursery:
                        await self._nursery.start(self.server.run)
                        self._announce(self._settled)
                self._announce(self._drained)
                await self._leave.wait()
