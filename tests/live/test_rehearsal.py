"""The live checks against the fakes. This tests the checks' own code, and confirms nothing about a service."""

import re
from pathlib import Path

import pytest

from brisvox.testing import FakeGemini, FakeRealtime, speak
from tests.live.checks import CHECKS
from tests.live.probe import Service


async def tones(words):
    return speak(words)


@pytest.mark.parametrize("check", CHECKS, ids=str)
async def test_the_check_passes_on_a_fake(check, autojump_clock):
    fake = {"openai": FakeRealtime, "gemini": FakeGemini}[check.vendor](check.script)
    fake.api_key, fake.latency = "the-right-key", 0.05
    await check.run(Service(fake.provider, tones))
    assert not fake.replies


def test_the_docs_list_exactly_these_checks():
    page = (Path(__file__).parents[2] / "docs" / "providers.md").read_text()
    listed = re.findall(r"^\| `(\w+)` \|", page.partition("## Not confirmed")[2], re.MULTILINE)
    assert set(listed) == {check.run.__name__ for check in CHECKS}
