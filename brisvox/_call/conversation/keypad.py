"""Groups keypad digits."""

from collections.abc import Callable
from math import inf

import attrs
import trio

from brisvox._types.agent import Keypad


@attrs.define
class _Collector:
    length: int | None
    digits: str = ""
    done: trio.Event = attrs.Factory(trio.Event)


class Keys:
    """A group goes to whoever is collecting one, or else to ``on_group``."""

    def __init__(self, rules: Callable[[], Keypad], on_group: Callable[[str], None], wake: Callable[[], None]) -> None:
        self.pressed_at, self.presses = -inf, 0
        self._rules, self._on_group, self._wake = rules, on_group, wake
        self._digits = ""
        self._collector: _Collector | None = None

    @property
    def collecting(self) -> bool:
        return self._collector is not None and not self._collector.done.is_set()

    def press(self, digit: str, now: float) -> None:
        self.pressed_at, self.presses = now, self.presses + 1
        if digit == self._rules().terminator:
            self._end_group()
        else:
            self._digits += digit
            self._end_if_full()
        self._wake()

    def advance(self, now: float) -> float:
        if self._digits and now >= self.pressed_at + self._rules().pause:
            self._end_group()
        return self.pressed_at + self._rules().pause if self._digits else inf

    async def collect(self, length: int | None, wait: float) -> str:
        """A later collector takes over from an earlier one, which gets nothing."""
        self.close()
        collector = self._collector = _Collector(length)
        try:
            self._end_if_full()
            with trio.move_on_after(wait):
                await collector.done.wait()
            if self._digits:  # the pause between keys bounds the rest
                await collector.done.wait()
            return collector.digits
        finally:
            if self._collector is collector:
                # Cancelled part way through a PIN, of which neither half may go to the model.
                self._collector = collector if self._digits else None
                collector.done.set()
            self._wake()

    def close(self) -> None:
        if self._collector is not None:
            self._collector.done.set()
            self._collector = None

    def _end_if_full(self) -> None:
        if len(self._digits) >= ((self._collector and self._collector.length) or self._rules().length):
            self._end_group()

    def _end_group(self) -> None:
        digits, self._digits = self._digits, ""
        if not digits:
            return
        if self._collector is None:
            self._on_group(digits)
        else:
            self._collector.digits = digits[: self._collector.length]
            self.close()
