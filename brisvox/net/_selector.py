"""Which of many descriptors are ready. ``selectors`` does too much for each, so on Linux this is epoll itself."""

import select
import selectors
import sys
from collections.abc import Callable

Ready = list[tuple[int, int]]
"""Descriptors, each with the system's own flags."""

if sys.platform == "linux":
    _open = select.epoll
    READ, WRITE = select.EPOLLIN, select.EPOLLOUT
else:
    _open = selectors.DefaultSelector
    READ, WRITE = selectors.EVENT_READ, selectors.EVENT_WRITE


class Selector:
    """``poll`` takes the seconds to wait and the most descriptors to return."""

    def __init__(self) -> None:
        system = _open()
        self.descriptor = system.fileno()
        self.register: Callable[[int, int], object] = system.register
        self.unregister: Callable[[int], object] = system.unregister
        self.close = system.close
        self.poll: Callable[[float, int], Ready]
        if sys.platform == "linux":
            self.poll = system.poll
        else:
            self.poll = lambda seconds, most: [(key.fd, events) for key, events in system.select(seconds)]
