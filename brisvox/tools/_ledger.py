"""A call's side effects: which must not run again, and which the model has yet to hear about.

Every result reaches the model once, as an answer or as a note. A side effect is *settled* when the model had its
result and the caller then heard a whole reply in that turn. One that is not settled when its answer is missed, its
turn ends or its session is lost is an *orphan*: the model is likely to ask for it again.
"""

import enum
from collections.abc import Collection

import attrs

from brisvox._types.tools import ToolCall
from brisvox.tools._results import Result, late_note

MAX_UNTOLD = 64
MAX_EFFECTS = 256
MAX_SIZE = 4 * 1024 * 1024


class Delivery(enum.Enum):
    AWAITED = enum.auto()  # its round is open
    OWED = enum.auto()  # the answer went without it, or was dropped, so it goes as a note
    TOLD = enum.auto()
    SETTLED = enum.auto()


@attrs.define(eq=False)
class Effect:
    call: ToolCall
    fingerprint: bytes = attrs.field(repr=False)
    result: Result | None = None
    delivery: Delivery = Delivery.AWAITED
    answered_as: str | None = None
    """The call id, in the current session, whose answer carried the result."""
    in_this_turn: bool = True
    orphaned_at: float | None = None

    @property
    def told(self) -> bool:
        return self.delivery in (Delivery.TOLD, Delivery.SETTLED)

    @property
    def failed(self) -> bool:
        return self.result is not None and self.result.outcome == "failed"

    @property
    def is_late(self) -> bool:
        """A note about it is waiting."""
        return self.delivery is Delivery.OWED and self.result is not None

    @property
    def size(self) -> int:
        return len(self.call.arguments) + len(self.fingerprint) + (len(self.result.output) if self.result else 0)

    def orphan(self, now: float) -> None:
        if self.orphaned_at is None and self.delivery is not Delivery.SETTLED:
            self.orphaned_at = now

    def finish(self, result: Result, now: float) -> None:
        self.result = result
        if self.orphaned_at is not None or result.outcome == "unknown":
            self.orphaned_at = now  # the window must not run out while the tool is still working

    def answered(self, call_id: str | None) -> None:
        """The result went to the model in the answer to this call, or to a repeat of it."""
        if not self.told:
            self.delivery, self.answered_as = Delivery.TOLD, call_id

    def missed(self, now: float) -> None:
        """No answer gets the result to the model."""
        self.delivery, self.answered_as = Delivery.OWED, None
        self.orphan(now)


@attrs.define
class Ledger:
    """Only what the model was told is ever forgotten, oldest first. What it was not is bounded by ``full``."""

    window: float
    _effects: list[Effect] = attrs.Factory(list)

    @property
    def full(self) -> bool:
        return sum(not effect.told for effect in self._effects) >= MAX_UNTOLD

    def add(self, effect: Effect) -> None:
        self._effects.append(effect)
        size = sum(each.size for each in self._effects)
        for oldest in [each for each in self._effects if each.told]:
            if len(self._effects) <= MAX_EFFECTS and size <= MAX_SIZE:
                break
            self._effects.remove(oldest)
            size -= oldest.size

    def discard(self, effect: Effect) -> None:
        """It never started."""
        self._effects.remove(effect)

    def original(
        self, fingerprint: bytes, now: float, *, repeatable: bool, besides: Collection[Effect]
    ) -> Effect | None:
        """The side effect that a new call would repeat. ``besides`` are those of its own response."""
        same = (each for each in reversed(self._effects) if each.fingerprint == fingerprint and each not in besides)
        guarded = [effect for effect in same if self._guards(effect, now, repeatable)]
        if not guarded:
            return None
        effect = min(guarded, key=lambda each: each.failed)
        effect.in_this_turn = True
        return effect

    def _guards(self, effect: Effect, now: float, repeatable: bool) -> bool:
        if effect.failed and effect.told:
            return False  # a model that knows of the failure means to try again
        if effect.in_this_turn and not repeatable:
            return True
        return effect.orphaned_at is not None and (not effect.told or now < effect.orphaned_at + self.window)

    def withdraw(self, call_ids: Collection[str], now: float) -> list[Effect]:
        """The provider dropped the answers to these calls. Returns the side effects that now need a note."""
        dropped = [each for each in self._effects if each.delivery is Delivery.TOLD and each.answered_as in call_ids]
        for effect in dropped:
            effect.missed(now)
        return dropped

    def new_turn(self, now: float) -> None:
        self._effects = [effect for effect in self._effects if effect.delivery is not Delivery.SETTLED]
        for effect in self._effects:
            effect.in_this_turn = False
            effect.orphan(now)

    def new_session(self, now: float) -> None:
        for effect in self._effects:
            effect.answered_as = None
            effect.orphan(now)

    def confirm(self) -> None:
        """A reply in a later turn may be about something else, so an earlier turn's orphan stays one."""
        for effect in self._effects:
            known = effect.result is not None and effect.result.outcome != "unknown"
            if effect.in_this_turn and effect.delivery is Delivery.TOLD and known:
                effect.delivery, effect.orphaned_at = Delivery.SETTLED, None

    def take_notes(self) -> list[str]:
        notes = []
        for effect in self._effects:
            if effect.delivery is Delivery.OWED and effect.result:
                effect.delivery = Delivery.TOLD
                notes.append(late_note(effect.call.name, effect.call.arguments, effect.result))
        return notes
