"""Loading modules and models once, in a thread, so that calls in progress do not stall."""

import threading
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Generic, TypeVar

import trio

from brisvox._tasks import offload

M = TypeVar("M")

_imported: set[str] = set()  # sys.modules will not do: it also lists a module that a thread is halfway through


async def load_module(name: str) -> None:
    """Import a slow module in a thread. Repeats return at once."""
    if name not in _imported:
        await offload(partial(import_module, name))
        _imported.add(name)


def hub_file(repository: str, file: str) -> Path:
    """A file from Hugging Face, which needs the network only the first time. Blocks, and raises the hub's errors."""
    import huggingface_hub

    cached = huggingface_hub.try_to_load_from_cache(repository, file)
    return Path(cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(repository, file))


class ModelLoader(Generic[M]):
    """Loads a model once, however many tasks ask for it. A load that fails is tried again by the next to ask.

    ``fetch`` gets the model's files onto the disk, and ``load`` reads them. Both block, and run in a thread.
    """

    def __init__(self, fetch: Callable[[], Path], load: Callable[[Path], M]) -> None:
        self._fetch = fetch
        self._load = load
        self._task_lock = trio.lowlevel.RunVar[trio.Lock | None]("model_loader", default=None)
        self._thread_lock = threading.Lock()  # for Trio runs in several threads, each with its own task lock
        self.model: M | None = None

    async def get(self) -> M:
        """The model. Cancellation leaves a download running, but waits for a load to finish."""
        if self.model is not None:
            return self.model
        lock = self._task_lock.get() or trio.Lock()
        self._task_lock.set(lock)
        async with lock:
            if self.model is not None:
                return self.model
            path = await offload(self._fetch, abandon=True)
            # Not abandoned, because a model runtime aborts the process if Python exits during a load.
            return await offload(partial(self._load_once, path))

    def _load_once(self, path: Path) -> M:
        with self._thread_lock:
            if self.model is None:
                self.model = self._load(path)
            return self.model
