"""Measure Brisvox against stand-ins on loopback, and print the figures as Markdown. Needs Linux."""

import argparse
import compileall
import os
import platform
import resource
import signal
import sys
from pathlib import Path

from benchmarks import (
    batching,
    capacity,
    cascade_overhead,
    evals,
    first_audio,
    growth,
    loaded,
    phones,
    show,
    starting,
    tool_kinds,
    voicemail,
)
from benchmarks.process import PINNED, ROOT, EngineError

# Each benchmark is a function of the options, whose name and docstring are those of its command. Beside it is the
# function that adds those options, if it has any.
_WIDE = {
    loaded.providers: loaded.add_options,
    loaded.transports: loaded.add_options,
    loaded.hosts: loaded.add_options,
    loaded.features: loaded.add_options,
    loaded.shocks: loaded.add_options,
    growth.hour: None,
    growth.tools: None,
    growth.history: None,
    tool_kinds.tool_kinds: None,
    show.show: None,
    evals.evals: None,
    starting.starting: None,
}
_APART = {
    capacity.capacity: capacity.add_options,
    phones.phones: phones.add_options,
    voicemail.voicemail: voicemail.add_options,
    batching.batching: None,
    cascade_overhead.cascade_overhead: cascade_overhead.add_options,
    first_audio.first_audio: first_audio.add_options,
}


def wide(options: argparse.Namespace) -> None:
    """The default: all from `providers` to `starting`."""
    for benchmark in _WIDE:
        benchmark(options)


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    commands = parser.add_subparsers(metavar="NAME", required=True)
    for benchmark, add_options in ({wide: loaded.add_options} | _WIDE | _APART).items():
        command = commands.add_parser(benchmark.__name__, help=benchmark.__doc__, description=benchmark.__doc__)
        command.set_defaults(run=benchmark)
        if add_options:
            add_options(command)
    named = arguments and (not arguments[0].startswith("-") or arguments[0] in ("-h", "--help"))
    return parser.parse_args(arguments if named else ["wide", *arguments])


def main() -> None:
    options = parse(sys.argv[1:])
    _prepare_process()
    # pip has compiled the other engine. With PYTHONDONTWRITEBYTECODE set, a checkout would be compiled at every start.
    compileall.compile_dir(getattr(options, "checkout", ROOT) / "brisvox", quiet=1)
    pinning = "the engine and the load each pinned to one" if PINNED else "nothing pinned"
    print(f"Python {platform.python_version()}; {_processor()}, {os.cpu_count()} cores, {pinning}.", flush=True)
    try:
        options.run(options)
    except EngineError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def _prepare_process() -> None:
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell has it ignored in a background job
    for number in signal.SIGTERM, signal.SIGHUP:  # unwind as for Ctrl-C, so that the engine is stopped too
        signal.signal(number, lambda *_: signal.raise_signal(signal.SIGINT))


def _processor() -> str:
    names = [line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name")]
    return names[0].partition(": ")[2] if names else platform.machine()


if __name__ == "__main__":
    main()
