"""How long things take to start."""

import statistics
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Iterator

import trio

from benchmarks.engine import child_options, start_engine
from benchmarks.tables import ms, table

_REPEATS = 7
_COMMANDS = {
    "Python alone": ["-c", "pass"],
    "`import brisvox`": ["-c", "import brisvox"],
    "`from brisvox import Agent, open_call`": ["-c", "from brisvox import Agent, open_call"],
    "`brisvox --help`": ["-m", "brisvox", "--help"],
}


def starting(options: Namespace) -> None:
    method = f"From starting the process, by the wall clock: median of {_REPEATS}."
    table("Starting", method, ("Command", "ms", "Memory MB"), _rows())


def _rows() -> Iterator[list]:
    for name, arguments in _COMMANDS.items():
        yield [name, ms(statistics.median(_run(arguments) for _ in range(_REPEATS))), "-"]
    for provider in "openai", "gemini":
        seconds, memory = zip(*(trio.run(_listen, provider) for _ in range(_REPEATS)), strict=True)
        yield [
            f"`brisvox serve --provider {provider}`, to listening",
            ms(statistics.median(seconds)),
            round(memory[-1]),
        ]


def _run(arguments: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True, timeout=30, **child_options())
    return time.perf_counter() - start


async def _listen(provider: str) -> tuple[float, float]:
    """No call is made, so the provider is never dialled."""
    start = time.perf_counter()
    async with start_engine(["-m", "brisvox", "serve", "--provider", provider, "--port", "0"], {}) as engine:
        return time.perf_counter() - start, engine.megabytes()
