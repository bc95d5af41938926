"""Two Trio idioms that every package needs."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TypeVar

import trio

T = TypeVar("T")

threads_inline = trio.lowlevel.RunVar("threads_inline", default=False)
"""Set by ``brisvox.testing``: a mock clock would jump ahead while a real thread works."""


@asynccontextmanager
async def open_plain_nursery() -> AsyncIterator[trio.Nursery]:
    """A nursery from which a lone exception comes out as itself. Several at once still come as a group."""
    try:
        async with trio.open_nursery() as nursery:
            yield nursery
    except BaseExceptionGroup as group:
        if len(group.exceptions) > 1:
            raise
        error = group.exceptions[0]
    else:
        return
    context = error.__context__
    try:
        raise error
    finally:
        error.__context__ = context  # raising here would otherwise chain it to the group
        del error, context


async def offload(work: Callable[[], T], *, limiter: trio.CapacityLimiter | None = None, abandon: bool = False) -> T:
    """Run blocking ``work`` in a thread. With ``abandon``, cancellation leaves it running instead of waiting."""
    if threads_inline.get():
        await trio.lowlevel.checkpoint()
        return work()
    return await trio.to_thread.run_sync(work, limiter=limiter, abandon_on_cancel=abandon)
