"""Speech-to-speech models behind one interface."""

from typing import TYPE_CHECKING

from brisvox.lazy import exports

if TYPE_CHECKING:
    from brisvox.providers.gemini import GeminiLive
    from brisvox.providers.local import LocalModels
    from brisvox.providers.openai import OpenAIRealtime
else:
    __getattr__ = exports(__name__, {".gemini": "GeminiLive", ".local": "LocalModels", ".openai": "OpenAIRealtime"})

__all__ = ["GeminiLive", "LocalModels", "OpenAIRealtime"]
