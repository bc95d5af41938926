"""Text to speech with Piper, which is licensed under the GPL."""

import json
import re
from pathlib import Path

from brisvox._tasks import offload
from brisvox.audio import AudioFormat, Clip, pcm16
from brisvox.errors import ConfigError
from brisvox.providers.local._shared import THREADS, shared

_PAUSE = 0.15  # after a sentence; Piper leaves almost none


def _fetch(voice: str) -> Path:
    from brisvox.providers.local._store import fetch

    if voice.endswith(".onnx") and Path(voice).is_file():
        source = str(Path(voice).parent)
        file = Path(voice).name
    elif match := re.fullmatch(r"(([a-z]+)_[A-Z]+)-(\w+)-(\w+)", voice):
        locale, language, speaker, quality = match.groups()
        source = "rhasspy/piper-voices"
        file = f"{language}/{locale}/{speaker}/{quality}/{voice}.onnx"
    else:
        raise ConfigError(f"{voice} is not a Piper voice: give a name such as en_US-john-medium, or an .onnx file")
    fetch(source, f"{file}.json")
    return fetch(source, file)


class _Voice:
    def __init__(self, model: Path) -> None:
        import onnxruntime
        from piper import PiperConfig, PiperVoice

        config = Path(f"{model}.json")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = THREADS  # PiperVoice.load would take every core
        session = onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])
        self._voice = PiperVoice(session, PiperConfig.from_dict(json.loads(config.read_bytes())))
        self.format = pcm16(self._voice.config.sample_rate)
        self.speak("Hello.")

    def speak(self, text: str) -> Clip:
        pause = self.format.silence(self.format.size(_PAUSE))
        audio = pause.join(sentence.audio_int16_bytes for sentence in self._voice.synthesize(text))
        return Clip(audio + pause if text.endswith(tuple(".!?")) else audio, self.format)


class Piper:
    """A ``TextToSpeech`` stage that uses Piper. ``await piper(text)`` also works outside a call.

    ``voice`` is a name from ``rhasspy/piper-voices``, or an ``.onnx`` file with its ``.onnx.json`` beside it. The
    process holds one copy of each voice, which speaks for one call at a time.
    """

    def __init__(self, voice: str = "en_US-ljspeech-medium") -> None:
        self.voice = voice
        self._shared = shared(voice, _fetch, _Voice)

    @property
    def format(self) -> AudioFormat:
        """PCM16 at the voice's own rate. Raises ``ConfigError`` until the voice is loaded."""
        if self._shared.model is None:
            raise ConfigError("a voice's format is not known until it is loaded: await prepare() first")
        return self._shared.model.format

    async def prepare(self) -> None:
        """Download the model if need be, and load it in a thread. Repeats return at once.

        Raises ``ConfigError`` if the ``local`` extra is missing, or the model cannot be fetched or read. Cancellation
        leaves a download running, but waits for a load to finish.
        """
        await self._shared.loaded()

    async def __call__(self, text: str) -> Clip:
        """The audio of ``text``. Cancellation waits for synthesis that has begun."""
        async with self._shared.borrow() as voice:
            return await offload(lambda: voice.speak(text))
