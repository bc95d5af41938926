"""Local listening: where the caller's turns start and end, and what may interrupt the agent.

numpy and the model runtime are imported by ``Listening.prepare``, off the event loop.
"""

from brisvox.listening.detector import Transcriber, TurnModel
from brisvox.listening.rules import BACKCHANNELS
from brisvox.listening.setup import Listening
from brisvox.listening.silero import SileroVad
from brisvox.listening.smart_turn import SmartTurn
from brisvox.listening.vad import LevelVad, WebRtcVad

__all__ = ["BACKCHANNELS", "LevelVad", "Listening", "SileroVad", "SmartTurn", "Transcriber", "TurnModel", "WebRtcVad"]
