"""Starting ``host.py`` and asking for its figures."""

import json
import re
import signal
import sys
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import trio

from tests.cli.running import run_process
from tests.server.clients import until

ROOT = str(Path(__file__).parents[2])


@asynccontextmanager
async def host(**services):
    async with AsyncExitStack() as stack:
        urls = [f"{name}={await stack.enter_async_context(service.listen())}" for name, service in services.items()]
        async with run_process([sys.executable, "-m", "tests.soak.host", *urls], PYTHONPATH=ROOT) as server:
            await server.said("listening on")
            yield server
            server.output = ""  # which would be printed over the figures


async def figures_at_rest(server):
    """Taken once the server has no call or connection."""
    with trio.fail_after(60):
        while True:
            await trio.sleep(0.3)
            seen = len(server.output)
            server.process.send_signal(signal.SIGUSR1)
            await until(lambda: re.search("figures .*\n", server.output[seen:]))  # noqa: B023
            figures = json.loads(re.search("figures (.*)", server.output[seen:])[1])
            if figures["calls_active"] == figures["handshakes_active"] == {"": 0}:
                return figures
