"""Garbage collection in the command. A full collection pauses every call, and takes longer with more calls."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

# An ended call leaves no cycles. So full collections are made rare, and remain for cycles in an agent's own code.
_THRESHOLDS = 2000, 2, 2000
_CALLS_BETWEEN = 6
_CHECK_EVERY = 0.1


@contextmanager
def importing() -> Iterator[None]:
    """Imports make little garbage, and looking for it takes an eighth of the start-up."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def tune_gc() -> None:
    """Call this once start-up is over."""
    gc.freeze()
    gc.set_threshold(*_THRESHOLDS)


async def collect_as_calls_end(calls_ended: Callable[[], int]) -> NoReturn:
    """Keep the young generations small. Python counts only their growth, to which an ending call is a decrease.

    So while as many calls end as begin, it would wait until every call was young, and then pause for all of them.
    """
    import trio  # not above, where it would come before ``importing``

    collected_at = 0
    while True:
        await trio.sleep(_CHECK_EVERY)
        if calls_ended() >= collected_at + _CALLS_BETWEEN:
            collected_at = calls_ended()
            gc.collect(1)
