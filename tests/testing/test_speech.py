import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from brisvox.audio import ALAW, MULAW, PCM_16K, PCM_24K, Clip, level_meter, pcm16
from brisvox.audio._convert import convert_clip
from brisvox.audio._samples import from_samples, to_samples
from brisvox.errors import ConfigError
from brisvox.testing import speak, transcribe

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)
texts = st.text(st.characters(codec="utf-8"), min_size=1, max_size=12)
formats = st.sampled_from([MULAW, ALAW, PCM_16K, PCM_24K, pcm16(44_100)])


@seeded
@given(texts, formats, formats, st.floats(1, 3))
def test_words_survive_stretching_and_a_phone_line(text, source, target, stretch):
    clip = speak(text, source, len(text.encode()) * 0.06 * stretch)
    assert transcribe(convert_clip(convert_clip(clip, MULAW), target)) == text


@seeded
@given(texts, st.floats(0, 1))
def test_a_cut_gives_the_words_so_far(text, share):
    audio = speak(text).audio
    size = int(len(audio) * share)
    words = transcribe(Clip(audio[:size], MULAW))
    assert text.startswith(words)
    assert words.startswith(text.encode()[: size // 480].decode(errors="ignore"))


@seeded
@given(texts, st.integers(160, 900), st.integers(1, 400))
def test_words_survive_gaps(text, every, gap):
    audio = speak(text).audio
    pieces = [audio[start : start + every] for start in range(0, len(audio), every)]
    assert transcribe(Clip(MULAW.silence(gap).join(pieces), MULAW)) == text


def test_words_survive_noise_and_noise_alone_says_nothing():
    speech = to_samples(speak("Table for two").audio, "mulaw")
    noise = 0.03 * np.random.default_rng(1).standard_normal(len(speech), np.float32)
    assert transcribe(Clip(from_samples(speech + noise, "mulaw"), MULAW)) == "Table for two"
    assert transcribe(Clip(from_samples(noise, "mulaw"), MULAW)) == ""
    assert transcribe(Clip(b"", PCM_24K)) == transcribe(speak("", seconds=1)) == ""


def test_speech_has_the_length_asked_for_and_a_speaking_level():
    clip = speak("Hello", PCM_24K, 2.5)
    assert clip.seconds == 2.5
    assert 2000 < level_meter(PCM_24K)(clip.audio) < 4000
    with pytest.raises(ConfigError, match=r"at least 0\.30 s"):
        speak("Hello", seconds=0.1)


def test_the_kit_needs_no_test_library_or_vendor_sdk():
    blocked = "import sys; sys.modules.update(dict.fromkeys(['pytest', 'hypothesis', 'openai', 'google', 'twilio']))"
    subprocess.run([sys.executable, "-c", f"{blocked}\nfrom brisvox.testing import *"], check=True)
