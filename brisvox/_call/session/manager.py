"""Keeps one provider session serving the call: connect, back off, rotate, fail over.

There are at most two attempts: the *current* one, which serves, and the *next*, which is connecting or waiting to take
over. Whenever the session is replaced, the manager closes the old one and posts ``SessionLost``; later it sends the
history to the new one and posts ``SessionChanged``. The history is read at the switch and not at the connect, so a
replacement can wait for a quiet moment without going stale.
"""

import enum
from collections.abc import Callable, Sequence
from math import inf
from typing import Literal

import attrs

from brisvox._call.inputs import End, Input, SessionChanged, SessionLost
from brisvox._call.session.attempt import Attempt
from brisvox._call.session.history_fallback import EARLY, HistoryFallback
from brisvox._call.session.timing import Backoff, Lifetime
from brisvox._call.setup import session_config
from brisvox._call.shared.current_agent import CurrentAgent
from brisvox._call.shared.current_session import CurrentSession
from brisvox._call.shared.history import History
from brisvox._call.shared.reporter import Reporter
from brisvox._types.commands import AddHistory, Reconfigure
from brisvox._types.events import ProviderConnected, ProviderLost
from brisvox._types.options import CallOptions
from brisvox._types.provider import Provider, Session, SessionConfig
from brisvox._types.transport import TransportCapabilities
from brisvox.errors import ProviderError

Why = Literal["first", "reconnect", "rotation", "failover", "reconfigure"]
_HEALTHY_AGE = 120.0
_RECHECK = 0.25
_SOON = 10.0
_MIN_AGE = 1.0  # before a session may be rotated, in case every one announces its end at once


class Moment(enum.IntEnum):
    """How little a change of session would disturb the conversation now."""

    RESPONDING = 0
    BETWEEN_RESPONSES = 1
    QUIET = 2


