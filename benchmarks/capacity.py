"""Brisvox beside the OpenAI Agents SDK, from Twilio to OpenAI over TLS: calls held, their cost, stalls and overload."""

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from pathlib import Path
from statistics import mean, median

import attrs

from benchmarks import peer
from benchmarks.generator.bench import AS_AT_OPENAI, Setup, serve
from benchmarks.generator.figures import MAX_BARGE_IN, MAX_GAP, MAX_UPLINK, Result
from benchmarks.generator.script import Load, measure
from benchmarks.options import add_load_options, number
from benchmarks.process import ROOT, EngineError
from benchmarks.search import STEPS, highest
from benchmarks.tables import ms, spread, table

_OURS = "Brisvox"
_PEER = "OpenAI Agents SDK"
_PARTS = ("cost", "held", "stall", "overload")
_COST = Load(calls=100, seconds=14)
_COST_RUNS = 3  # of each engine, in turn, so that a change in the machine's speed falls on both
_STALL = Load(calls=150, seconds=60, call_length=6)
_TRIAL_SECONDS = 10
_HELD_OF_EXTRAPOLATED = 0.85  # roughly, of the calls that would fill the core at the cost of 100


def _pooled(delays: str) -> Callable[[list[Result]], str]:
    return lambda runs: spread([delay for run in runs for delay in getattr(run.turns, delays)])


_COSTS: dict[str, Callable[[list[Result]], str]] = {
    "Caller to provider, ms": _pooled("uplink"),
    "Provider to caller, ms": _pooled("downlink"),
    "Barge-in, from the provider's signal to the clear, ms": _pooled("barge_in"),
    "Error of the truncation point, ms": _pooled("truncation_errors"),
    "Memory (PSS), idle + for each call, MB": lambda runs: (
        f"{median(run.idle_mb for run in runs):.1f} + {median(run.mb_per_call for run in runs):.3f}"
    ),
    "From start to listening, s": lambda runs: f"{median(run.start_up for run in runs):.2f}",
    "Calls": lambda runs: ", ".join(dict.fromkeys(map(_verdict, runs))),
    "The generator's CPU and lag": lambda runs: " / ".join(str(run.usage) for run in runs),
}


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--only", nargs="+", choices=_PARTS, default=_PARTS, help="the parts to run")
    parser.add_argument(
        "--around",
        type=_guesses,
        default={},
        metavar="N[,M]",
        help="where the search starts for Brisvox, and for the peer; without the part 'held', N is the capacity",
    )
    parser.add_argument(
        "--most", type=number(int, STEPS[0], STEPS[-1]), default=STEPS[-1], help="calls to search up to"
    )
    parser.add_argument("--whole-core", action="store_true", help="for 'held' and 'overload', in place of half a core")
    parser.add_argument(
        "--ramp", type=number(float, 1, 600), default=30, help="seconds of gradual arrival (default: 30)"
    )
    parser.add_argument("--no-peer", action="store_true", help="measure only Brisvox")
    parser.add_argument("--checkout", type=_checkout, default=ROOT, help="measure the Brisvox in this folder")
    add_load_options(parser, calls="100 for 'cost' and 150 for 'stall'", seconds="14 and 60 for those, otherwise 10")


def _guesses(text: str) -> dict[str, int]:
    if text.count(",") > 1:
        raise ArgumentTypeError("give one number or two")
    return dict(zip((_OURS, _PEER), map(number(int, 1, STEPS[-1]), text.split(",")), strict=False))


def _checkout(text: str) -> Path:
    if not Path(text, "brisvox", "__main__.py").is_file():
        raise ArgumentTypeError(f"{text} is not a checkout of Brisvox")
    return Path(text).resolve()


def capacity(options: Namespace) -> None:
    """Calls held, their cost, stalls and overload, beside the OpenAI Agents SDK."""
    comparison = _Comparison(options)
    rows = []
    try:
        for part in _PARTS:
            if part in options.only:
                rows.extend(getattr(comparison, part)())
    finally:  # what has been measured is worth having even if the rest fails
        method = (
            "From Twilio to OpenAI over TLS, with recorded speech and calls coming and going. Calls are *clean* if "
            f"every turn completes with no gap over {MAX_GAP * 1000:g} ms and no stale audio, and the 99th percentile "
            f"is within {MAX_BARGE_IN * 1000:g} ms for a barge-in and {MAX_UPLINK * 1000:g} ms for the caller's "
            "audio. An engine *holds* a number of calls if they are clean and none is refused, in one of two tries. "
            f"The cost is from {_COST_RUNS} runs of each engine, in turn. Delays are median / 99th percentile."
        )
        columns = ("Figure", _OURS, _PEER, "Ratio")
        table("Beside another engine", method, columns, ([*row, "", ""][: len(columns)] for row in rows))


def _verdict(result: Result) -> str:
    return f"**not clean**: {'; '.join(result.faults)}" if result.faults else "clean"


