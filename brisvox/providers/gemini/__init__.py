"""Google's Gemini Live."""

from brisvox.providers.gemini.provider import GeminiLive

__all__ = ["GeminiLive"]
