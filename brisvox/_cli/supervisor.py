"""The parent's side of ``--workers``: it holds the ports, keeps the workers alive and adds up their metrics."""

import logging
import os
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress

import attrs
import msgspec
import trio

from brisvox._cli.settings import Settings
from brisvox._cli.worker import REPORT_INTERVAL, SOCKETS_VARIABLE, SPENT_VARIABLE
from brisvox._tasks import open_plain_nursery
from brisvox.errors import BrisvoxError, ConfigError
from brisvox.server._background_logs import lines_dropped
from brisvox.server._metrics import Samples, total, without_gauges
from brisvox.server._ports import Listeners
from brisvox.server._shutdown import STOP_GOODBYE

logger = logging.getLogger(__name__)

_FIRST_BACKOFF = 0.25
_MAX_BACKOFF = 15.0
_HEALTHY_AFTER = 30.0
_CLOSING_TIME = 20.0  # for a worker to end its calls, on top of the time that its side effects may take


@attrs.define(eq=False)
class _Worker:
    """A worker process. ``channel`` carries its reports of metrics; the last came ``silent_for`` seconds ago."""

    process: trio.Process
    channel: trio.SocketStream
    samples: Samples = attrs.Factory(dict)
    silent_for: float = 0.0

    async def listen(self, on_report: Callable[[], None], time_to_exit: float) -> None:
        """Read reports until the last, after which the worker may be silent for ``time_to_exit`` more seconds."""
        unread = b""
        with suppress(trio.BrokenResourceError):
            async for data in self.channel:
                *reports, unread = (unread + data).split(b"\n")
                if reports:
                    self.samples = msgspec.json.decode(reports[-1])
                    self.silent_for = 0.0
                    on_report()
        self.silent_for = -time_to_exit


