"""A provider made of speech to text, a chat model and text to speech. Model runtimes load in ``prepare``."""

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