class _Comparison:
    """Each part yields its rows."""

    def __init__(self, options: Namespace) -> None:
        self._options = options
        self._names = [_OURS] if options.no_peer else [_OURS, _PEER]
        self._core = "one core" if options.whole_core else "half a core"
        self._held = cache(self._search)
        self._outran: set[tuple[str, int]] = set()  # trials in which the generator was the one to fall behind

    def cost(self) -> Iterator[list]:
        cpu = [self._cpu(name) for name in self._names]
        ratio = [f"{theirs / cpu[0]:.2f}x" for theirs in cpu[1:] if cpu[0]]
        calls = self._sized(_COST).calls
        yield [f"At {calls} calls: CPU per call-second, ms", *(f"{1000 * each:.2f}" for each in cpu), *ratio]
        for title, figure in _COSTS.items():
            yield [title, *map(figure, self._cost_runs.values())]

    def held(self) -> Iterator[list]:
        counts = [self._held(name) for name in self._names]
        ratio = [f"**{counts[0] / theirs:.2f}x**" for theirs in counts[1:] if theirs]
        yield [f"Calls held on {self._core}", *map(self._describe_held, self._names), *ratio]

    def stall(self) -> Iterator[list]:
        load = self._sized(_STALL)
        result = self._measure(_OURS, load)
        title = f"Longest stall at {load.calls} calls that last {load.call_length:g} s, in {load.seconds:g} s"
        yield [title, f"{ms(max(result.stalls))} ms; {_verdict(result)}; generator {result.usage}"]

    def overload(self) -> Iterator[list]:
        given = None if "held" in self._options.only else self._options.around.get(_OURS)
        calls = 2 * (given or self._held(_OURS) or STEPS[0])
        for arrival, ramp in ("at once, silent at first", 0), ("gradually, talking", self._options.ramp):
            load = Load(calls, self._options.seconds or _TRIAL_SECONDS, may_refuse=True, ramp=ramp)
            try:
                result = self._measure(_OURS, load, half_core=not self._options.whole_core)
                counts = f"{result.admitted} admitted, {result.refused} refused, in {result.placed_in:.0f} s"
                outcome = f"{counts}; {_verdict(result)}; generator {result.usage}"
            except EngineError as error:
                outcome = f"**failed**: {error}"
            yield [f"{calls} calls offered on {self._core}, {arrival}", outcome]

    @cached_property
    def _cost_runs(self) -> dict[str, list[Result]]:
        runs: dict[str, list[Result]] = {name: [] for name in self._names}
        for name in self._names * _COST_RUNS:
            runs[name].append(self._measure(name, self._sized(_COST)))
        return runs

    def _cpu(self, name: str) -> float:
        return mean(run.cpu_per_call_second for run in self._cost_runs[name])

    def _search(self, name: str) -> int:
        guess = self._options.around.get(name)
        if guess is None:
            share = 1 if self._options.whole_core else 0.5
            guess = _HELD_OF_EXTRAPOLATED * share / max(self._cpu(name), 1e-6)
        return highest(lambda calls: self._holds(name, calls), guess, self._steps)

    @cached_property
    def _steps(self) -> list[int]:
        return [step for step in STEPS if step <= self._options.most]

    def _holds(self, name: str, calls: int) -> bool:
        """There are two tries, because one stall of a shared machine is enough to fail one."""
        load = Load(calls, self._options.seconds or _TRIAL_SECONDS)
        validity = []
        for _ in range(2):
            try:
                result = self._measure(name, load, half_core=not self._options.whole_core)
            except EngineError as error:
                print(f"{name}, {calls} calls: {error}", file=sys.stderr)
                continue
            if result.holds:
                return True
            validity.append(result.usage.valid)
            if result.usage.valid and result.turns.completed < 0.9 * result.turns.expected:
                break  # no single stall does that
        if validity and not any(validity):
            self._outran.add((name, calls))
        return False

    def _describe_held(self, name: str) -> str:
        held = self._held(name)
        above = next((step for step in self._steps if step > held), None)
        if above is None:
            return f"{held}, the most that was tried"
        if (name, above) in self._outran:
            return f"{held} or more: the generator fell behind at {above}"
        return str(held) if held else f"fewer than {above}"

    def _sized(self, load: Load) -> Load:
        return attrs.evolve(
            load, calls=self._options.calls or load.calls, seconds=self._options.seconds or load.seconds
        )

    def _measure(self, name: str, load: Load, half_core: bool = False) -> Result:
        options = self._options
        command = serve("openai", *AS_AT_OPENAI) if name == _OURS else peer.command()
        setup = Setup(command, checkout=options.checkout, half_core=half_core, verbose=options.verbose)
        result = measure(setup, load, options.speech)
        turns = result.turns
        print(
            f"{name}, {result.admitted} of {load.calls} calls: {_verdict(result)}; {result.visits_refused} of "
            f"{result.visits} short calls refused; CPU {result.usage.engine:.0%}; uplink {spread(turns.uplink)}, "
            f"barge-in {spread(turns.barge_in)}, longest stall {ms(max(result.stalls, default=0))} ms; "
            f"the service refused {result.service_errors or 'nothing'}; generator {result.usage}",
            file=sys.stderr,
        )
        return result
