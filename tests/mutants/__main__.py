"""Score the tests on a seeded sample of mutants of the engine and the tools. Each runs the tests of its line."""

import argparse
import os
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import coverage

from tests.mutants.mutations import mutants_of

ROOT = Path(__file__).parent.parent.parent
PACKAGES = "brisvox/_call", "brisvox/tools"
TESTS = "tests/call", "tests/tools", "tests/faults", "tests/listening/test_calls.py"
LOWEST_SCORE = 0.8


def run_tests(folder, arguments):
    """Returns whether they passed. "python -m" puts the copy ahead of the installed package."""
    command = [sys.executable, "-B", "-m", "pytest", "-x", "-q", "--tb=no", "-p", "no:cacheprovider", *arguments]
    environment = os.environ | {"BRISVOX_CALLS": "100", "OPENBLAS_NUM_THREADS": "1"}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=False).returncode == 0


def is_caught(folder, file, mutant, reached_by):
    # A file's own tests are listed first and the slow generated calls last, so that most mutants fail at once.
    tests = {context.rpartition("|")[0] for context in reached_by} - {""}
    order = sorted(tests, key=lambda test: ("generated" in test, file.parent.name not in test, test))
    (folder / "tests.txt").write_text("\n".join(order), "utf-8")
    original = file.read_text("utf-8")
    file.write_text(mutant.source, "utf-8")
    try:
        return bool(order) and not run_tests(folder, ["--timeout=20", "@tests.txt"])
    finally:
        file.write_text(original, "utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary).resolve()
        for part in ("brisvox", "tests"):
            shutil.copytree(ROOT / part, folder / part, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "pyproject.toml", folder)
        measure = [*(f"--cov={package}" for package in PACKAGES), "--cov-context=test", "--cov-report="]
        # The structure tests read the source, and would "catch" what changes no behaviour.
        if not run_tests(folder, [*TESTS, "--ignore=tests/call/test_structure.py", *measure]):
            sys.exit("the tests fail without any mutant")
        lines = coverage.CoverageData(folder / ".coverage")
        lines.read()
        files = sorted(file for package in PACKAGES for file in (folder / package).rglob("*.py"))
        mutants = [(file, mutant) for file in files for mutant in mutants_of(file.read_text("utf-8"))]
        sample = random.Random(options.seed).sample(mutants, min(options.sample, len(mutants)))
        caught = 0
        for file, mutant in sample:
            if is_caught(folder, file, mutant, lines.contexts_by_lineno(str(file)).get(mutant.line, ())):
                caught += 1
            else:
                print(f"missed {file.relative_to(folder)}:{mutant.line}: {mutant.old} -> {mutant.new}", flush=True)
    print(f"{caught} of {len(sample)} caught, from {len(mutants)} mutants with seed {options.seed}")
    return caught < LOWEST_SCORE * len(sample)


if __name__ == "__main__":
    sys.exit(main())
