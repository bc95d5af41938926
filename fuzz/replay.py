"""Run saved inputs, and list the lines that they miss: ``python -m fuzz.replay TARGET FILE_OR_FOLDER``."""

import sys
from pathlib import Path

from coverage import Coverage

from fuzz.targets import load

name, path = sys.argv[1], Path(sys.argv[2])
coverage = Coverage(data_file=None, include="*/brisvox/*")
with coverage.collect():
    target = load(name)
    for file in sorted(path.iterdir()) if path.is_dir() else [path]:
        target.run(file.read_bytes())
coverage.report(include=[f"*/brisvox/{module}.py" for module in target.modules], show_missing=True)
