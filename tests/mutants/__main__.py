"""Apply each mutant to a copy of the project, and fail if the tests pass. Arguments choose mutants by name."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.mutants.faults import MUTANTS, ROOT

TESTS_FAILED = 1


def run_tests(folder, paths):
    # "python -m" puts the copy ahead of the installed package.
    command = [sys.executable, "-B", "-m", "pytest", "-x", "-q", "-rf", "--tb=no", "-p", "no:cacheprovider", *paths]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=900, check=False)


def first_failure(folder, mutant):
    file = folder / "brisvox" / mutant.file
    original = file.read_text("utf-8")
    file.write_text(mutant.apply(original), "utf-8")
    try:
        result = run_tests(folder, mutant.tests)
    finally:
        file.write_text(original, "utf-8")
    failures = [line.split()[1] for line in result.stdout.splitlines() if line.startswith("FAILED")]
    return failures[0] if result.returncode == TESTS_FAILED and failures else None


def main(names):
    mutants = [mutant for mutant in MUTANTS if not names or any(name in mutant.name for name in names)]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for part in ("brisvox", "tests"):
            shutil.copytree(ROOT / part, folder / part, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "pyproject.toml", folder)
        control = run_tests(folder, sorted({path for mutant in mutants for path in mutant.tests}))
        if control.returncode:
            sys.exit(f"the tests fail without any mutant:\n{control.stdout}")
        caught = 0
        for mutant in mutants:
            failure = first_failure(folder, mutant)
            caught += failure is not None
            print(f"{mutant.name}: {failure or 'MISSED'}", flush=True)
    print(f"{caught} of {len(mutants)} mutants caught")
    return caught != len(mutants)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
