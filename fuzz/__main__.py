"""Fuzz each target in a process of its own, print a line for each, and fail on any finding."""

import argparse
import re
import subprocess
import sys
from pathlib import Path

from fuzz.targets import NAMES

LIMITS = "-timeout=5", "-rss_limit_mb=512", "-max_len=8192"


def fuzz(name: str, seconds: int, folder: Path) -> bool:
    """Whether the target came through. Its corpus is kept, so the next run starts where this one ended."""
    corpus, log = folder / "corpus", folder / "log"
    corpus.mkdir(parents=True, exist_ok=True)
    flags = *LIMITS, f"-max_total_time={seconds}", f"-artifact_prefix={folder}/", "-print_final_stats=1"
    with log.open("wb") as output:
        command = [sys.executable, "-m", "fuzz.engine", name, str(corpus), *flags]
        status = subprocess.run(command, stdout=output, stderr=output).returncode
    text = log.read_text(errors="replace")
    if status:
        ending = [line for line in text.splitlines()[-40:] if not line.startswith(("#", "stat::"))]
        print(f"{name:12} FAILED: see {log}", *ending, sep="\n    ")
        for path in re.findall(r"Test unit written to (.+)", text):
            print(f"    to repeat it: python -m fuzz.replay {name} {path}")
        return False
    runs, edges = re.findall(r"executed_units: (\d+)", text)[-1], re.findall(r" cov: (\d+)", text)[-1]
    replay = subprocess.run([sys.executable, "-m", "fuzz.replay", name, str(corpus)], stdout=subprocess.PIPE, text=True)
    covered = replay.stdout.split()[-1] if replay.returncode == 0 else "FAILED to count the share"
    print(f"{name:12} {int(runs):9,} executions {int(edges):5} edges  {covered} of its modules' lines", flush=True)
    return replay.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"any of {', '.join(NAMES)} (default: all)")
    parser.add_argument("--seconds", type=int, default=60, help="for each target (default: 60)")
    parser.add_argument("--folder", type=Path, default=Path("build/fuzz"), help="for corpora, logs and findings")
    args = parser.parse_args()
    if unknown := sorted(set(args.targets) - set(NAMES)):
        parser.error(f"there is no target {unknown[0]}: choose from {', '.join(NAMES)}")
    if args.seconds < 1:  # libFuzzer would take 0 for no limit
        parser.error("--seconds must be at least 1")
    passed = [fuzz(name, args.seconds, args.folder / name) for name in args.targets or NAMES]
    return 0 if all(passed) else 1


sys.exit(main())
