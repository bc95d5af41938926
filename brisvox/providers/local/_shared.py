"""Models that every call in the process shares."""

import os
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Generic, TypeVar

import trio

from brisvox._tasks import offload
from brisvox.errors import ConfigError, missing_extra

M = TypeVar("M")

THREADS = max(1, min(4, (os.cpu_count() or 1) // 2))
"""For each model. The chat model and the voice run at the same time, and the event loop must not wait for a core."""

_EXTRA = ("ctranslate2", "huggingface_hub", "jinja2", "piper", "safetensors", "tokenizers")


class SharedModel(Generic[M]):
    """A model that is loaded once, then used by one call at a time, in order of arrival.

    ``fetch`` gets its files onto the disk, and ``load`` reads them. Both block.
    """

    def __init__(self, name: str, fetch: Callable[[str], Path], load: Callable[[Path], M]) -> None:
        self._name, self._fetch, self._load = name, fetch, load
        self._queue = trio.lowlevel.RunVar[trio.StrictFIFOLock | None]("model_queue", default=None)
        self.model: M | None = None

    async def loaded(self) -> M:
        if self.model is not None:
            return self.model
        async with self.turn() as model:
            return model

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[M]:
        """Keep a turn to a bounded piece of work: other calls are waiting."""
        if (queue := self._queue.get()) is None:
            self._queue.set(queue := trio.StrictFIFOLock())
        async with queue:
            if self.model is None:
                if not all(map(find_spec, _EXTRA)):
                    raise missing_extra("running speech models on this machine", "local")
                with _load_errors(self._name):
                    # A download is too long to wait for. A load is not, and would abort a process that exits under it.
                    path = await offload(lambda: self._fetch(self._name), abandon=True)
                    self.model = await offload(lambda: self._load(path))
            yield self.model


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
