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
from brisvox.providers.cascade._work import Work, current_work

M = TypeVar("M")

THREADS = max(1, min(4, (os.cpu_count() or 1) // 2))
"""Threads for each model: half the cores, because the chat model and the voice run at once, beside the event loop."""

LANES = 2
"""How many pieces of work a model must be able to do at once: one that is needed, and one that is early."""

_EXTRA = ("ctranslate2", "huggingface_hub", "jinja2", "piper_tts", "safetensors", "tokenizers")


class _Lanes:
    """Needed work never waits for early work, which has a lane of its own and starts only when both are free."""

    def __init__(self) -> None:
        self._needed = trio.StrictFIFOLock()
        self._early = trio.Lock()
        self._freed = trio.Event()

    @asynccontextmanager
    async def use(self, work: Work | None) -> AsyncIterator[None]:
        while work is not None and work.early and (self._needed.locked() or self._early.locked()):
            await _either(work.needed, self._freed)
        if work is not None and work.early:
            await trio.lowlevel.checkpoint_if_cancelled()
            lane: trio.Lock | trio.StrictFIFOLock = self._early
            lane.acquire_nowait()
        else:
            lane = self._needed
            await lane.acquire()
        try:
            yield
        finally:
            lane.release()
            self._freed.set()
            self._freed = trio.Event()


async def _either(*events: trio.Event) -> None:
    async def wait(event: trio.Event) -> None:
        await event.wait()
        nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        for event in events:
            nursery.start_soon(wait, event)


class SharedModel(Generic[M]):
    """A model that is loaded once, then used by one call at a time, in order of arrival, and by one draft.

    ``fetch`` gets its files onto the disk, and ``load`` reads them. Both block.
    """

    def __init__(self, name: str, fetch: Callable[[str], Path], load: Callable[[Path], M]) -> None:
        self._name = name
        self._fetch = fetch
        self._loader = ModelLoader(self._fetch_if_installed, load)
        self._lanes = trio.lowlevel.RunVar[_Lanes | None]("model_lanes", default=None)

    @property
    def model(self) -> M | None:
        """None until it is loaded."""
        return self._loader.model

    async def loaded(self) -> M:
        """The model, for work that need not wait its turn. Raises ``ConfigError`` if it cannot be loaded."""
        with _load_errors(self._name):
            return await self._loader.get()

    @asynccontextmanager
    async def borrow(self) -> AsyncIterator[M]:
        """A turn at the model. Do one bounded piece of work with it, since other calls may be waiting."""
        lanes = self._lanes.get() or _Lanes()
        self._lanes.set(lanes)
        async with lanes.use(current_work.get()):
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
