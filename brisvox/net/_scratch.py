"""One buffer to read into. Allocating the largest size for each read, and shrinking it, costs more than a copy."""

import trio

SIZE = 16 * 1024
"""The most that one socket reads before the poller moves on to the next, and the most that a TLS record holds."""

_scratch = trio.lowlevel.RunVar[memoryview | None]("scratch", default=None)


def scratch() -> memoryview:
    """The running loop's. Copy what was read out of it at once."""
    if (buffer := _scratch.get()) is None:
        buffer = memoryview(bytearray(SIZE))
        _scratch.set(buffer)
    return buffer
