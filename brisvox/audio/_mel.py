"""Whisper's log-mel spectrogram of 16 kHz audio, which Smart Turn reads too."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from brisvox.audio._samples import Samples

_WIDTH = 400  # samples in a frame
_HOP = 160  # samples from one frame to the next
_TOP_HERTZ = 8000
_HANN = np.hanning(_WIDTH + 1)[:-1].astype(np.float32)


@cache
def _filters(bands: int) -> Samples:
    """Triangles of equal area on Slaney's mel scale: linear up to 1 kHz (15 mel), then 27 mel to a factor of 6.4."""
    mels = np.linspace(0, 15 + 27 * np.log(_TOP_HERTZ / 1000) / np.log(6.4), bands + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * 6.4 ** ((mels - 15) / 27))
    bins = np.linspace(0, _TOP_HERTZ, _WIDTH // 2 + 1)
    corners = sliding_window_view(edges, 3)
    return np.array([np.interp(bins, hertz, [0, 2 / (hertz[2] - hertz[0]), 0]) for hertz in corners], np.float32)


def log_mel(samples: Samples, bands: int = 80) -> Samples:
    """One row for each band, and one column for each 10 ms."""
    frames = sliding_window_view(np.pad(samples, _WIDTH // 2, mode="reflect"), _WIDTH)[::_HOP][:-1]
    power = np.abs(np.fft.rfft(frames * _HANN)) ** 2
    # A matrix product would wake BLAS's threads, which then spin on the cores that calls and models need.
    band_power = np.einsum("bf,tf->bt", _filters(bands), power)
    decades = np.log10(np.maximum(band_power, 1e-10))
    return np.ascontiguousarray((np.maximum(decades, decades.max() - 8) + 4) / 4, np.float32)