class Supervisor:
    """Workers are fresh runs of the same command that accept from the parent's listeners.

    With one accept queue, a worker's death loses no waiting connection, and an idle worker accepts before a busy one.
    """

    def __init__(self, argv: list[str], listeners: Listeners, token: str, settings: Settings, spent: int) -> None:
        if sys.platform == "win32":
            raise ConfigError("--workers needs Linux or macOS: run one server on each of several ports instead")
        self._argv = argv
        self._listeners = listeners
        self._token = token
        self._spent = spent
        self._drain_timeout = settings.server.drain_timeout
        self._hang_timeout = settings.process.hang_timeout
        tools = settings.call.tools
        self._stop_timeout = tools.grace + tools.side_effect_timeout + _CLOSING_TIME
        self._workers: set[_Worker] = set()
        self._samples_of_exited: Samples = {}
        self._ready = trio.Event()
        self._ending = trio.Event()
        self._kill_deadline = trio.CancelScope()

    def samples(self) -> Samples:
        own = {"log_lines_dropped": {"": lines_dropped()}}
        return total([own, self._samples_of_exited, *(worker.samples for worker in self._workers)])

    def drain(self) -> None:
        """Have each worker finish its calls and exit."""
        self._end_within(self._drain_timeout + self._stop_timeout)
        for worker in self._workers:
            worker.process.terminate()

    def stop(self) -> None:
        """Have each worker say goodbye to its callers now and exit."""
        self._end_within(STOP_GOODBYE + self._stop_timeout)
        for worker in self._workers:
            with suppress(OSError):
                worker.channel.socket.shutdown(socket.SHUT_WR)

    def _end_within(self, seconds: float) -> None:
        self._ending.set()
        self._kill_deadline.deadline = min(self._kill_deadline.deadline, trio.current_time() + seconds)

    async def run(self, count: int, on_ready: Callable[[], None]) -> int:
        """Keep ``count`` workers until they are drained or stopped. Returns the command's exit status."""
        async with open_plain_nursery() as services:
            if self._listeners.metrics:
                from brisvox.server._prometheus import serve_metrics

                services.start_soon(serve_metrics, self._listeners.metrics, self.samples)
            with self._kill_deadline:
                async with open_plain_nursery() as keepers:

                    async def start_the_rest() -> None:
                        await self._ready.wait()
                        on_ready()
                        for _ in range(count - 1):
                            keepers.start_soon(self._keep_worker_running)

                    # The first starts alone, so that a broken agent is reported once and a model is fetched once.
                    services.start_soon(start_the_rest)
                    await self._keep_worker_running()
            services.cancel_scope.cancel()
        if self._kill_deadline.cancelled_caught:
            raise BrisvoxError("workers were killed because they did not stop in time")
        return 0 if self._ending.is_set() else 1

    async def _keep_worker_running(self) -> None:
        backoff = _FIRST_BACKOFF
        while not self._ending.is_set():
            started = trio.current_time()
            try:
                cause = await self._run_worker()
            except OSError as error:
                logger.error("cannot start a worker: %s", error)
                cause = "no worker started"
            if self._ending.is_set() or not self._ready.is_set():
                return
            if trio.current_time() - started > _HEALTHY_AFTER:
                backoff = _FIRST_BACKOFF
            logger.error("%s; starting another in %g s", cause, backoff)
            with trio.move_on_after(backoff):
                await self._ending.wait()
            backoff = min(backoff * 2, _MAX_BACKOFF)

    async def _run_worker(self) -> str:
        """Run one worker to its end, and say how it ended."""
        ours, theirs = trio.socket.socketpair()
        with ours:
            with theirs:
                process = await self._spawn(theirs.fileno())
            logger.info("worker %d started", process.pid)
            worker = _Worker(process, trio.SocketStream(ours))
            self._workers.add(worker)
            if self._ending.is_set():
                process.terminate()
            try:
                async with open_plain_nursery() as nursery:
                    nursery.start_soon(worker.listen, self._ready.set, self._stop_timeout)
                    nursery.start_soon(self._kill_if_hung, worker)
                    await process.wait()
                    # Read its last report, but not for long: a child that it forked may hold the channel open.
                    nursery.cancel_scope.deadline = trio.current_time() + 1
            finally:
                process.kill()
                self._workers.remove(worker)
                self._samples_of_exited = total([self._samples_of_exited, without_gauges(worker.samples)])
        explained = process.returncode == 1  # a worker prints its error before it exits with this status
        if not (explained or self._ready.is_set() or self._ending.is_set()):
            logger.error("the first worker ended with status %s before it was ready", process.returncode)
        return f"worker {process.pid} ended with status {process.returncode}"

    async def _kill_if_hung(self, worker: _Worker) -> None:
        # Counted in sleeps and not by the clock, so that the parent's own suspension is not held against a worker.
        while worker.silent_for <= self._hang_timeout:
            await trio.sleep(REPORT_INTERVAL)
            if worker.samples:  # before its first report, it may be downloading a model
                worker.silent_for += REPORT_INTERVAL
        problem = "worker %d has been stuck for %g s (hang_timeout) and is killed: look for a blocking call in a tool"
        logger.error(problem, worker.process.pid, self._hang_timeout)
        worker.process.kill()

    async def _spawn(self, channel: int) -> trio.Process:
        shared = self._listeners.http, self._listeners.audiosocket
        descriptors = [channel, *(listener.fileno() for listener in shared if listener)]
        return await trio.lowlevel.open_process(
            [sys.executable, "-P", "-m", "brisvox", *self._argv],
            stdin=subprocess.DEVNULL,
            env={
                **os.environ,
                SOCKETS_VARIABLE: " ".join(map(str, descriptors)),
                SPENT_VARIABLE: str(self._spent),
                "BRISVOX_BROWSER_TOKEN": self._token,
            },
            pass_fds=[*descriptors, self._spent],
            start_new_session=True,  # Ctrl-C goes to the parent alone
        )
