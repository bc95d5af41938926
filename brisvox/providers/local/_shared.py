"""Models that every call in the process shares."""

import os
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Generic, TypeVar

import trio

from brisvox._loading import ModelLoader
from brisvox.errors import ConfigError, missing_extra

M = TypeVar("M")

THREADS = max(1, min(4, (os.cpu_count() or 1) // 2))
"""Threads for each model: half the cores, because the chat model and the voice run at once, beside the event loop."""

_EXTRA = ("ctranslate2", "huggingface_hub", "jinja2", "piper", "safetensors", "tokenizers")


class SharedModel(Generic[M]):
    """A model that is loaded once, then used by one call at a time, in order of arrival.

    ``fetch`` gets its files onto the disk, and ``load`` reads them. Both block.
    """

    def __init__(self, name: str, fetch: Callable[[str], Path], load: Callable[[Path], M]) -> None:
        self._name = name
        self._fetch = fetch
        self._loader = ModelLoader(self._fetch_if_installed, load)
        self._queue = trio.lowlevel.RunVar[trio.StrictFIFOLock | None]("model_queue", default=None)

    @property
    def model(self) -> M | None:
        """None until it is loaded."""
        return self._loader.model

    async def loaded(self) -> M:
        """The model, for work that needs no exclusive use of it. Raises ``ConfigError`` if it cannot be loaded."""
        with _load_errors(self._name):
            return await self._loader.get()

    @asynccontextmanager
    async def borrow(self) -> AsyncIterator[M]:
        """Exclusive use of the model. Do one bounded piece of work with it, since other calls may be waiting."""
        queue = self._queue.get() or trio.StrictFIFOLock()
        self._queue.set(queue)
        async with queue:
            yield await self.loaded()

    def _fetch_if_installed(self) -> Path:
        if not all(map(find_spec, _EXTRA)):
            raise missing_extra("running speech models on this machine", "local")
        return self._fetch(self._name)


@contextmanager
def _load_errors(name: str) -> Iterator[None]:
    try:
        yield
    except ConfigError:
        raise
    except Exception as error:  # the runtimes have no common exception for a file that they cannot use
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
        raise ConfigError(f"cannot load the model {name} ({cause}): check its files") from error


_models: dict[tuple[str, object], SharedModel[Any]] = {}


def shared(name: str, fetch: Callable[[str], Path], load: Callable[[Path], M]) -> SharedModel[M]:
    """The process's one copy of a model, so that making a provider for each call costs nothing."""
    return _models.setdefault((name, load), SharedModel(name, fetch, load))
