"""Local listening: where the caller's turns start and end, and what may interrupt the agent."""

from brisvox.listening.rules import BACKCHANNELS
from brisvox.listening.setup import Listening
from brisvox.listening.vad import LevelVad, WebRtcVad

__all__ = ["BACKCHANNELS", "LevelVad", "Listening", "WebRtcVad"]
