"""The echo guard on its own."""

import numpy as np
import pytest

from brisvox.audio import MULAW, PCM_16K, PCM_24K
from brisvox.audio._samples import to_samples
from brisvox.listening import Listening
from brisvox.testing import speak
from tests.listening import scenes
from tests.listening.harness import guard, quiet, sine
from tests.listening.scenes import encode, place


def echo_filter(caller=MULAW, agent=MULAW):
    return Listening(echo_guard=True).echo_filter(caller, agent)


def guarded(played, heard, format=MULAW):
    passed = guard(echo_filter(format, format), encode(played, format), encode(heard, format), format)
    return to_samples(passed, format.encoding)


def tones(seconds):
    return to_samples(speak("We are open from nine to five.", PCM_16K, seconds).audio, "pcm16")


def test_there_is_no_filter_unless_asked_for():
    assert Listening().echo_filter(MULAW, MULAW) is None


@pytest.mark.parametrize("voice", [lambda: tones(4), lambda: scenes.librivox()[0]], ids=["tones", "speech"])
@pytest.mark.parametrize("format", [MULAW, PCM_24K], ids=str)
@pytest.mark.parametrize(("delay", "loss"), [(0, 20), (0.15, 20), (0.33, 12), (0.6, 30)])
def test_echo_is_silenced_from_its_first_frame(voice, format, delay, loss):
    played = voice()
    heard = scenes.echo(np.random.default_rng(0), played, delay, loss)
    assert np.abs(heard).max() > 0.004
    assert np.abs(guarded(played, heard, format)).max() < 0.001


@pytest.mark.parametrize("start", [0.1, 2])
def test_a_caller_as_loud_as_the_agent_passes_whole(start):
    played = tones(4)
    caller = place(tones(2), start, 5)
    passed = guarded(played, place(played, 0.15, 5) * 0.1 + caller)
    frames = np.abs(passed).reshape(-1, 160).mean(axis=1) > 0.05
    assert list(np.flatnonzero(frames)) == list(range(round(start * 50), round(start * 50) + 100))


def test_a_soft_caller_passes_once_the_call_has_shown_no_echo():
    passed = guarded(tones(4), place(tones(2), 2, 3) * 0.15)
    assert np.abs(passed[16_000:]).reshape(-1, 160).mean(axis=1).min() > 0.005


def test_the_guard_follows_an_echo_that_begins_mid_call():
    played = tones(8)
    heard = place(played, 0.2, 8) * 0.2
    heard[: 3 * scenes.RATE] = 0
    assert not guarded(played, heard)[6 * 8000 :].any()


def test_echo_that_arrives_in_bursts_is_still_silenced():
    filter, played = echo_filter(), scenes.librivox()[0]
    filter.played(encode(played, MULAW), 0)
    heard = encode(place(played, 0.15, 7) * 0.1, MULAW)
    for index in range(15, 350):
        arrival = (index // 8 + 1) * 0.16
        assert filter.is_echo(heard[index * 160 :][:160], arrival)


def test_audio_that_was_cleared_has_no_echo():
    filter, soft = echo_filter(MULAW, PCM_24K), sine(0.02, amplitude=0.005)
    filter.played(sine(3, PCM_24K), 10)
    filter.cleared(10.2)
    assert [filter.is_echo(soft, now) for now in (9.9, 10.5, 11.1)] == [False, True, False]


def test_a_quiet_agent_leaves_the_callers_audio_alone():
    heard = sine(1, amplitude=0.002)
    assert guard(echo_filter(), quiet(1), heard) == heard
