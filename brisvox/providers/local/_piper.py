"""Text to speech with Piper, which is licensed under the GPL."""

import json
import re
from pathlib import Path

from brisvox._tasks import offload
from brisvox.audio import AudioFormat, Clip, pcm16
from brisvox.errors import ConfigError
from brisvox.providers.cascade._languages import checked_language, primary
from brisvox.providers.local._shared import THREADS, shared

_PAUSE = 0.15  # after a sentence; Piper leaves almost none
_ENDS = tuple(".!?\u0964\u061f\u3002\uff01\uff1f")
_VOICES = """en_US-ljspeech-medium en_GB-cori-high ar_JO-kareem-medium ca_ES-upc_ona-medium cs_CZ-jirka-medium
    da_DK-talesyntese-medium de_DE-thorsten-medium es_ES-davefx-medium es_MX-ald-medium fi_FI-harri-medium
    fr_FR-siwis-medium hi_IN-pratham-medium hu_HU-anna-medium it_IT-paola-medium nl_NL-mls-medium
    no_NO-talesyntese-medium pl_PL-gosia-medium pt_BR-faber-medium ro_RO-mihai-medium ru_RU-irina-medium
    sv_SE-nst-medium tr_TR-dfki-medium uk_UA-ukrainian_tts-medium vi_VN-vais1000-medium zh_CN-huayan-medium""".split()  # noqa: SIM905


def _language_of(voice: str) -> str | None:
    match = re.match(r"[a-z]{2,3}_[A-Z]{2}(?=-)", Path(voice).name)
    return checked_language(match[0]) if match else None


def _voice_for(language: str) -> str:
    spoken = [voice for voice in _VOICES if voice.startswith(f"{primary(language)}_")]
    if spoken:
        return next((voice for voice in spoken if _language_of(voice) == language), spoken[0])
    raise ConfigError(
        f"Piper has no default voice for the language {language}: name one from rhasspy/piper-voices, as in"
        " text_to_speech=Piper(name), or choose another voice stage"
    )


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
        from piper_tts import PiperConfig, PiperVoice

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
        return Clip(audio + pause if text.endswith(_ENDS) else audio, self.format)


class Piper:
    """A ``TextToSpeech`` stage that uses Piper. ``await piper(text)`` also works outside a call.

    ``voice`` is a name from ``rhasspy/piper-voices``, or an ``.onnx`` file with its ``.onnx.json`` beside it. Without
    one, ``language`` chooses it, and the default is English. A language that has no default voice, or is not that of
    ``voice``, raises ``ConfigError``. The process holds one copy of each voice.
    """

    def __init__(self, voice: str | None = None, *, language: str | None = None) -> None:
        language = checked_language(language)
        self.voice = voice or _voice_for(language or "en")
        self.language = (voice and _language_of(voice)) or language
        if language and primary(language) != primary(self.language or language):
            raise ConfigError(f"the Piper voice {voice} does not speak {language}: leave it out, or name one that does")
        self._chosen = voice
        self._shared = shared(self.voice, _fetch, _Voice)

    def with_language(self, language: str) -> "Piper":
        """The voice for that language, unless one was named."""
        return Piper(self._chosen, language=language)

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
