"""Running one of the docs' Python examples, and finding which of its functions never ran."""

import ast
import inspect
import os
import re
import sys
import types
from pathlib import Path

import trio
import trio.testing

ROOT = Path(__file__).parent.parent
DOCS = Path(os.environ.get("BRISVOX_DOCS", ROOT / "docs"))
"""Set the variable to the docs folder of another checkout, such as a release's, to run its examples on this code."""
PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]


def examples_in(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def functions_in(tree):
    """Every function and method that is defined, at any depth."""
    return [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]


def run_example(code, drivers, monkeypatch):
    """Run the example, its ``test_`` functions and ``drivers``. Return the names of the functions that never ran."""
    tree = ast.parse(code)
    not_run = {function.lineno: function.name for function in functions_in(tree)}
    for function in functions_in(tree):
        after_docstring = 0 if ast.get_docstring(function) is None else 1
        function.body.insert(after_docstring, ast.parse(f"__entered__({function.lineno})").body[0])

    module = types.ModuleType("example")
    module.__entered__ = lambda line: not_run.pop(line, None)
    monkeypatch.setitem(sys.modules, "example", module)
    exec(compile(tree, "<example>", "exec"), vars(module))

    tests = [test for name, test in vars(module).items() if name.startswith("test_")]
    for function in *tests, *drivers:
        _call(function, example=module, monkeypatch=monkeypatch)
    return sorted(not_run.values())


def _call(function, **offered):
    """Call ``function`` with the arguments that it names, as pytest does with fixtures."""
    offered["autojump_clock"] = trio.testing.MockClock(autojump_threshold=0)
    arguments = {name: offered[name] for name in inspect.signature(function).parameters}
    if inspect.iscoroutinefunction(function):
        trio.run(lambda: function(**arguments), clock=arguments.get("autojump_clock"))
    else:
        function(**arguments)
