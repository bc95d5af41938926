import pytest

from brisvox.providers import GeminiLive, OpenAIRealtime


@pytest.fixture(params=[OpenAIRealtime, GeminiLive])
def vendor(request):
    return request.param


@pytest.fixture(autouse=True)
def no_keys(monkeypatch):
    for vendor in "OPENAI", "GEMINI", "XAI", "VERTEX", "AZURE_OPENAI":
        monkeypatch.delenv(f"{vendor}_API_KEY", raising=False)
    for name in "AZURE_OPENAI_ENDPOINT", "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION":
        monkeypatch.delenv(name, raising=False)
