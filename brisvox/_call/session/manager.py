"""Keeps one provider session serving the call: connect, back off, rotate, fail over."""

from collections.abc import Callable, Sequence
from math import inf
from typing import Literal, Protocol

import attrs
import trio

from brisvox._call.session.history_fallback import SEED_GRACE, SeedGuard, recap
from brisvox._call.session.timing import Budget, Lifetime
from brisvox._call.shared.current_session import Serving
from brisvox._call.shared.history import History
from brisvox._call.shared.reporter import Reporter
from brisvox._types import signals
from brisvox._types.commands import AddHistory, Reconfigure
from brisvox._types.events import ProviderConnected, ProviderLost
from brisvox._types.options import CallOptions
from brisvox._types.provider import Provider, Session, SessionConfig
from brisvox.errors import ProviderError

Why = Literal["first", "reconnect", "rotation", "failover", "reconfigure"]
_HEALTHY_AGE = 120.0
_RECHECK = 0.25
_SOON = 10.0
_MIN_AGE = 1.0  # before a session may be rotated, in case every one announces its end at once


class LinkListener(Protocol):
    def config_for(self, provider: Provider) -> SessionConfig: ...

    def signal(self, signal: signals.Signal, now: float) -> None: ...

    def session_lost(self, now: float) -> None: ...

    def session_changed(self, attach: Callable[[], None], now: float) -> None:
        """``serving`` describes a new session. ``attach`` seeds it and lets commands reach it."""

    def can_switch(self, now: float, *, pressed: bool) -> bool: ...

    def providers_spent(self, cause: str) -> None: ...


@attrs.define(eq=False)
class _Attempt:
    """One session, from the start of its connect."""

    link: "Link"
    provider: Provider
    config: SessionConfig
    opened_at: float
    lifetime: Lifetime
    scope: trio.CancelScope = attrs.Factory(trio.CancelScope)
    session: Session | None = None
    serving_since: float = inf
    seeded: bool = False
    proven: bool = False
    deferred: bool = False

    def ready(self, session: Session) -> None:
        self.session = session
        self.link.on_ready(self)

    def signal(self, signal: signals.Signal) -> None:
        self.link.on_signal(self, signal)


