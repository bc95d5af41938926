"""The docs' examples run, their links lead somewhere, and every public name can be imported."""

import importlib
import inspect
import re
import runpy
import sys
import types
from pathlib import Path

import pytest
import trio
import trio.testing

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCKS = [
    pytest.param(code, id=f"{page.name}-{number}")
    for page in PAGES
    for number, code in enumerate(re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S), 1)
]


@pytest.fixture
def _keys(monkeypatch):
    for variable in ("OPENAI_API_KEY", "GEMINI_API_KEY", "TWILIO_AUTH_TOKEN"):
        monkeypatch.setenv(variable, "not-a-real-key")


@pytest.mark.usefixtures("_keys")
@pytest.mark.parametrize("code", BLOCKS)
def test_an_example_runs_and_passes_its_own_tests(code, monkeypatch):
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    exec(code, vars(module))

    for name, test in list(vars(module).items()):
        if not name.startswith("test_"):
            continue
        if not inspect.iscoroutinefunction(test):
            test()
        elif "autojump_clock" in inspect.signature(test).parameters:
            clock = trio.testing.MockClock(autojump_threshold=0)
            trio.run(test, clock, clock=clock)
        else:
            trio.run(test)


@pytest.mark.usefixtures("_keys")
@pytest.mark.parametrize("name", ["weather.py", "restaurant.py", "embed_trio_websocket.py"])
def test_an_example_file_has_an_agent(name):
    assert runpy.run_path(str(ROOT / "examples" / name))["agent"].instructions


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@pytest.mark.parametrize("package", ["", ".providers", ".transports", ".listening", ".testing", ".server"])
def test_every_public_name_can_be_imported(package):
    module = importlib.import_module(f"brisvox{package}")

    assert [name for name in module.__all__ if not hasattr(module, name)] == []
