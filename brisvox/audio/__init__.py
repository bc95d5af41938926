"""Audio formats and conversion. Audio is always mono.

``samples``, ``resample`` and ``files`` import numpy; a call whose ends agree on G.711 never loads them.
"""

from brisvox.audio.convert import Converter
from brisvox.audio.formats import ALAW, MULAW, PCM_8K, PCM_16K, PCM_24K, AudioFormat, Clip, Encoding, pcm16
from brisvox.audio.level import level_meter

__all__ = [
    "ALAW",
    "MULAW",
    "PCM_8K",
    "PCM_16K",
    "PCM_24K",
    "AudioFormat",
    "Clip",
    "Converter",
    "Encoding",
    "level_meter",
    "pcm16",
]
