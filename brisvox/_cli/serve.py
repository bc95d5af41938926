"""``brisvox serve``: the server, with the signal handling, logging and tuning that belong to a whole process."""

import argparse
import logging
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import attrs
import trio

from brisvox._cli.banner import announce
from brisvox._cli.gc_tuning import tune_gc
from brisvox._cli.handler import AgentHandler
from brisvox._cli.loading import load_agent
from brisvox._cli.logs import configure_logging
from brisvox._cli.settings import Settings, load_settings
from brisvox._cli.worker import Parent
from brisvox._tasks import open_plain_nursery
from brisvox.server._browser import new_token
from brisvox.server._core import Server
from brisvox.server._options import Credentials
from brisvox.server._ports import open_listeners
from brisvox.server._spent import open_shared_memory

logger = logging.getLogger(__name__)

_SIGNALS = signal.SIGINT, signal.SIGTERM


def run(args: argparse.Namespace) -> int:
    settings = load_settings(args, os.environ)
    credentials = Credentials()
    _raise_file_limit()
    parent = Parent.inherited()
    if parent is None and settings.process.workers > 1:
        configure_logging(settings.process)
        return trio.run(_supervise, args.argv, settings, credentials)
    handler = AgentHandler(load_agent(args.agent), settings)
    configure_logging(settings.process)
    trio.run(partial(_serve_as_worker, parent) if parent else _serve_alone, handler, settings, credentials)
    return 0


async def _serve_alone(handler: AgentHandler, settings: Settings, credentials: Credentials) -> None:
    await handler.prepare()
    token = credentials.browser_token or new_token()
    with open_listeners(settings.server) as listeners:
        server = Server(handler, settings.server, attrs.evolve(credentials, browser_token=token), listeners)
        async with open_plain_nursery() as nursery:
            await nursery.start(_obey_signals, partial(nursery.start_soon, server.drain), nursery.cancel_scope.cancel)
            nursery.start_soon(tune_gc, server)
            announce(settings.server, credentials, listeners, token)
            await server.run()
            nursery.cancel_scope.cancel()


async def _serve_as_worker(parent: Parent, handler: AgentHandler, settings: Settings, credentials: Credentials) -> None:
    async with open_plain_nursery() as nursery:
        nursery.start_soon(parent.wait_for_stop, nursery.cancel_scope.cancel)
        await handler.prepare()
        server = Server(handler, settings.server, credentials, parent.listeners, shared=True, spent=parent.spent)
        drain = partial(nursery.start_soon, server.drain)
        # A service manager signals every process, and the parent then signals its workers again. So a worker drains
        # on every signal, and stops at once only when its parent says so.
        await nursery.start(_on_each_signal, drain)
        nursery.start_soon(tune_gc, server)
        nursery.start_soon(parent.report_regularly, server.samples)
        await server.run()
        await parent.report(server.samples())
        nursery.cancel_scope.cancel()


async def _supervise(argv: list[str], settings: Settings, credentials: Credentials) -> int:
    from brisvox._cli.supervisor import Supervisor

    token = credentials.browser_token or new_token()
    with open_listeners(settings.server) as listeners, open_shared_memory() as spent:
        supervisor = Supervisor(argv, listeners, token, settings, spent.fileno())
        async with open_plain_nursery() as nursery:
            await nursery.start(_obey_signals, supervisor.drain, supervisor.stop)
            ready = partial(announce, settings.server, credentials, listeners, token)
            status = await supervisor.run(settings.process.workers, ready)
            nursery.cancel_scope.cancel()
    return status


async def _obey_signals(
    drain: Callable[[], None], stop: Callable[[], None], task_status: trio.TaskStatus[None]
) -> None:
    """Drain on the first SIGINT or SIGTERM, and stop on the second."""
    with trio.open_signal_receiver(*_SIGNALS) as signals:
        task_status.started()
        await anext(signals)
        logger.info("draining: running calls may finish; a second signal ends them")
        drain()
        await anext(signals)
        logger.info("stopping")
        stop()


async def _on_each_signal(act: Callable[[], None], task_status: trio.TaskStatus[None]) -> None:
    with trio.open_signal_receiver(*_SIGNALS) as signals:
        task_status.started()
        async for _ in signals:
            act()


def _raise_file_limit() -> None:
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):  # macOS refuses its own hard limit, which is infinite
            wanted = max(soft, 10240) if hard == resource.RLIM_INFINITY else hard
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
