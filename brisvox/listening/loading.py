"""Loading what is heavy, once, off the event loop."""

from importlib import import_module

from brisvox.tasks import offload

_imported: set[str] = set()  # sys.modules also lists a module that another thread is halfway through


async def load_module(name: str) -> None:
    if name not in _imported:
        await offload(lambda: import_module(name), abandon=True)
        _imported.add(name)
