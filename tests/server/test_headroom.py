"""When a server takes itself for overloaded."""

import pytest

from brisvox.server._headroom import SAMPLE_EVERY, Headroom, Sample


class Loop:
    def __init__(self):
        self.headroom = Headroom(max_lag=0.05)
        self._last = Sample(0, 0, 0, 0)

    def run(self, lags, *, calls=300, reading=0.0, providers=0.0, pacing=0.0):
        """``reading`` and ``pacing`` are shares of the time, and ``providers`` a share of the first."""
        for lag in lags:
            step = SAMPLE_EVERY + lag
            at, _, *totals = self._last
            shares = reading, reading * providers, pacing
            totals = (total + step * share for total, share in zip(totals, shares, strict=True))
            self._last = Sample(at + step, lag, *totals)
            self.headroom.note(self._last, calls)
        return self.headroom


@pytest.mark.parametrize(
    ("lags", "room"),
    [
        ([0.001] * 20 + [5.0], True),
        ([0.02, 0.03, 0.2] * 20, True),
        ([0.001] * 20 + [0.08] * 8, False),
        ([0.5] * 100 + [0.001] * 8, True),
    ],
    ids=["one stall", "busy but keeping up", "lasting lag", "recovered"],
)
def test_only_lasting_lag_counts_as_overload(lags, room):
    assert Loop().run(lags).has_room(300) == room


@pytest.mark.parametrize(
    ("lag", "load", "room"),
    [
        (0.002, {"reading": 0.42}, False),
        (0.002, {"reading": 0.34}, True),
        (0.002, {"reading": 0.5, "providers": 0.25}, True),
        (0.01, {"reading": 0.75, "providers": 0.25}, True),
        (0.03, {"reading": 0.75, "providers": 0.25}, False),
        (0.03, {"reading": 0.2}, True),
        (0.01, {"reading": 0.75, "calls": 5}, True),
    ],
    ids=["quiet", "fewer quiet", "talking", "full of conversations", "they wait", "a burst of set-ups", "a flood"],
)
def test_calls_that_are_still_quiet_leave_room_for_their_talk(lag, load, room):
    assert Loop().run([lag] * 20, **load).has_room(310) == room


@pytest.mark.parametrize(("lag", "room"), [(0.007, True), (0.03, False)])
def test_sending_rtp_helps_to_fill_the_loop(lag, room):
    assert Loop().run([lag] * 20, reading=0.55, providers=0.2, pacing=0.25).has_room(310) == room


def test_a_slow_second_does_not_make_quiet_calls_seem_dear():
    loop = Loop()
    loop.run([0.002] * 200, reading=0.3)

    assert loop.run([0.002] * 20, reading=0.55).has_room(310)


def test_quiet_calls_that_arrive_fast_are_refused_as_soon_as_they_are_too_many():
    loop, calls = Loop(), 0
    while loop.run([0.002], calls=calls, reading=calls / 1000).has_room(calls):
        calls += 5

    assert 380 <= calls <= 400


def test_after_a_full_moment_calls_may_come_and_go_but_not_grow_in_number():
    loop = Loop()
    loop.run([0.03] * 20, reading=0.8, providers=0.25)

    lull = loop.run([0.0] * 100, reading=0.5, providers=0.25)
    assert (lull.has_room(309), lull.has_room(300)) == (False, True)
    assert loop.run([0.0] * 120, reading=0.5, providers=0.25).has_room(309)
