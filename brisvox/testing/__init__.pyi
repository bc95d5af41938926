from ._caller import ScriptedCaller as ScriptedCaller
from ._gemini import FakeGemini as FakeGemini
from ._microphone import Echo as Echo
from ._provider import ScriptedProvider as ScriptedProvider
from ._realtime import FakeRealtime as FakeRealtime
from ._script import (
    CallTool as CallTool,
    Empty as Empty,
    Fail as Fail,
    Hang as Hang,
    Reply as Reply,
    Say as Say,
    Script as Script,
)
from ._service import FakeService as FakeService, FakeSession as FakeSession
from ._speech import speak as speak, transcribe as transcribe
from ._twilio import TwilioStream as TwilioStream, dial_twilio as dial_twilio
