"""Speech to text with Whisper."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from brisvox._tasks import offload
from brisvox.audio import Clip
from brisvox.providers.local._shared import shared

if TYPE_CHECKING:
    from brisvox.providers.local._whisper_model import WhisperModel


def _fetch(name: str) -> Path:
    from brisvox.providers.local import _convert as convert, _store as store

    return store.converted(name, convert.convert_whisper)


def _load(folder: Path) -> "WhisperModel":
    from brisvox.providers.local._whisper_model import WhisperModel

    return WhisperModel(folder)


class Whisper:
    """A ``SpeechToText`` stage that uses Whisper. ``await whisper(clip)`` also works outside a call.

    ``model`` is a Hugging Face name or a folder. ``language`` is a code such as "en"; one that the model does not know
    makes ``prepare`` raise ``ConfigError``. The process holds one copy of each model, which serves one call at a time.
    """

    def __init__(self, model: str = "openai/whisper-base", *, language: str = "en") -> None:
        self._shared = shared(model, _fetch, _load)
        self._language = language

    async def prepare(self) -> None:
        """Download the model if need be, and load it in a thread. Repeats return at once.

        Raises ``ConfigError`` if the ``local`` extra is missing, or the model cannot be fetched or read. Cancellation
        leaves a download running, but waits for a load to finish.
        """
        model = await self._shared.loaded()
        model.prompt(self._language)  # refuses a language that the model does not know

    async def __call__(self, clip: Clip) -> str:
        """The words in a clip of any format and length. Empty if it holds no speech."""
        model = await self._shared.loaded()
        texts = []
        for window in await offload(partial(model.windows, clip)):
            async with self._shared.borrow():  # for each window, so that a long clip does not hold up other calls
                texts.append(await offload(partial(model.transcribe, window, self._language)))
        return " ".join(filter(None, texts))
