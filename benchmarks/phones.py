"""SIP against Twilio: the same speech, played in a loop by SIPp or by Twilio's streams, into the same service.

SIPp does not say what it hears, so these calls are judged by the server's own metrics.
"""

import asyncio
import shutil
import subprocess
import sys
import time
from argparse import ArgumentParser, Namespace
from base64 import b64decode
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import attrs
import psutil

from benchmarks.generator.audio import Speech
from benchmarks.generator.bench import AS_AT_OPENAI, Bench, Setup, run_on_bench, serve
from benchmarks.generator.caller import Refused
from benchmarks.generator.link import HOST
from benchmarks.generator.records import FRAME, now
from benchmarks.generator.script import SPEECH
from benchmarks.generator.transports import Twilio
from benchmarks.metrics import read_metrics
from benchmarks.options import add_speech_option, number
from benchmarks.tables import table
from tests.sip.programs import free_port, sipp_scenario

_TURN_SECONDS = 9.0
_RAMP = 12.0  # any faster, and the server refuses part of the burst
_WARM_UP = 2.0
_MAX_LAG = "0.05"  # a bucket of the server's histogram
_MAX_LOAD_CPU = 0.9


def _one_turn(speech: Speech) -> list[bytes]:
    """Speech, and the line's noise during its answer."""
    return (speech.excerpt(SPEECH) + 2 * speech.noise)[: round(_TURN_SECONDS / FRAME)]


class _Player(Twilio):
    """Plays its loop whatever it hears, as SIPp does. It still echoes marks."""

    loop: list[bytes]

    def send_frame(self) -> None:
        self.frames_sent += 1
        self.send_audio(self.loop[self.frames_sent % len(self.loop)])


@attrs.frozen
class _Row:
    transport: str
    calls: int
    cpu: float
    late: float
    load_cpu: float
    answers: float
    """As a share of the turns of the calls that are running. Broken audio can split a turn, and draw two."""
    running: int

    @property
    def held(self) -> bool:
        return self.running == self.calls and self.late <= 0.01 and 0.9 <= self.answers <= 1.05

    @property
    def cells(self) -> list:
        verdict = "**invalid**: the load fell behind" if self.load_cpu > _MAX_LOAD_CPU else "yes" if self.held else "no"
        shares = (f"{each:.0%}" for each in (self.cpu, self.late, self.answers, self.load_cpu))
        return [self.transport, self.calls, self.running, f"{1000 * self.cpu / self.running:.2f}", *shares, verdict]


@asynccontextmanager
async def _twilio_calls(bench: Bench, calls: int) -> AsyncIterator[None]:
    loop = _one_turn(bench.speech)
    started = now()
    for index in range(calls):
        player = _Player(index, bench.speech)
        player.loop = loop
        with suppress(Refused):  # the metrics will show it
            await bench.connect(player)
        await asyncio.sleep(started + _RAMP * (index + 1) / calls - now())
    yield


@asynccontextmanager
async def _sip_calls(port: int, bench: Bench, calls: int) -> AsyncIterator[None]:
    with TemporaryDirectory() as folder:
        _write_scenario(Path(folder), bench.speech)
        own = free_port()
        addresses = "-i", HOST, "-mi", HOST, "-ci", HOST, "-p", own, "-cp", own + 1, "-mp", free_port()
        load = "-m", calls, "-l", calls, "-r", calls / _RAMP, "-sf", "call.xml", "-s", "agent", "-nostdin"
        command = ["sipp", f"{HOST}:{port}", *map(str, addresses + load)]
        process = await asyncio.create_subprocess_exec(
            *command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        try:
            await asyncio.sleep(_RAMP)
            yield
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()


def _write_scenario(folder: Path, speech: Speech) -> None:
    (folder / "speech.ulaw").write_bytes(b"".join(map(b64decode, _one_turn(speech))))
    (folder / "call.xml").write_text(sipp_scenario(600, repeats=-1))


def _load_cpu(bench: Bench) -> float:
    others = [child.cpu_times() for child in psutil.Process().children() if child.pid != bench.engine.process.pid]
    return time.process_time() + sum(each.user + each.system for each in others)


def _measure(transport: str, calls: int, options: Namespace) -> _Row:
    metrics_port = free_port()
    sip_port = metrics_port + 1
    flags = ["--metrics-port", str(metrics_port), *(["--sip-port", str(sip_port)] if transport == "SIP" else [])]
    place_calls = partial(_sip_calls, sip_port) if transport == "SIP" else _twilio_calls

    async def readings(bench: Bench) -> list[float]:
        metrics = await read_metrics(metrics_port)
        names = "answer_delay_seconds_count", "loop_lag_seconds_count", f"loop_lag_seconds_bucket {_MAX_LAG}"
        return [now(), bench.engine.cpu(), _load_cpu(bench), *map(metrics.get, names), metrics["calls_active"]]

    async def run(bench: Bench) -> tuple[list[float], list[float]]:
        async with place_calls(bench, calls):
            await asyncio.sleep(_WARM_UP)
            before = await readings(bench)
            await asyncio.sleep(_TURN_SECONDS)
            return before, await readings(bench)

    before, after = run_on_bench(Setup(serve("openai", *AS_AT_OPENAI, *flags)), options.speech, run)
    seconds, cpu, load, answers, samples, on_time, _ = (end - start for start, end in zip(before, after, strict=True))
    spoken = after[-1] * seconds / _TURN_SECONDS
    return _Row(
        transport, calls, cpu / seconds, 1 - on_time / samples, load / seconds, answers / spoken, int(after[-1])
    )


def add_options(parser: ArgumentParser) -> None:
    default = [100, 200, 300, 400]
    parser.add_argument(
        "calls", nargs="*", type=number(int, 1, 1000), default=default, help="(default: 100 200 300 400)"
    )
    add_speech_option(parser)


def phones(options: Namespace) -> None:
    """SIP against Twilio, with SIPp as the caller."""
    if shutil.which("sipp") is None:
        sys.exit("SIPp is missing: apt-get install --no-install-recommends sip-tester")
    rows = []

    def measure() -> Iterator[list]:
        for calls in options.calls:
            for transport in "Twilio", "SIP":
                rows.append(_measure(transport, calls, options))
                yield rows[-1].cells

    method = (
        f"`brisvox serve --no-auth` on one core, to OpenAI, for {_TURN_SECONDS:g} s a row, in which each caller "
        f"speaks once, for {SPEECH:g} s. Calls are *held* if all were admitted, 90 to 105% of the turns were answered, "
        f"and at most 1% of the event loop's samples were over {float(_MAX_LAG) * 1000:g} ms late."
    )
    columns = (
        "Transport",
        "Calls",
        "Admitted",
        "CPU ms per call-second",
        "Core",
        "Late",
        "Answered",
        "Load's core",
        "Held",
    )
    table("SIP against Twilio", method, columns, measure())
    for transport in "Twilio", "SIP":
        held = [row.calls for row in rows if row.transport == transport and row.held]
        print(f"\nOne core held **{max(held, default=0)}** {transport} calls, of the numbers that were tried.")
