"""``brisvox serve``: the server, with the signal handling, logging and tuning that belong to a whole process."""

import argparse
import os
import sys
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import attrs
import trio

from brisvox._app.app import App
from brisvox._app.lifespan import STOP_TIMEOUT
from brisvox._cli.banner import announce
from brisvox._cli.gc_tuning import collect_as_calls_end, tune_gc
from brisvox._cli.handler import apply_settings
from brisvox._cli.loading import load_app
from brisvox._cli.logs import configure_logging
from brisvox._cli.settings import LoadedSettings, load_settings
from brisvox._cli.signals import StartUp, drain_on_signals, obey_signals
from brisvox._cli.worker import Parent, Report
from brisvox._tasks import open_plain_nursery
from brisvox.server._background_logs import queue_standard_streams
from brisvox.server._browser import new_token
from brisvox.server._core import Server
from brisvox.server._options import Credentials
from brisvox.server._ports import open_listeners
from brisvox.server._spent import open_shared_memory

_CLOSING_TIME = 20.0  # for a worker to end its calls and exit, on top of the time that the app's own code may take


def run(args: argparse.Namespace) -> int:
    settings = load_settings(args, os.environ)
    credentials = Credentials()
    _raise_file_limit()
    parent = Parent.inherited(settings.sip)
    if parent is None and (settings.process.workers > 1 or args.reload):
        configure_logging(settings.process)
        return trio.run(_supervise, args, settings, credentials)
    queue_standard_streams()  # before the agent's file can take hold of them
    with StartUp():
        app = apply_settings(load_app(args.agent), settings)
    configure_logging(settings.process)
    serve = partial(_serve_as_worker, parent) if parent else _serve_alone
    trio.run(_abandonable, partial(serve, app, settings, credentials))
    return 0


async def _abandonable(serve: Callable[[trio.Nursery, StartUp], Awaitable[None]]) -> None:
    """The nursery outlasts the app, so that signals and the parent are still heeded while its lifespan ends."""
    async with open_plain_nursery() as nursery:
        with StartUp(nursery.cancel_scope) as start_up:
            await serve(nursery, start_up)
        nursery.cancel_scope.cancel()


async def _serve_alone(
    app: App[Any], settings: LoadedSettings, credentials: Credentials, nursery: trio.Nursery, start_up: StartUp
) -> None:
    token = credentials.browser_token or new_token()
    async with app.running() as running:
        with open_listeners(settings.server, settings.sip) as listeners:
            server = Server(running, settings.server, attrs.evolve(credentials, browser_token=token), listeners)
            drain = partial(nursery.start_soon, server.drain)
            stop = partial(nursery.start_soon, server.stop)
            start_up.finish()
            await nursery.start(obey_signals, drain, stop)
            tune_gc()
            nursery.start_soon(collect_as_calls_end, lambda: server.calls_ended)
            async with open_plain_nursery() as serving:
                await serving.start(server.run)
                announce(settings.server, credentials, listeners, token)


async def _serve_as_worker(
    parent: Parent,
    app: App[Any],
    settings: LoadedSettings,
    credentials: Credentials,
    nursery: trio.Nursery,
    start_up: StartUp,
) -> None:
    server: Server | None = None
    failed = False
    tools = app.options.tools
    closing_time = tools.grace + tools.side_effect_timeout + app.after_call_timeout + STOP_TIMEOUT + _CLOSING_TIME

    def report() -> Report:
        assert server is not None
        return Report(settings.server.drain_timeout, closing_time, server.samples(), failed)

    async def stop_with_parent() -> None:
        await parent.wait_for_stop()
        if server is None:
            start_up.abandon()
        else:
            await server.stop()

    async def note_failure() -> None:
        nonlocal failed
        await running.wait_failed()
        failed = True

    nursery.start_soon(stop_with_parent)
    async with app.running() as running:
        server = Server(running, settings.server, credentials, parent.listeners, shared=True, spent=parent.spent)
        start_up.finish()
        await nursery.start(drain_on_signals, partial(nursery.start_soon, server.drain))
        tune_gc()
        nursery.start_soon(collect_as_calls_end, lambda: server.calls_ended)
        nursery.start_soon(note_failure)
        async with open_plain_nursery() as serving:
            await serving.start(server.run)
            nursery.start_soon(parent.report_regularly, report)
        await parent.report_last(report())  # before the lifespan ends, which may block


async def _supervise(args: argparse.Namespace, settings: LoadedSettings, credentials: Credentials) -> int:
    from brisvox._cli.reload import Sources
    from brisvox._cli.supervisor import Supervisor

    sources = Sources(args.agent, args.config) if args.reload else None
    token = credentials.browser_token or new_token()
    with (
        open_listeners(settings.server, settings.sip) as listeners,
        open_shared_memory() as spent,
        ExitStack() as stack,
    ):
        seats = []
        if listeners.sip:
            from brisvox.server._sip_workers import open_seats

            seats = stack.enter_context(open_seats(listeners.sip, settings.process.workers))
        ready = partial(announce, settings.server, credentials, listeners, token)
        supervisor = Supervisor(args.argv, listeners, token, settings.process, spent.fileno(), seats, ready)
        async with open_plain_nursery() as nursery:
            await nursery.start(obey_signals, supervisor.drain, supervisor.stop)
            status = await supervisor.run(sources)
            nursery.cancel_scope.cancel()
    return status


def _raise_file_limit() -> None:
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):  # macOS refuses its own hard limit, which is infinite
            wanted = max(soft, 10240) if hard == resource.RLIM_INFINITY else hard
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
