"""Test whole calls with no key and no network. ``docs/testing.md`` is the guide."""

from brisvox.testing.caller import ScriptedCaller
from brisvox.testing.microphone import Echo
from brisvox.testing.provider import ScriptedProvider
from brisvox.testing.script import CallTool, Empty, Fail, Hang, Reply, Say, Script
from brisvox.testing.service import FakeService, FakeSession
from brisvox.testing.speech import speak, transcribe

__all__ = [
    "CallTool",
    "Echo",
    "Empty",
    "Fail",
    "FakeService",
    "FakeSession",
    "Hang",
    "Reply",
    "Say",
    "Script",
    "ScriptedCaller",
    "ScriptedProvider",
    "speak",
    "transcribe",
]
