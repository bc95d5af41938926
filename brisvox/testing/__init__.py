"""Test whole calls with no key and no network. ``docs/testing.md`` is the guide."""

from typing import TYPE_CHECKING

from brisvox.lazy import exports

if TYPE_CHECKING:
    from brisvox.testing.caller import ScriptedCaller
    from brisvox.testing.gemini import FakeGemini
    from brisvox.testing.microphone import Echo
    from brisvox.testing.provider import ScriptedProvider
    from brisvox.testing.realtime import FakeRealtime
    from brisvox.testing.script import CallTool, Empty, Fail, Hang, Reply, Say, Script
    from brisvox.testing.service import FakeService, FakeSession
    from brisvox.testing.speech import speak, transcribe
    from brisvox.testing.twilio import TwilioStream, dial_twilio
else:
    __getattr__ = exports(
        __name__,
        {
            ".caller": "ScriptedCaller",
            ".gemini": "FakeGemini",
            ".microphone": "Echo",
            ".provider": "ScriptedProvider",
            ".realtime": "FakeRealtime",
            ".script": "CallTool Empty Fail Hang Reply Say Script",
            ".service": "FakeService FakeSession",
            ".speech": "speak transcribe",
            ".twilio": "TwilioStream dial_twilio",
        },
    )

__all__ = [
    "CallTool",
    "Echo",
    "Empty",
    "Fail",
    "FakeGemini",
    "FakeRealtime",
    "FakeService",
    "FakeSession",
    "Hang",
    "Reply",
    "Say",
    "Script",
    "ScriptedCaller",
    "ScriptedProvider",
    "TwilioStream",
    "dial_twilio",
    "speak",
    "transcribe",
]
