"""Google's Gemini Live."""

from brisvox.providers._gemini.provider import GeminiLive

__all__ = ["GeminiLive"]
