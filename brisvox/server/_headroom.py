"""Whether the event loop has time for one more call."""

from collections import deque
from math import exp, inf
from typing import NamedTuple

SAMPLE_EVERY = 0.05
_SAMPLES = 15
_FEWEST_CALLS = 32  # with fewer, it is not their number that fills the loop
_FULL = 0.65  # of the loop's time, for reading and pacing. Timers and the setting up of calls need the rest
# Of that reading, the providers' share when hardly any call is in conversation, and when all are.
_QUIET, _CONVERSING = 0.1, 0.2
_LAG = 0.4  # of max_lag, what a full loop may lag on average when all are
_FULL_WHEN_QUIET = 0.38  # of the loop's time. Those calls will fill it once they talk, though it does not lag yet
_COST_FADES = 6.0  # seconds. A shared machine's speed changes faster than that
_CEILING_ABOVE = 1.03  # a call that is closing overlaps the one that replaces it, and for longer in a full loop
_CEILING_LASTS = 10.0  # the load rises and falls with the turns, and a lull is not room


class Sample(NamedTuple):
    """The last three are running totals of seconds: on what all sockets brought, what providers' did, and RTP out."""

    at: float
    lag: float
    reading: float
    reading_providers: float
    pacing: float = 0.0


class Headroom:
    """A loop that is *full* still serves its calls well, and their number may not grow. A *late* one takes none."""

    def __init__(self, max_lag: float) -> None:
        self._max_lag = max_lag
        self._samples = deque[Sample](maxlen=_SAMPLES)
        self._ceiling = inf
        self._ceiling_until = -inf
        self._reading = self._call_seconds = 0.0  # totals that fade

    def note(self, sample: Sample, calls: int) -> None:
        if self._samples:
            seconds = sample.at - self._samples[-1].at
            kept = exp(-seconds / _COST_FADES)
            self._reading = kept * self._reading + sample.reading - self._samples[-1].reading
            self._call_seconds = kept * self._call_seconds + calls * seconds
        self._samples.append(sample)
        if calls >= _FEWEST_CALLS and self._is_full(calls):
            self._ceiling = min(self._ceiling, calls * _CEILING_ABOVE)
            self._ceiling_until = sample.at + _CEILING_LASTS
        elif sample.at >= self._ceiling_until:
            self._ceiling = inf

    def has_room(self, calls: int) -> bool:
        # A stall, however long, makes one sample late. Only lasting overload makes most of them late.
        late = sum(sample.lag > self._max_lag for sample in self._samples)
        return late <= _SAMPLES // 2 and calls < self._ceiling

    def _is_full(self, calls: int) -> bool:
        first, last = self._samples[0], self._samples[-1]
        reading = last.reading - first.reading
        if len(self._samples) < _SAMPLES or reading <= 0:
            return False
        from_providers = (last.reading_providers - first.reading_providers) / reading
        if from_providers < _QUIET:
            return calls * self._reading > _FULL_WHEN_QUIET * self._call_seconds
        if reading + last.pacing - first.pacing <= _FULL * (last.at - first.at):
            return False
        conversing = min(1.0, from_providers / _CONVERSING)
        allowed = self._max_lag * _LAG * conversing
        return sum(min(sample.lag, self._max_lag) for sample in self._samples) > allowed * _SAMPLES
