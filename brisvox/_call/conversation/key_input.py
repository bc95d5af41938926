"""Where the caller's keypad digits go."""

from collections.abc import Callable

import attrs

from brisvox._call.conversation.keypad import DigitGroups
from brisvox._call.inputs import Input, TextTyped
from brisvox._call.requests import Collection
from brisvox._call.shared.current_agent import CurrentAgent
from brisvox._call.shared.reporter import Reporter
from brisvox._types.events import DigitsPressed


@attrs.define(kw_only=True, eq=False)
class KeyInput:
    _digits: DigitGroups
    _agent: CurrentAgent
    _reporter: Reporter
    _post: Callable[[Input], None]

    def press(self, key: str, now: float) -> None:
        self._pass_on(self._digits.press(key, self._agent.keypad, now))

    def start_collecting(self, collection: Collection) -> None:
        self._digits.start_collecting(collection, self._agent.keypad)

    def stop_collecting(self, collection: Collection) -> None:
        self._digits.stop_collecting(collection)

    def call_ended(self) -> None:
        self._digits.close()

    def expire(self, now: float) -> bool:
        """A rule. Returns whether it did anything."""
        if now < self.deadline(now):
            return False
        self._pass_on(self._digits.expire())
        return True

    def deadline(self, now: float) -> float:
        return self._digits.deadline(self._agent.keypad)

    def _pass_on(self, group: str) -> None:
        """A group that nobody collected."""
        if not group:
            return
        self._reporter.emit(DigitsPressed(group))
        if self._agent.keypad.in_report:
            self._reporter.add_digits(group)
        if self._agent.keypad.to_model:
            self._post(TextTyped(f"[keypad] {group}"))
