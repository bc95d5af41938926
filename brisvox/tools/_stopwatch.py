"""Timing the application's code on the event loop, where it holds up the audio of every call."""

import time
import types
from collections.abc import Awaitable, Callable, Generator, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import attrs

from brisvox._tasks import threads_inline

T = TypeVar("T")
TOO_LONG = 0.1


@attrs.define
class Stopwatch:
    """Calls ``blocked`` with the seconds of the first step that takes too long. Nothing else on the loop is timed."""

    _blocked: Callable[[float], None]
    _told: bool = False

    @contextmanager
    def step(self) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            seconds = time.perf_counter() - start
            # On a mock clock, real time means nothing, and plain functions run on the loop as well.
            if seconds > TOO_LONG and not self._told and not threads_inline.get():
                self._told = True
                self._blocked(seconds)

    @types.coroutine
    def each_step(self, work: Awaitable[T]) -> Generator[Any, Any, T]:
        """Await ``work``, and time it from each checkpoint to the next."""
        steps = work.__await__()
        resume: Callable[[], Any] = partial(next, steps)
        while True:
            try:
                with self.step():
                    request = resume()
            except StopIteration as stop:
                result: T = stop.value
                return result
            try:
                resume = partial(steps.send, (yield request))
            except BaseException as error:  # noqa: BLE001 - it is raised inside the work, as by a plain await
                resume = partial(steps.throw, error)
