"""The checks against the vendors' services. They cost money, and have never been run."""

import os

import pytest

from brisvox.providers import GeminiLive, OpenAIRealtime
from tests.live.checks import CHECKS
from tests.live.probe import Service

pytestmark = pytest.mark.live
VENDORS = {"openai": (OpenAIRealtime, "OPENAI_API_KEY"), "gemini": (GeminiLive, "GEMINI_API_KEY")}


async def speak(words):
    from brisvox.providers.local._piper import Piper

    voice = Piper()
    await voice.prepare()
    return await voice(words)


@pytest.mark.parametrize("check", CHECKS, ids=str)
async def test_the_service(check):
    provider, variable = VENDORS[check.vendor]
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set")
    await check.run(Service(provider, speak))
