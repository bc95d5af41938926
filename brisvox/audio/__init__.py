"""Audio formats and conversion. Audio is always mono.

numpy is imported only to change a sample rate or to encode G.711, so a call whose two ends agree on G.711 never loads
it.
"""

from brisvox.audio._convert import Converter
from brisvox.audio._formats import ALAW, MULAW, PCM_8K, PCM_16K, PCM_24K, AudioFormat, Clip, Encoding, pcm16
from brisvox.audio._level import level_meter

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
