"""Starting the engine in a process of its own."""

import os
import re
import subprocess
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import attrs
import psutil
import trio

_CORES = sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else []
PINNED = len(_CORES) > 1
_START_TIMEOUT = 30.0


def pin_this_process() -> None:
    if PINNED:
        os.sched_setaffinity(0, _CORES[:1])


def child_options(variables: Mapping[str, str] | None = None) -> dict:
    """For ``Popen``: another core than ours, dummy keys, and none of the user's settings or proxies."""
    inherited = {name: value for name, value in os.environ.items() if not re.match(r"(?i)brisvox_|.*_proxy$", name)}
    return {
        "env": {**inherited, "OPENAI_API_KEY": "dummy", "GEMINI_API_KEY": "dummy", **(variables or {})},
        "cwd": Path(__file__).parents[1],
        "preexec_fn": partial(os.sched_setaffinity, 0, _CORES[-1:]) if PINNED else None,
    }


@attrs.frozen
class Engine:
    process: psutil.Process
    banner: str

    def port(self, after: str = "listening on") -> int:
        """The port that the banner gives on the line with these words."""
        return int(re.search(rf"{after}.*(?:port |\d:)(\d+)", self.banner)[1])

    def cpu(self) -> float:
        """Seconds so far, in all its threads, the kernel's share included."""
        times = self.process.cpu_times()
        return times.user + times.system

    def megabytes(self) -> float:
        return self.process.memory_info().rss / 1e6


@asynccontextmanager
async def start_engine(arguments: Sequence[str], variables: Mapping[str, str]) -> AsyncIterator[Engine]:
    """Run ``python *arguments`` until it is listening, and kill it after the block."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **child_options(variables)}
    process = await trio.lowlevel.open_process([sys.executable, *arguments], **options)
    try:
        with trio.fail_after(_START_TIMEOUT):
            if not (banner := await process.stdout.receive_some()):
                raise RuntimeError(f"the engine did not start: {(await process.stderr.receive_some()).decode()}")
        async with trio.open_nursery() as nursery:
            nursery.start_soon(_pass_on_errors, process.stderr)
            yield Engine(psutil.Process(process.pid), banner.decode())
            nursery.cancel_scope.cancel()
    finally:
        process.kill()
        with trio.CancelScope(shield=True):
            await process.wait()
            await process.stdout.aclose()
            await process.stderr.aclose()


async def _pass_on_errors(log: trio.abc.ReceiveStream) -> None:
    async for text in log:
        if b"Traceback" in text:
            print(text.decode(errors="replace"), file=sys.stderr)
