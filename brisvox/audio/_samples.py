"""Between bytes and arrays of samples from -1 to 1."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from brisvox.audio import _g711 as g711
from brisvox.audio._formats import Encoding

Samples = NDArray[np.float32]
_FULL_SCALE = np.float32(32768)


@cache
def _samples_by_code(law: Encoding) -> Samples:
    return np.array(g711.values(law), np.float32) / _FULL_SCALE


@cache
def _codes_by_sample(law: Encoding) -> NDArray[np.uint8]:
    """The nearest code for every 16-bit sample, indexed by the sample's unsigned bit pattern."""
    values = np.array(g711.values(law))
    order = np.argsort(values, kind="stable")
    borders = (values[order][1:] + values[order][:-1]) / 2
    every_sample = np.arange(65536, dtype=np.uint16).view(np.int16)
    return order[np.searchsorted(borders, every_sample, side="right")].astype(np.uint8)


def to_samples(audio: bytes, encoding: Encoding) -> Samples:
    if encoding == "pcm16":
        samples: Samples = np.frombuffer(audio, "<i2") / _FULL_SCALE
        return samples
    return _samples_by_code(encoding).take(np.frombuffer(audio, np.uint8))


def from_samples(samples: Samples, encoding: Encoding) -> bytes:
    scaled = np.rint(samples * _FULL_SCALE)
    pcm = np.minimum(np.maximum(scaled, -32768, out=scaled), 32767, out=scaled).astype("<i2")
    return bytes((pcm if encoding == "pcm16" else _codes_by_sample(encoding).take(pcm.view("<u2"))).data)
