"""A provider made of speech to text, a chat model and text to speech. Model runtimes load in ``prepare``."""

from brisvox.providers.local.embedded import EmbeddedChat
from brisvox.providers.local.endpoint import ChatEndpoint
from brisvox.providers.local.piper import Piper
from brisvox.providers.local.provider import LocalModels
from brisvox.providers.local.sentences import Sentences
from brisvox.providers.local.stages import Chat, ChatRequest, ChatResult, SpeechToText, Splitter, TextToSpeech
from brisvox.providers.local.whisper import Whisper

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
