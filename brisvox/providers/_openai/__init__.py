"""OpenAI Realtime, and servers that speak its protocol."""

from brisvox.providers._openai.provider import OpenAIRealtime

__all__ = ["OpenAIRealtime"]
