"""Reading audio files."""

from os import PathLike

import numpy as np
import soundfile

from brisvox.audio._formats import Clip, pcm16
from brisvox.audio._samples import from_samples
from brisvox.errors import ConfigError

MAX_SECONDS = 600


def read_clip(path: str | PathLike[str]) -> Clip:
    """Read a WAV, FLAC, MP3, Ogg or AIFF file as PCM16 at its own rate, mixed to mono. Blocks.

    Raises ``ConfigError`` if the file cannot be read, is not audio, or is longer than ten minutes.
    """
    try:
        with open(path, "rb") as file, soundfile.SoundFile(file) as sound:
            if sound.frames > MAX_SECONDS * sound.samplerate:
                raise ConfigError(f"{path} is longer than {MAX_SECONDS // 60} minutes: give a shorter recording")
            channels = sound.read(sound.frames, dtype="float32", always_2d=True)
            rate = sound.samplerate
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}; check the path") from None
    except soundfile.LibsndfileError as error:
        cause = error.error_string.rstrip(".")
        raise ConfigError(f"cannot read {path} as audio ({cause}): save it as WAV, FLAC, MP3 or Ogg") from None
    return Clip(from_samples(np.nan_to_num(channels).mean(axis=1), "pcm16"), pcm16(rate))
