"""How much of the agent's audio the caller has heard.

A position is seconds into all the speech sent on this call. Audio is laid on an ideal timeline, on which each chunk
starts when it is sent or when the one before it ends. Real playback runs ``delay`` behind that, and every echoed mark
measures the delay anew.
"""

from collections import deque
from math import inf
from typing import NamedTuple

from brisvox._containers import BoundedDict

MARK_PATIENCE = 2.0
"""How long a missing mark means "not played yet". After that it is taken as lost, and the clock decides."""
_SCRAP = 0.02


class _Point(NamedTuple):
    position: float
    ideal_time: float


class Playout:
    __slots__ = (
        "_certain", "_held_at", "_marks", "_marks_made", "_runs", "_speech_ends_at", "audible_since", "audible_until",
        "cleared_at", "delay", "dry_at", "sent",
    )  # fmt: skip

    def __init__(self) -> None:
        self.sent = 0.0
        self.delay = 0.0
        self.dry_at = -inf
        """When the audio sent so far runs out, on the ideal timeline."""
        self.audible_until = -inf
        """The same for speech alone, or when it was cut off. A scrap that ends a stalled answer does not count."""
        self.audible_since = inf
        """When the latest stretch of speech without a gap began."""
        self.cleared_at = inf
        """When the far end dropped its speech, if none has been sent since."""
        self._speech_ends_at = -inf
        self._runs = deque[_Point](maxlen=256)  # where each stretch without a gap begins
        self._marks = BoundedDict[str, _Point](256)
        self._marks_made = 0
        self._certain = 0.0  # the position up to which a mark has confirmed playback
        self._held_at = inf

    @property
    def unconfirmed(self) -> bool:
        """Only the clock says that the last audio has played, so a slow connection may still hold some."""
        return self.sent > self._certain

    def add(self, seconds: float, now: float) -> float:
        """Account for a chunk sent at ``now``. Returns its ideal start."""
        start = max(now, self.dry_at)
        if start > self._speech_ends_at or not self._runs:
            self._runs.append(_Point(self.sent, start))
            self.audible_since = start
        self.sent += seconds
        self.cleared_at = inf
        if seconds >= _SCRAP or start <= self.audible_until:
            self.audible_until = start + seconds
        self.dry_at = self._speech_ends_at = start + seconds
        return start

    def add_sound(self, seconds: float, now: float) -> float:
        """The same for a chunk that is not speech. It takes time, but has no position."""
        start = max(now, self.dry_at)
        self.dry_at = start + seconds
        return start

    def mark(self) -> str:
        """The name for a mark that follows the audio sent so far."""
        self._marks_made += 1
        name = str(self._marks_made)
        self._marks[name] = _Point(self.sent, self._speech_ends_at)
        return name

    def echoed(self, name: str, now: float) -> None:
        if name not in self._marks:
            return
        point = self._marks[name]
        while name in self._marks:  # marks come back in order, so any before this one were lost
            del self._marks[next(iter(self._marks))]
        self._certain = point.position
        self.delay = max(0.0, now - point.ideal_time)

    def heard(self, now: float) -> float:
        """The position that playback has reached."""
        ideal_now = min(now, self._held_at) - self.delay
        position = self.sent
        for run in reversed(self._runs):
            if run.ideal_time <= ideal_now:
                position = min(position, run.position + ideal_now - run.ideal_time)
                break
            position = run.position
        awaited = next(iter(self._marks.values()), None)
        if awaited is not None and ideal_now < awaited.ideal_time + MARK_PATIENCE:
            position = min(position, awaited.position)
        return max(position, self._certain)

    def over_at(self, position: float) -> float:
        """When ``position`` can be taken as played if no mark comes back first.

        While a mark is outstanding this has a margin, so that a hang-up does not clip the goodbye.
        """
        run = next((run for run in reversed(self._runs) if run.position < position), None)
        if run is None or position <= self._certain:
            return -inf
        if self._held_at < inf:
            return inf
        ideal_time = run.ideal_time + position - run.position
        if self._marks:
            ideal_time += MARK_PATIENCE
        return ideal_time + self.delay

    def hold(self, held: bool, now: float) -> None:
        """Playback stands still while the far end has us on hold. Afterwards the timeline is that much later."""
        if not held and self._held_at < now:
            late = now - self._held_at
            for index, run in enumerate(list(self._runs)):
                self._runs[index] = _Point(run.position, run.ideal_time + late)
            for name, mark in list(self._marks.items()):
                self._marks[name] = _Point(mark.position, mark.ideal_time + late)
            self.dry_at += late
            self.audible_until += late
            self._speech_ends_at += late
        self._held_at = min(self._held_at, now) if held else inf

    def clear(self, now: float) -> None:
        """The far end dropped what it had not played. Carriers echo those marks too, so they are forgotten."""
        self._marks.clear()
        self._runs.clear()
        self._certain = self.sent
        self.cleared_at = min(self.cleared_at, now)
        self.audible_until = min(self.audible_until, now)
        self._speech_ends_at = min(self._speech_ends_at, now)
        self.dry_at = -inf