class Link:
    def __init__(
        self,
        providers: Sequence[Provider],
        serving: Serving,
        history: History,
        reporter: Reporter,
        options: CallOptions,
        listener: LinkListener,
        wake: Callable[[], None],
    ) -> None:
        self.providers = list(providers)
        """The one in use, then those to fail over to."""
        self._serving, self._history, self._reporter = serving, history, reporter
        self._options, self._listener, self._wake = options, listener, wake
        self._current: _Attempt | None = None
        self._next: _Attempt | None = None
        self._why: Why = "first"
        self._connect_at = -inf
        self._budget, self._rotation_budget = Budget(options.reconnect_backoff), Budget(options.reconnect_backoff)
        self._guard = SeedGuard()

    def advance(self, nursery: trio.Nursery, now: float) -> float:
        """Act on what is due. Returns when to look again."""
        current, attempt = self._current, self._next
        if current and current.proven and self._guard.in_doubt and self._listener.can_switch(now, pressed=True):
            known_from = self._guard.since
            self._guard.try_again()
            current.proven, current.serving_since = False, now
            self._seed(current, before=known_from)
        if attempt is None:
            due = max(self._connect_at, -inf if current is None else current.lifetime.replace_at)
            if now < due:
                return due
            attempt = self._next = self._new_attempt(now)
            nursery.start_soon(self._hold, attempt)
        if attempt.session is None:
            if now < (deadline := attempt.opened_at + self._options.connect_timeout):
                return deadline
            self._failed(attempt, ProviderError(f"no session within {self._options.connect_timeout:g} s"))
        elif (
            current is None
            or now >= current.lifetime.forced_at
            or self._listener.can_switch(now, pressed=now >= current.lifetime.pressed_at)
        ):
            self._adopt(attempt, now)
        else:
            if not attempt.deferred:
                attempt.deferred = True
                self._reporter.count("rotations_deferred")
            return min(now + _RECHECK, current.lifetime.forced_at)
        return now

    def session_works(self) -> None:
        """A response completed."""
        self._budget.restore()
        if self._current is not None:
            self._current.proven = True

    def give_up_session(self, cause: str) -> None:
        if self._current is not None:
            self._failed(self._current, ProviderError(cause), given_up=True)

    def rotate_soon(self, now: float) -> None:
        """Replace the session in a way that does no harm if there was nothing wrong with it."""
        if self._current is not None:
            self._current.lifetime = self._current.lifetime.ending(now, _SOON)

    def reconfigure(self) -> None:
        """The agent changed. Call this only while no response is under way."""
        current, config = self._current, self._listener.config_for(self.providers[0])
        self._drop_next()
        if current is None:
            pass
        elif self._serving.capabilities.reconfigure and config.voice == current.config.voice:
            self._serving.send(Reconfigure(config.instructions, config.tools))
        else:
            self._why, self._connect_at = "reconfigure", -inf
            self._drop_current(trio.current_time())
        self._wake()

    def close(self) -> None:
        self._current = self._next = self._serving.session = None
        self._connect_at = inf

    def on_ready(self, attempt: _Attempt) -> None:
        if attempt is self._next and self._current is None:
            self._adopt(attempt, trio.current_time())
        self._wake()

    def on_signal(self, attempt: _Attempt, signal: signals.Signal) -> None:
        if isinstance(signal, signals.UsageReported):
            self._reporter.bill(attempt.provider.model, signal.usage)
        elif isinstance(signal, signals.SessionEnding):
            attempt.lifetime = attempt.lifetime.ending(trio.current_time(), signal.seconds)
            self._wake()
        elif attempt is not self._current:
            pass
        elif isinstance(signal, signals.ProviderWarning):
            self._reporter.problem("provider_complaints", signal.code)
        else:
            self._listener.signal(signal, trio.current_time())

    def _new_attempt(self, now: float) -> _Attempt:
        provider = self.providers[0]
        seeded = not self._guard.as_note and bool(self._history.seed(self._guard.since))
        lifetime = Lifetime.of(now, provider.capabilities.session_limit, self._options.rotate_margin)
        return _Attempt(self, provider, attrs.evolve(self._listener.config_for(provider), seeded=seeded), now, lifetime)

    async def _hold(self, attempt: _Attempt) -> None:
        with attempt.scope:
            try:
                await attempt.provider.run(attempt.config, attempt)
            except* ProviderError as group:  # one that fails just as it is dropped also raises the cancellation
                error = group.exceptions[0]
                while isinstance(error, ExceptionGroup):
                    error = error.exceptions[0]
                self._failed(attempt, error)

    def _adopt(self, attempt: _Attempt, now: float) -> None:
        if self._current is not None:
            self._why = "rotation"
            self._guard.survived()
            self._reporter.count("rotations")
            self._drop_current(now)
        self._current, self._next, attempt.serving_since = attempt, None, now
        self._connect_at = now + _MIN_AGE
        self._rotation_budget.restore()
        self._serving.capabilities, self._serving.config = attempt.provider.capabilities, attempt.config
        self._reporter.emit(ProviderConnected(attempt.provider.name, attempt.provider.model, self._why))
        self._why = "reconnect"

        def attach() -> None:
            # The seed is taken now and not at the connect, so a replacement can wait without going stale.
            self._serving.session = attempt.session
            self._history.session_changed()
            self._seed(attempt)

        self._listener.session_changed(attach, now)

    def _seed(self, attempt: _Attempt, before: float = inf) -> None:
        if seed := self._history.seed(self._guard.since, before):
            attempt.seeded = True
            self._serving.send(AddHistory((recap(seed),) if self._guard.as_note else seed))

    def _drop_current(self, now: float) -> None:
        if self._current is not None:
            self._current.scope.cancel()
            self._current = self._serving.session = None
            self._listener.session_lost(now)

    def _drop_next(self) -> None:
        if self._next is not None:
            self._next.scope.cancel()
            self._next = None

    def _failed(self, attempt: _Attempt, error: ProviderError, *, given_up: bool = False) -> None:
        now, permanent = trio.current_time(), error.permanent
        if attempt is self._current:
            if not given_up and self._judge_death(attempt, error, now):
                permanent = False
            self._drop_current(now)
        elif attempt is self._next:
            self._drop_next()
        else:
            return
        self._wake()
        if self._current is not None:
            self._reporter.count("rotation_failures")
            self._connect_at = now + max(_RECHECK, self._rotation_budget.spend())
            return
        self._reporter.count("session_failures")
        self._reporter.emit(ProviderLost(attempt.provider.name, str(error)))
        if permanent or self._budget.spent >= self._options.reconnects:
            self._fail_over(attempt.provider, error)
        else:
            self._connect_at = now + self._budget.spend()

    def _judge_death(self, attempt: _Attempt, error: ProviderError, now: float) -> bool:
        """Learn from how a serving session died. Returns whether its seed may be to blame."""
        age = now - attempt.serving_since
        if age >= _HEALTHY_AGE:
            self._budget.restore()
        if attempt.proven or age >= SEED_GRACE:
            self._guard.survived()
            return False
        if not (attempt.seeded or self._guard.as_note):
            return False
        if self._guard.died_young(refusal=error.permanent, next_entry=self._history.first_unsettled):
            self._reporter.problem("history_refused", "the next session starts without the conversation so far")
        self._drop_next()
        return attempt.seeded

    def _fail_over(self, provider: Provider, error: ProviderError) -> None:
        self._drop_next()
        if len(self.providers) == 1:
            self.close()
            self._listener.providers_spent(f"{provider.name}: {error}")
            return
        del self.providers[0]
        self._reporter.count("failovers")
        self._budget.restore()
        self._guard, self._why, self._connect_at = SeedGuard(), "failover", -inf