@attrs.define(kw_only=True, eq=False)
class SessionManager:
    _providers: list[Provider]
    """The one in use, then those to fail over to."""
    _transport: TransportCapabilities
    _agent: CurrentAgent
    _session: CurrentSession
    _history: History
    _reporter: Reporter
    _options: CallOptions
    _post: Callable[[Input], None]
    _connect: Callable[[Attempt], None]
    """Queues an attempt for the engine to run."""

    _current: Attempt | None = attrs.field(init=False, default=None)
    _next: Attempt | None = attrs.field(init=False, default=None)
    _why: Why = attrs.field(init=False, default="first")
    _connect_at: float = attrs.field(init=False, default=-inf)
    _fallback: HistoryFallback = attrs.field(init=False, factory=HistoryFallback)
    _backoff: Backoff = attrs.field(init=False)
    _rotation_backoff: Backoff = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        self._backoff = Backoff(self._options.reconnect_backoff)
        self._rotation_backoff = Backoff(self._options.reconnect_backoff)

    @property
    def providers(self) -> Sequence[Provider]:
        return self._providers

    def is_current(self, attempt: Attempt) -> bool:
        return attempt is self._current

    def advance(self, moment: Moment, now: float) -> bool:
        """Take the next step that is due. Returns whether there was one."""
        current = self._current
        upcoming = self._next
        if current and current.works and self._fallback.wants_retry and moment > Moment.RESPONDING:
            self._retry_history(current, now)
        elif upcoming is None:
            if now < self._open_at():
                return False
            self._open(now)
        elif upcoming.session is None:
            if now < upcoming.opened_at + self._options.connect_timeout:
                return False
            self.failed(upcoming, ProviderError(f"no session within {self._options.connect_timeout:g} s"), now)
        elif current is None:
            self._adopt(upcoming, upcoming.session, now)
        elif moment >= _moment_needed(current.lifetime, now):
            self._rotate(upcoming, now)
        else:
            return False
        return True

    def deadline(self, now: float) -> float:
        if self._next is None:
            return self._open_at()
        if self._next.session is None or self._current is None:
            return self._next.opened_at + self._options.connect_timeout
        return min(now + _RECHECK, self._current.lifetime.forced_at)  # no input says that the caller has gone quiet

    def ready(self, attempt: Attempt, session: Session, now: float) -> None:
        """If no session is serving, this one takes over at once: its first signals may be in the same read."""
        attempt.ready(session, now)
        if attempt is self._next and self._current is None:
            self._adopt(attempt, session, now)

    def ending(self, attempt: Attempt, seconds: float, now: float) -> None:
        attempt.end_in(seconds, now)

    def failed(self, attempt: Attempt, error: ProviderError, now: float) -> None:
        permanent = error.permanent
        if attempt is self._current:
            if self._may_have_died_of_history(attempt, error, now):
                permanent = False
            self._drop_current()
        elif attempt is self._next:
            self._drop_next()
        else:
            return
        if self._current is None:
            self._recover(attempt.provider, str(error), now, permanent=permanent)
        else:
            self._reporter.count("rotation_failures")
            self._connect_at = now + max(_RECHECK, self._rotation_backoff.next_pause())

    def give_up(self, cause: str, now: float) -> None:
        """Replace a session that is open but of no use."""
        if (current := self._current) is not None:
            self._drop_current()
            self._recover(current.provider, cause, now, permanent=False)

    def response_completed(self) -> None:
        self._backoff.reset()
        if self._current is not None:
            self._current.response_completed()

    def rotate_soon(self, now: float) -> None:
        """Replace the session in a way that does no harm if there was nothing wrong with it."""
        if self._current is not None:
            self._current.end_in(_SOON, now)

    def reconfigure(self) -> None:
        """The agent changed. Call this only while no response is under way."""
        self._drop_next()
        if self._current is None:
            return
        config = self._config()
        if self._session.capabilities.reconfigure and config.voice == self._session.config.voice:
            self._session.send(Reconfigure(config.instructions, config.tools))
        else:
            self._why = "reconfigure"
            self._connect_at = -inf
            self._drop_current()

    def close(self) -> None:
        self._drop_next()
        self._drop_current()
        self._connect_at = inf

    def _config(self) -> SessionConfig:
        return session_config(self._agent.agent, self._providers[0], self._transport)

    def _open_at(self) -> float:
        return max(self._connect_at, -inf if self._current is None else self._current.lifetime.replace_at)

    def _open(self, now: float) -> None:
        provider = self._providers[0]
        seeded = not self._fallback.as_note and bool(self._history.seed(self._fallback.since))
        lifetime = Lifetime.of(now, provider.capabilities.session_limit, self._options.rotate_margin)
        self._next = Attempt(provider, attrs.evolve(self._config(), seeded=seeded), now, lifetime)
        self._connect(self._next)

    def _rotate(self, upcoming: Attempt, now: float) -> None:
        """Only drops the old session. The new one is adopted in the next step, once ``SessionLost`` is handled."""
        self._why = "rotation"
        self._fallback.record_survival()
        self._reporter.count("rotations")
        self._reporter.count("rotations_deferred", now - upcoming.ready_at >= _RECHECK / 2)
        self._drop_current()

    def _adopt(self, attempt: Attempt, session: Session, now: float) -> None:
        provider = attempt.provider
        self._current = attempt
        self._next = None
        self._connect_at = now + _MIN_AGE
        self._rotation_backoff.reset()
        self._reporter.emit(ProviderConnected(provider.name, provider.model, self._why))
        self._why = "reconnect"
        attempt.serve(now)
        self._session.attach(session, provider.capabilities, attempt.config)
        self._history.session_changed()
        self._seed(attempt, now)
        self._post(SessionChanged(session))

    def _seed(self, attempt: Attempt, now: float, before: float = inf) -> None:
        if entries := self._history.seed(self._fallback.since, before):
            attempt.seeded(now)
            self._session.send(AddHistory(self._fallback.seed(entries)))

    def _retry_history(self, current: Attempt, now: float) -> None:
        known_from = self._fallback.since
        self._fallback.retry()
        current.serve(now)
        self._seed(current, now, before=known_from)

    def _drop_current(self) -> None:
        if self._current is not None:
            self._current.cancel()
            self._current = None
            self._session.detach()
            self._post(SessionLost())

    def _drop_next(self) -> None:
        if self._next is not None:
            self._next.cancel()
            self._next = None

    def _may_have_died_of_history(self, attempt: Attempt, error: ProviderError, now: float) -> bool:
        """Also tells the history fallback how the session died."""
        age = now - attempt.serving_since
        if age >= _HEALTHY_AGE:
            self._backoff.reset()
        if attempt.works or age >= EARLY:
            self._fallback.record_survival()
            return False
        was_seeded = attempt.seeded_at <= now
        if was_seeded or self._fallback.as_note:
            if self._fallback.record_early_failure(refusal=error.permanent, next_entry=self._history.first_unfilled):
                self._reporter.problem("history_refused", "the next session starts without the conversation so far")
            self._drop_next()  # its setup announced the history in the old form
        return was_seeded

    def _recover(self, provider: Provider, cause: str, now: float, *, permanent: bool) -> None:
        """No session is serving: try again, move to the next provider, or end the call."""
        self._reporter.count("session_failures")
        self._reporter.emit(ProviderLost(provider.name, cause))
        if not permanent and self._backoff.attempts < self._options.reconnects:
            self._connect_at = now + self._backoff.next_pause()
        elif len(self._providers) > 1:
            self._fail_over()
        else:
            self.close()
            self._post(End("provider_failed", f"{provider.name}: {cause}"))

    def _fail_over(self) -> None:
        self._drop_next()
        del self._providers[0]
        self._reporter.count("failovers")
        self._backoff.reset()
        self._fallback = HistoryFallback()
        self._why = "failover"
        self._connect_at = -inf


def _moment_needed(lifetime: Lifetime, now: float) -> Moment:
    if now >= lifetime.forced_at:
        return Moment.RESPONDING
    return Moment.BETWEEN_RESPONSES if now >= lifetime.urgent_at else Moment.QUIET
