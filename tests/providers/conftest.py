import pytest

from brisvox.providers import GeminiLive, OpenAIRealtime


@pytest.fixture(params=[OpenAIRealtime, GeminiLive])
def vendor(request):
    return request.param


@pytest.fixture(autouse=True)
def no_keys(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("GEMINI_API_KEY", raising=False)
