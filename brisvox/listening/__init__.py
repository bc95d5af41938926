"""Local listening: where the caller's turns start and end, and what may interrupt the agent.

``Listening`` holds the options. Its parts can be replaced: a ``Vad`` (voice activity detector) tells speech from other
sound, a ``TurnModel`` tells a pause from the end of a turn, and a ``Transcriber`` finds the words in an interruption.
numpy and the model runtime are imported by ``Listening.prepare``, off the event loop.
"""

from brisvox.listening._detector import Transcriber, TurnModel
from brisvox.listening._rules import BACKCHANNELS
from brisvox.listening._setup import Listening
from brisvox.listening._silero import SileroVad
from brisvox.listening._smart_turn import SmartTurn
from brisvox.listening._vad import CountCallback, FrameCallback, LevelVad, Vad, VadStream, WebRtcVad

__all__ = [
    "BACKCHANNELS",
    "CountCallback",
    "FrameCallback",
    "LevelVad",
    "Listening",
    "SileroVad",
    "SmartTurn",
    "Transcriber",
    "TurnModel",
    "Vad",
    "VadStream",
    "WebRtcVad",
]
