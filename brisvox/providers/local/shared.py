"""Models that every call in the process shares."""

import os
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.util import find_spec
from typing import Any, Generic, TypeVar

import trio

from brisvox.errors import ConfigError, missing_extra
from brisvox.tasks import offload

M = TypeVar("M")

THREADS = max(1, min(4, (os.cpu_count() or 1) // 2))
"""For each model. The chat model and the voice run at the same time, and the event loop must not wait for a core."""

_EXTRA = ("ctranslate2", "huggingface_hub", "jinja2", "piper", "safetensors", "tokenizers")


class SharedModel(Generic[M]):
    """A model that is loaded once, then used by one call at a time, in order of arrival."""

    def __init__(self, load: Callable[[str], M], name: str) -> None:
        self._load, self._name = load, name
        self._loading = threading.Lock()  # a load goes on when the task that began it is cancelled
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
            yield self.model or await offload(self._load_once, abandon=True)

    def _load_once(self) -> M:
        with self._loading:
            if self.model is None:
                if not all(map(find_spec, _EXTRA)):
                    raise missing_extra("running speech models on this machine", "local")
                self.model = self._checked_load()
            return self.model

    def _checked_load(self) -> M:
        try:
            return self._load(self._name)
        except ConfigError:
            raise
        except Exception as error:  # the runtimes have no common exception for a file that they cannot use
            cause = f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
            raise ConfigError(f"cannot load the model {self._name} ({cause}): check its files") from error


_models: dict[tuple[object, str], SharedModel[Any]] = {}


def shared(load: Callable[[str], M], name: str) -> SharedModel[M]:
    """The process's one copy of a model, so that making a provider for each call costs nothing."""
    return _models.setdefault((load, name), SharedModel(load, name))
