"""A provider made of speech to text, a chat model and text to speech.

``LocalModels`` joins four *stages*, each of which can be replaced by any object that fits its protocol:
``SpeechToText``, ``Chat``, ``Splitter`` and ``TextToSpeech``.

One stage object serves every call at once (a ``Splitter`` is made for each answer), so it must keep blocking work off
the event loop. Its ``prepare`` is awaited before each call. If a stage raises, its session ends and the engine opens
another, unless the exception is a permanent ``ProviderError``.
"""

from brisvox.providers.local._embedded import EmbeddedChat
from brisvox.providers.local._endpoint import ChatEndpoint
from brisvox.providers.local._piper import Piper
from brisvox.providers.local._provider import LocalModels
from brisvox.providers.local._sentences import Sentences
from brisvox.providers.local._stages import Chat, ChatRequest, ChatResult, SpeechToText, Splitter, TextToSpeech
from brisvox.providers.local._whisper import Whisper

__all__ = [
    "Chat",
    "ChatEndpoint",
    "ChatRequest",
    "ChatResult",
    "EmbeddedChat",
    "LocalModels",
    "Piper",
    "Sentences",
    "SpeechToText",
    "Splitter",
    "TextToSpeech",
    "Whisper",
]
