"""A call's side effects: which must not run again, and which the model has yet to hear about.

Every result reaches the model once, as an answer or as a note. A side effect is *settled* when the model had its
result and the caller then heard a whole reply in that turn.

Say ``book()`` succeeds, but the caller interrupts before hearing "Booked". The model is then likely to call ``book()``
again. Such a side effect, which was not settled when its answer was missed, its turn ended or its session was lost,
is an *orphan*. A call with the same arguments gets the orphan's result, and nothing runs.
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
            self.delivery = Delivery.TOLD
            self.answered_as = call_id

    def missed(self, now: float) -> None:
        """No answer gets the result to the model."""
        self.delivery = Delivery.OWED
        self.answered_as = None
        self.orphan(now)

    def repeated(self) -> None:
        """The model asked for it again, so the reply in this turn will be about it."""
        self.in_this_turn = True

    def turn_ended(self, now: float) -> None:
        self.in_this_turn = False
        self.orphan(now)

    def session_lost(self, now: float) -> None:
        self.answered_as = None
        self.orphan(now)

    def reply_heard(self) -> None:
        """A reply in a later turn may be about something else, so an earlier turn's orphan stays one."""
        known = self.result is not None and self.result.outcome != "unknown"
        if self.in_this_turn and self.delivery is Delivery.TOLD and known:
            self.delivery = Delivery.SETTLED
            self.orphaned_at = None

    def take_note(self) -> str:
        """The note that tells the model a late result."""
        assert self.result is not None
        self.delivery = Delivery.TOLD
        return late_note(self.call.name, self.call.arguments, self.result)


@attrs.define
class Ledger:
    """Only what the model was told is ever forgotten, oldest first. What it was not is bounded by ``full``."""

    window: float
    _effects: list[Effect] = attrs.Factory(list)

    @property
    def full(self) -> bool:
        return sum(not effect.told for effect in self._effects) >= MAX_UNTOLD

    @property
    def has_late_results(self) -> bool:
        return any(effect.is_late for effect in self._effects)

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
        effect.repeated()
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
            effect.turn_ended(now)

    def new_session(self, now: float) -> None:
        for effect in self._effects:
            effect.session_lost(now)

    def confirm(self) -> None:
        for effect in self._effects:
            effect.reply_heard()

    def take_notes(self) -> list[str]:
        return [effect.take_note() for effect in self._effects if effect.is_late]
