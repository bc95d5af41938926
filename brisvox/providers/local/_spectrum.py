"""Audio as Whisper wants it: windows of at most 30 s, as log-mel spectrograms."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from brisvox.audio._samples import Samples

RATE = 16_000
_FFT, _HOP = 400, 160
_LONGEST, _SEARCHED, _PAUSE = 25 * RATE, 10 * RATE, RATE // 5


def split(samples: Samples) -> list[Samples]:
    """Windows that fit the model, cut where it is quietest."""
    windows = []
    while len(samples) > _LONGEST:
        levels = np.abs(samples[_LONGEST - _SEARCHED : _LONGEST]).reshape(-1, _PAUSE).sum(axis=1)
        cut = _LONGEST - _SEARCHED + int(levels.argmin()) * _PAUSE + _PAUSE // 2
        windows.append(samples[:cut])
        samples = samples[cut:]
    return [*windows, samples]


@cache
def _mel_filters(bands: int) -> Samples:
    """Triangles of equal area on Slaney's scale, which is linear up to 1 kHz (15 mels) and logarithmic above."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2000) / step, bands + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * step))
    bins = np.fft.rfftfreq(_FFT, 1 / RATE)
    triangles = [
        np.interp(bins, corners, [0, 2 / (corners[2] - corners[0]), 0]) for corners in sliding_window_view(edges, 3)
    ]
    return np.array(triangles, np.float32)


def log_mel(samples: Samples, seconds: int, bands: int) -> Samples:
    """The spectrogram of ``samples`` followed by silence, ``seconds`` in all."""
    padded = np.pad(np.pad(samples, (0, seconds * RATE - len(samples))), _FFT // 2, "reflect")
    frames = sliding_window_view(padded, _FFT)[::_HOP][:-1] * np.hanning(_FFT + 1)[:-1].astype(np.float32)
    # einsum, because a matrix product would wake BLAS's threads, which then spin on the cores that the models need.
    power = np.einsum("bf,tf->bt", _mel_filters(bands), np.abs(np.fft.rfft(frames)) ** 2)
    levels = np.log10(np.maximum(power, 1e-10))
    return np.ascontiguousarray((np.maximum(levels, levels.max() - 8) + 4) / 4, np.float32)
