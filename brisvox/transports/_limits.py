"""What a caller may send, and for how long they may send nothing. Times are in seconds and sizes in bytes."""

from collections import Counter

import trio

from brisvox.audio import AudioFormat
from brisvox.errors import TransportError

OPENING_TIMEOUT = 5.0
OPENING_MESSAGES = 8
SILENCE_TIMEOUT = 30.0
MAX_MESSAGE = 64 * 1024
MAX_MALFORMED = 50
MAX_SPEED = 1.5
"""Seconds of audio that a caller may send each second, in the long run."""
BURST = 15.0
"""Seconds of audio that may arrive at once, as they do when a stalled network recovers."""
LEAST_COST = 0.0025
"""The seconds of audio that any message counts as. A browser's smallest natural block is just longer."""

KEYS = frozenset("0123456789*#ABCD")


class InputMeter:
    """Meters one caller's messages, and keeps the transport's counters.

    The allowance is kept in bytes of audio. The clock is read only when it runs out, every few hundred frames.
    """

    __slots__ = ("_allowance", "_format", "_least", "_refilled", "counters")

    def __init__(self, format: AudioFormat) -> None:
        self.counters = Counter[str]()
        self._format = format
        self._least = format.size(LEAST_COST)
        self._allowance = format.size(BURST)
        self._refilled = trio.current_time()

    def admit(self, message: int, audio: int) -> None:
        """Charge for ``message`` bytes that carry, or cost as much as, ``audio`` bytes of audio."""
        cost = audio if audio > self._least else self._least
        # A normal message is under four times the size of its audio. A larger one is padded, and pays for its size.
        self._allowance -= cost if message < 4 * cost else message // 4
        if message > MAX_MESSAGE:
            raise TransportError(f"the caller sent a message of {message} bytes; the limit is {MAX_MESSAGE}")
        if self._allowance < 0:
            self._refill()

    def malformed(self) -> None:
        """Count a message that was admitted but cannot be used."""
        self.counters["malformed_messages"] += 1
        if self.counters["malformed_messages"] > MAX_MALFORMED:
            raise TransportError(f"the caller sent more than {MAX_MALFORMED} malformed messages")

    def _refill(self) -> None:
        now = trio.current_time()
        self._allowance += self._format.size(min(BURST, (now - self._refilled) * MAX_SPEED))
        self._refilled = now
        if self._allowance < 0:
            raise TransportError("the caller is sending much faster than real time")
