"""Lets a provider's messages collect while none of them can be urgent. Read together, each costs far less."""

from math import inf

from brisvox._call.audio_in.levels import LevelTracker
from brisvox._call.audio_out.pump import Pump
from brisvox._call.shared.current_session import CurrentSession
from brisvox.net._load import loop_load

_AHEAD = 0.5  # more than twice the longest pause
_SAME_READ = 0.005


class DownlinkBatching:
    def __init__(self, session: CurrentSession, pump: Pump, levels: LevelTracker) -> None:
        self._session = session
        self._pump = pump
        self._levels = levels
        self._load = loop_load()
        self._paused_at = -inf

    def output_arrived(self, now: float) -> None:
        """The caller has speech to hear for longer than the pause lasts, and is not about to interrupt it."""
        if now < self._paused_at + _SAME_READ or not self._load.busy:
            return
        if self._pump.ahead(now) >= _AHEAD and self._levels.is_calm(now):
            self._paused_at = now
            self._session.read_later()
