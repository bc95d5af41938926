"""Every function in the docs' examples runs, and the docs' links lead somewhere."""

import ast
import re
import runpy

import pytest

from tests.doc_drivers import DRIVERS
from tests.doc_examples import PAGES, ROOT, examples_in, functions_in, run_example

EXAMPLES = [
    pytest.param(page.name, code, id=f"{page.name}-{number}")
    for page in PAGES
    for number, code in enumerate(examples_in(page), 1)
]


@pytest.fixture
def _keys(monkeypatch):
    for variable in ("OPENAI_API_KEY", "GEMINI_API_KEY", "TWILIO_AUTH_TOKEN"):
        monkeypatch.setenv(variable, "not-a-real-key")


def drivers_for(page_name, code):
    keys = {(page_name, function.name) for function in functions_in(ast.parse(code))}
    return [driver for key, driver in DRIVERS.items() if key in keys]


@pytest.mark.usefixtures("_keys")
@pytest.mark.parametrize(("page_name", "code"), EXAMPLES)
def test_an_example_runs_with_every_function_that_it_defines(page_name, code, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    not_run = run_example(code, drivers_for(page_name, code), monkeypatch)

    assert not_run == [], "run these from a test_ function in the example, or from a driver in tests/doc_drivers.py"


def test_functions_that_never_ran_are_noticed(monkeypatch):
    code = """
class Stage:
    def used(self): ...
    def unused(self): ...

async def never_awaited(): ...

def test_it():
    def nested(): ...
    Stage().used()
    never_awaited().close()
"""

    assert run_example(code, [], monkeypatch) == ["nested", "never_awaited", "unused"]


def test_each_driver_has_one_example():
    used = [driver for page in PAGES for code in examples_in(page) for driver in drivers_for(page.name, code)]

    assert sorted(driver.__name__ for driver in used) == sorted(driver.__name__ for driver in DRIVERS.values())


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
