"""Whisper's log-mel spectrogram of 16 kHz audio."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from brisvox.audio._samples import Samples

_WIDTH, _HOP, _BANDS, _TOP = 400, 160, 80, 8000


def _triangles() -> Samples:
    """Filters of equal area on Slaney's mel scale: linear up to 1 kHz (15 mel), then 27 mel to a factor of 6.4."""
    mels = np.linspace(0, 15 + 27 * np.log(_TOP / 1000) / np.log(6.4), _BANDS + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * 6.4 ** ((mels - 15) / 27))
    bins = np.linspace(0, _TOP, _WIDTH // 2 + 1)
    corners = sliding_window_view(edges, 3)
    return np.array([np.interp(bins, hertz, [0, 2 / (hertz[2] - hertz[0]), 0]) for hertz in corners], np.float32)


_FILTERS = _triangles()
_HANN = np.hanning(_WIDTH + 1)[:-1].astype(np.float32)


def log_mel(samples: Samples) -> Samples:
    """80 bands by one column for each 10 ms."""
    frames = sliding_window_view(np.pad(samples, _WIDTH // 2, mode="reflect"), _WIDTH)[::_HOP][:-1]
    power = np.abs(np.fft.rfft(frames * _HANN)) ** 2
    bands = np.einsum("bf,tf->bt", _FILTERS, power)  # matmul would wake a BLAS thread on every core
    decades = np.log10(np.maximum(bands, 1e-10))
    return np.asarray((np.maximum(decades, decades.max() - 8) + 4) / 4, np.float32)
