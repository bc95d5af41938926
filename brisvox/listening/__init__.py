"""Local listening: where the caller's turns start and end, and what may interrupt the agent.

numpy and the model runtime are imported by ``Listening.prepare``, off the event loop.
"""

from brisvox.listening._detector import Transcriber, TurnModel
from brisvox.listening._rules import BACKCHANNELS
from brisvox.listening._setup import Listening
from brisvox.listening._silero import SileroVad
from brisvox.listening._smart_turn import SmartTurn
from brisvox.listening._vad import LevelVad, WebRtcVad

__all__ = ["BACKCHANNELS", "LevelVad", "Listening", "SileroVad", "SmartTurn", "Transcriber", "TurnModel", "WebRtcVad"]
