"""A call's side effects: which must not run again, and which the model has yet to hear about.

Every result reaches the model once, as an answer or as a note. A side effect is *settled* when the model had its
result and the caller then heard a whole reply in that turn.

Say ``book()`` succeeds, but the caller interrupts before hearing "Booked". The model is then likely to call ``book()``
again. Such a side effect, which was not settled when its answer was missed, its turn ended or its session was lost,
is an *orphan*. A call with the same arguments gets the orphan's result, and nothing runs.

But the caller may go on to cancel, and then book again. So a side effect is *superseded*, and guarded no more, when
another succeeds that the model asked for in a later turn, knowing the first one's result.

A side effect whose outcome is unknown leaves its key behind. The next equal call that runs is a retry, and takes it.
"""

import enum
import hashlib
from collections.abc import Collection

import attrs

from brisvox._containers import BoundedDict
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
    key: str
    result: Result | None = None
    delivery: Delivery = Delivery.AWAITED
    answered_as: str | None = None
    """The call id, in the current session, whose answer carried the result."""
    in_this_turn: bool = True
    orphaned_at: float | None = None
    superseded: bool = False
    since: dict[str, None] = attrs.Factory(dict)
    """The names of the other side effects that have run since this one was asked for."""
    _from_earlier_turn: bool = False
    _supersedes: list["Effect"] = attrs.field(factory=list, repr=False)

    @property
    def told(self) -> bool:
        return self.delivery in (Delivery.TOLD, Delivery.SETTLED)

    @property
    def failed(self) -> bool:
        return self.result is not None and self.result.raised

    @property
    def succeeded(self) -> bool:
        return self.result is not None and self.result.outcome == "succeeded"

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

    def follow(self, earlier: Collection["Effect"]) -> None:
        """Note which side effects the model knew of, from earlier turns, when it asked for this one."""
        self._supersedes = [each for each in earlier if each._from_earlier_turn and each.told and each.succeeded]

    def supersede(self) -> None:
        self.superseded = self.told

    def followed_by(self, name: str) -> None:
        self.since[name] = None

    def finish(self, result: Result, now: float) -> None:
        self.result = result
        if self.succeeded:
            for earlier in self._supersedes:
                earlier.supersede()
        self._supersedes = []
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
        self.superseded = False
        self.answered_as = None
        self.orphan(now)

    def repeated(self) -> None:
        """The model asked for it again, so the reply in this turn will be about it."""
        self.in_this_turn = True

    def turn_ended(self, now: float) -> None:
        self.in_this_turn = False
        self._from_earlier_turn = True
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
    # By key, a digest of each side effect whose outcome is unknown.
    _in_doubt: dict[str, bytes] = attrs.Factory(lambda: BoundedDict(MAX_EFFECTS))

    @property
    def full(self) -> bool:
        return sum(not effect.told for effect in self._effects) >= MAX_UNTOLD

    @property
    def has_late_results(self) -> bool:
        return any(effect.is_late for effect in self._effects)

    def add(self, effect: Effect) -> None:
        effect.follow(self._effects)
        self._effects.append(effect)
        size = sum(each.size for each in self._effects)
        for oldest in [each for each in self._effects if each.told]:
            if len(self._effects) <= MAX_EFFECTS and size <= MAX_SIZE:
                break
            self._effects.remove(oldest)
            size -= oldest.size

    def finish(self, effect: Effect, result: Result, now: float) -> None:
        effect.finish(result, now)
        if result.outcome == "failed":
            return  # nothing happened, which says nothing about an earlier attempt with its key
        if result.outcome == "unknown":
            self._in_doubt[effect.key] = _digest(effect.fingerprint)
        else:
            self._in_doubt.pop(effect.key, None)
        for other in self._effects:
            if other.fingerprint != effect.fingerprint:
                other.followed_by(effect.call.name)

    def retry_key(self, fingerprint: bytes) -> str | None:
        """The key of an equal side effect whose outcome is unknown, and which is not being retried already."""
        running = {effect.key for effect in self._effects if effect.result is None}
        wanted = _digest(fingerprint)
        return next((key for key, digest in self._in_doubt.items() if digest == wanted and key not in running), None)

    def since(self, effect: Effect) -> list[str]:
        """The names of the other side effects that have run since ``effect`` was asked for, or are running."""
        running = [each for each in self._effects if each.result is None and each.fingerprint != effect.fingerprint]
        return list(effect.since | dict.fromkeys(each.call.name for each in running))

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
        if effect.superseded:
            return False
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


def _digest(fingerprint: bytes) -> bytes:
    return hashlib.sha256(fingerprint).digest()
