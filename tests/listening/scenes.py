"""Real recordings, and the synthetic noises, echoes and pauses that are put around them. All as 16 kHz samples."""

import os
from pathlib import Path

import attrs
import numpy as np
import pytest

from brisvox import Clip, read_clip
from brisvox.audio import PCM_16K
from brisvox.audio._convert import convert_clip
from brisvox.audio._samples import from_samples, to_samples

RATE = 16_000
_PACKAGES = {
    "pocketsphinx-testdata": ("BRISVOX_SPEECH_DIR", "/usr/share/pocketsphinx/test/data"),
    "asterisk-core-sounds-en-wav": ("BRISVOX_PROMPTS_DIR", "/usr/share/asterisk/sounds/en_US_f_Allison"),
    "codec2-examples": ("BRISVOX_CODEC2_DIR", "/usr/share/codec2/wav"),
}


def folder(package):
    variable, default = _PACKAGES[package]
    path = Path(os.environ.get(variable, default))
    if not path.is_dir():
        pytest.skip(f"needs Debian's {package}, or its recordings in ${variable}")
    return path


def load(path):
    clip = Clip(path.read_bytes(), PCM_16K) if path.suffix == ".raw" else read_clip(path)
    return to_samples(convert_clip(clip, PCM_16K).audio, "pcm16")


def encode(samples, format):
    return convert_clip(Clip(from_samples(samples.astype("f4"), "pcm16"), PCM_16K), format).audio


def librivox():
    return [load(path) for path in sorted(folder("pocketsphinx-testdata").glob("librivox/*.wav"))]


@attrs.frozen
class Corpus:
    words: list
    sentences: list
    answers: list
    """Long enough to stand for the agent."""


def corpus(*, held_out):
    """Two sets with no recording in common. Tune on the one, and report on the other."""
    sphinx, prompts, codec2 = map(folder, _PACKAGES)
    half = slice(int(held_out), None, 2)
    words = sorted([*prompts.glob("digits/?.wav"), *prompts.glob("letters/?.wav")])[half]
    phrases = [load(path) for path in sorted(prompts.glob("[a-s]*.wav"))[half]]
    if held_out:
        words.append(prompts / "vm-no.wav")
        others = [*sorted(sphinx.glob("*.raw")), *(codec2 / f"{name}.wav" for name in ("hts2a", "forig", "big_dog"))]
    else:
        others = [*sorted(sphinx.glob("cards/*.wav")), *(codec2 / f"{name}.wav" for name in ("hts1a", "morig"))]
    read = librivox()[2:] if held_out else librivox()[:2]
    return Corpus(
        [load(path) for path in words],
        [*read, *map(load, others), *[phrase for phrase in phrases if 2 < len(phrase) / RATE < 3.5][:15]],
        [phrase[: 6 * RATE] for phrase in phrases if len(phrase) > 4 * RATE],
    )


def gain(decibels):
    return 10 ** (decibels / 20)


def _rms_by_frame(samples):
    return np.sqrt((samples[: len(samples) // 320 * 320].reshape(-1, 320) ** 2).mean(axis=1))


def trim(samples):
    """From the first to the last frame within 25 dB of the loudest."""
    levels = _rms_by_frame(samples)
    active = np.flatnonzero(levels > levels.max() * gain(-25))
    return samples[active[0] * 320 : (active[-1] + 1) * 320]


def at_level(samples, dbfs):
    return samples * gain(dbfs) / np.sqrt(np.mean(trim(samples) ** 2))


def place(samples, start, seconds):
    samples = np.pad(samples, (round(start * RATE), 0))[: round(seconds * RATE)]
    return np.pad(samples, (0, round(seconds * RATE) - len(samples)))


def band(samples, low, high):
    """Through a second-order band-pass filter that adds no delay."""
    hertz = np.fft.rfftfreq(len(samples), 1 / RATE) + 1e-9
    return np.fft.irfft(
        np.fft.rfft(samples) / np.sqrt((1 + (low / hertz) ** 4) * (1 + (hertz / high) ** 4)), len(samples)
    )


def background_noise(random, seconds, dbfs):
    """Steady hiss or rumble."""
    return at_level(band(random.normal(size=round(seconds * RATE)), 100, random.choice([400, 1500, 6000])), dbfs)


def burst(random, kind):
    seconds, low, high = {"click": (0.02, 500, 6000), "knock": (0.15, 80, 600), "cough": (0.4, 250, 2000)}[kind]
    size = round(seconds * random.uniform(0.6, 1.4) * RATE)
    return at_level(np.pad(band(random.normal(size=size), low, high) * np.exp(-np.linspace(0, 4, size)), 320), -24)


def echo(random, played, delay, loss):
    """A band-limited, slightly reverberant copy, ``loss`` decibels down."""
    reverberation = random.normal(size=2400) * np.exp(-np.linspace(0, 7, 2400)) * 0.03
    reverberation[0] = 1
    size = len(played) + RATE
    copy = np.fft.irfft(np.fft.rfft(played, size) * np.fft.rfft(reverberation, size), size)
    copy = band(copy, random.uniform(100, 400), random.uniform(2000, 4000))[: len(played) + len(reverberation)]
    return np.pad(copy * gain(-loss) * np.sqrt((played**2).sum() / (copy**2).sum()), (round(delay * RATE), 0))


def with_pause(sentence, seconds):
    """Silence put in at the quietest moment of the middle third, which is usually between two words."""
    levels = _rms_by_frame(sentence)
    third = len(levels) // 3
    cut = (third + int(levels[third : 2 * third].argmin())) * 320
    return np.concatenate([sentence[:cut], np.zeros(round(seconds * RATE)), sentence[cut:]])
