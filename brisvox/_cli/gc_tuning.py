"""Garbage collection in ``brisvox serve``. A full collection pauses every call, and takes longer with more calls."""

import gc
from typing import NoReturn

import trio

from brisvox.server._core import Server

# The third threshold makes automatic full collections rare. They remain for cycles in an agent's own code.
_THRESHOLDS = 2000, 2, 500
_CALLS_PER_COLLECTION = 500


async def tune_gc(server: Server) -> NoReturn:
    """Run a full collection after every few hundred ended calls, until cancelled.

    Python starts one whenever the heap has grown, which happens as calls arrive. That is the worst time, and finds
    little: a call's objects become garbage only when it ends.
    """
    gc.freeze()
    gc.set_threshold(*_THRESHOLDS)
    collected_at = 0
    while True:
        await trio.sleep(1)
        if server.calls_ended - collected_at >= _CALLS_PER_COLLECTION:
            collected_at = server.calls_ended
            gc.collect()
