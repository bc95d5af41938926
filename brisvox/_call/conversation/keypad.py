"""Groups keypad digits."""

from math import inf

from brisvox._call.requests import Collection
from brisvox._types.agent import Keypad


class DigitGroups:
    """A finished group goes to whoever is collecting one. Any other is returned by the method that finished it."""

    def __init__(self) -> None:
        self.pressed_at = -inf
        self.presses = 0
        self._digits = ""
        self._collection: Collection | None = None

    @property
    def collecting(self) -> bool:
        return self._collection is not None and not self._collection.finished

    def press(self, key: str, rules: Keypad, now: float) -> str:
        self.pressed_at = now
        self.presses += 1
        if key == rules.terminator:
            return self._end_group()
        self._digits += key
        return self._end_if_full(rules)

    def expire(self) -> str:
        """The deadline has come: the pause has ended the group, or no key came."""
        group = self._end_group()
        self._end_collection()
        return group

    def deadline(self, rules: Keypad) -> float:
        if self._digits:
            return self.pressed_at + rules.pause
        return inf if self._collection is None else self._collection.give_up_at

    def start_collecting(self, collection: Collection, rules: Keypad) -> None:
        """A later collection takes over from an earlier one, which gets nothing."""
        self._end_collection()
        self._collection = collection
        self._end_if_full(rules)

    def stop_collecting(self, collection: Collection) -> None:
        """If the caller is part way through a PIN, the collection stays, so that neither half goes to the model."""
        collection.finish()
        if collection is self._collection and not self._digits:
            self._collection = None

    def close(self) -> None:
        self._digits = ""
        self._end_collection()

    def _end_if_full(self, rules: Keypad) -> str:
        length = (self._collection and self._collection.length) or rules.length
        return self._end_group() if len(self._digits) >= length else ""

    def _end_group(self) -> str:
        group = self._digits
        self._digits = ""
        if group and self._collection is not None:
            self._end_collection(group)
            return ""
        return group

    def _end_collection(self, digits: str = "") -> None:
        if self._collection is not None:
            self._collection.finish(digits)
            self._collection = None
