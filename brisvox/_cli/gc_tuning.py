"""When our own server process collects garbage. A full collection stops every call, for longer the more there are."""

import gc
from typing import NoReturn

import trio

from brisvox.server._core import Server

_THRESHOLDS = 2000, 2, 500  # the last leaves full collections as a safety net, for cycles in an agent's own code
_CALLS_PER_COLLECTION = 500


async def manage_collector(server: Server) -> NoReturn:
    """Python would collect in full whenever the heap grows, as when calls arrive. Ours is garbage once they end."""
    gc.freeze()
    gc.set_threshold(*_THRESHOLDS)
    collected_at = 0
    while True:
        await trio.sleep(1)
        if server.calls_ended - collected_at >= _CALLS_PER_COLLECTION:
            collected_at = server.calls_ended
            gc.collect()
