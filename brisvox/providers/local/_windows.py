"""Cutting long speech into windows that fit Whisper, which reads at most 30 s."""

import numpy as np

from brisvox.audio._samples import Samples

RATE = 16_000
_LONGEST = 25 * RATE
_SEARCHED = 10 * RATE  # the end of a full window, in which a pause is looked for
_PAUSE = RATE // 5


def split(samples: Samples) -> list[Samples]:
    """Windows that fit the model, cut where it is quietest."""
    windows = []
    while len(samples) > _LONGEST:
        levels = np.abs(samples[_LONGEST - _SEARCHED : _LONGEST]).reshape(-1, _PAUSE).sum(axis=1)
        cut = _LONGEST - _SEARCHED + int(levels.argmin()) * _PAUSE + _PAUSE // 2
        windows.append(samples[:cut])
        samples = samples[cut:]
    return [*windows, samples]
