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

from brisvox._call.inputs import Failed, Input, SessionChanged, SessionLost
from brisvox._call.session.attempt import Attempt
from brisvox._call.session.history_fallback import EARLY, HistoryFallback
from brisvox._call.session.recovery import Recovery, Step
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
_RECHECK = 0.25
_SOON = 10.0
_MIN_AGE = 1.0  # before a session may be rotated, in case every one announces its end at once


class Moment(enum.IntEnum):
    """How little a change of session would disturb the conversation now."""

    RESPONDING = 0
    BETWEEN_RESPONSES = 1
    QUIET = 2


@attrs.frozen
class _Resumption:
    handle: str = attrs.field(repr=False)
    provider: Provider
    known_before: int
    """The number of the first entry that the resumed session will not know."""


@attrs.define(kw_only=True, eq=False, repr=False)
class SessionManager:
    _recovery: Recovery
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
    _wanted: Provider | None = attrs.field(init=False, default=None)
    """The provider of the next rotation, if that was asked for."""
    _resumption: _Resumption | None = attrs.field(init=False, default=None)
    _fallback: HistoryFallback = attrs.field(init=False, factory=HistoryFallback)
    _rotation_backoff: Backoff = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        self._rotation_backoff = Backoff(self._options.reconnect_backoff)

    @property
    def providers(self) -> Sequence[Provider]:
        """The one in use, then those to fail over to."""
        return self._recovery.providers

    def is_current(self, attempt: Attempt) -> bool:
        return attempt is self._current

    def advance(self, moment: Moment, now: float) -> bool:
        """Take the next step that is due. Returns whether there was one."""
        current = self._current
        upcoming = self._next
        if current and current.works and self._fallback.wants_retry and moment > Moment.RESPONDING:
            self._retry_history(current, now)
        elif upcoming is None and now < self._open_at():
            return False
        elif upcoming is None and current and self._will_resume:
            if moment < _moment_needed(current.lifetime, now):
                return False
            self._rotate(current, current.provider, now - self._open_at())
        elif upcoming is None:
            self._open(now)
        elif upcoming.session is None:
            if now < upcoming.opened_at + self._options.connect_timeout:
                return False
            self.failed(upcoming, ProviderError(f"no session within {self._options.connect_timeout:g} s"), now)
        elif current is None:
            self._adopt(upcoming, upcoming.session, now)
        elif moment >= _moment_needed(current.lifetime, now):
            self._rotate(current, upcoming.provider, now - upcoming.ready_at)
        else:
            return False
        return True

    def deadline(self, now: float) -> float:
        settled_at = self._settled_at()
        return min(self._step_due(now), settled_at if settled_at > now else inf)

    def caller_served(self, now: float) -> None:
        """The caller is not waiting for the model. If the session has lasted too, any trouble is over."""
        if now >= self._settled_at():
            self._recovery.worked()

    def response_completed(self) -> None:
        if self._current is not None:
            self._recovery.worked()
            self._current.response_completed()

    def ready(self, attempt: Attempt, session: Session, now: float) -> None:
        """If no session is serving, this one takes over at once: its first signals may be in the same read."""
        attempt.ready(session, now)
        if attempt is self._next and self._current is None:
            self._adopt(attempt, session, now)

    def ending(self, attempt: Attempt, seconds: float, now: float) -> None:
        attempt.end_in(seconds, now)

    def offer_resumption(self, attempt: Attempt, handle: str) -> None:
        """Call this only between responses, with no turn open: the handle must stand for whole entries."""
        self._resumption = _Resumption(handle, attempt.provider, self._history.next_number)

    def forget_resumption(self) -> None:
        self._resumption = None
        if self._next is not None and self._next.config.resume is not None:
            self._drop_next()

    def failed(self, attempt: Attempt, error: ProviderError, now: float) -> None:
        if attempt is not self._current and attempt is not self._next:
            return
        permanent = error.permanent
        if attempt.config.resume is not None and not attempt.works and now < attempt.serving_since + EARLY:
            self._reporter.count("resumptions_failed")
            self._resumption = None
            permanent = False
        elif attempt is self._current and self._may_have_died_of_history(attempt, error, now):
            permanent = False
        if attempt is self._current:
            self._drop_current()
        else:
            self._drop_next()
        if self._current is None and attempt.provider is self.providers[0]:
            step = self._recovery.failed(now, permanent=permanent, retry_after=error.retry_after)
            self._recover(step, attempt.provider, str(error))
        else:
            self._reporter.count("rotation_failures")
            self._recovery.asked_to_wait(attempt.provider, now + error.retry_after)
            self._connect_at = now + max(_RECHECK, error.retry_after, self._rotation_backoff.next_pause())

    @property
    def worth_waiting_for(self) -> bool:
        """Whether a session that has kept the caller waiting should be asked once more."""
        return not self._recovery.is_back_at_a_failed_one

    def give_up(self, cause: str, now: float, *, slow: bool) -> None:
        """Replace a session that is open but of no use. ``slow``: finding that out has kept the caller waiting."""
        if (current := self._current) is not None:
            self.forget_resumption()
            self._drop_current()
            self._recover(self._recovery.failed(now, slow=slow), current.provider, cause)

    def rate_limited(self, cause: str, retry_after: float, now: float) -> float:
        """The session is sound, but its provider says to wait. Returns when to ask again."""
        if (current := self._current) is None:
            return now
        step = self._recovery.failed(now, retry_after=max(retry_after, _RECHECK))
        if step is not Step.RETRY:
            self._drop_current()
            self._recover(step, current.provider, f"it is rate limited ({cause})")
        return self._recovery.not_before

    def rotate_to(self, provider: Provider, now: float) -> None:
        """Replace the session soon, in a way that does no harm if there was nothing wrong with it."""
        if self._current is not None and provider in self.providers:
            self._drop_next()
            self._resumption = None
            self._wanted = provider
            self._current.end_in(_SOON, now)

    def reconfigure(self) -> None:
        """The agent changed. Call this only while no response is under way."""
        self._drop_next()
        self._resumption = None
        if self._current is None:
            return
        config = self._config(self._current.provider)
        if self._session.capabilities.reconfigure and config.voice == self._session.config.voice:
            self._session.send(Reconfigure(config.instructions, config.tools))
        else:
            self._why = "reconfigure"
            self._connect_at = -inf
            self._drop_current(planned=True)

    def close(self) -> None:
        self._drop_next()
        self._drop_current()
        self._connect_at = inf

    def _config(self, provider: Provider) -> SessionConfig:
        return session_config(self._agent.agent, provider, self._transport)

    def _settled_at(self) -> float:
        return self._current.serving_since + EARLY if self._current and self._recovery.in_trouble else inf

    @property
    def _will_resume(self) -> bool:
        """A service refuses to resume a session that is still open, so then no replacement is opened in advance."""
        return self._resumption is not None and self._wanted is None

    def _step_due(self, now: float) -> float:
        if self._next is None and now < self._open_at():
            return self._open_at()
        if self._next is not None and (self._next.session is None or self._current is None):
            return self._next.opened_at + self._options.connect_timeout
        if self._current is None:
            return now
        return min(now + _RECHECK, self._current.lifetime.forced_at)  # no input says that the caller has gone quiet

    def _open_at(self) -> float:
        return max(self._connect_at, -inf if self._current is None else self._current.lifetime.replace_at)

    def _open(self, now: float) -> None:
        provider = self._wanted or self.providers[0]
        config = self._config(provider)
        resumed_from = 0
        if self._resumption is not None and self._resumption.provider is provider:
            config = attrs.evolve(config, resume=self._resumption.handle)
            resumed_from = self._resumption.known_before
        elif not self._fallback.as_note:
            config = attrs.evolve(config, seeded=self._history.has_entries(self._fallback.since))
        lifetime = Lifetime.of(now, provider.capabilities.session_limit, self._options.rotate_margin)
        self._next = Attempt(provider, config, now, lifetime, resumed_from)
        self._connect(self._next)

    def _rotate(self, current: Attempt, to: Provider, waited: float) -> None:
        """Only drops the old session. The new one follows in the next step, once ``SessionLost`` is handled."""
        self._why = "rotation" if to is current.provider else "failover"
        self._fallback.record_survival()
        self._reporter.count("rotations")
        self._reporter.count("rotations_deferred", waited >= _RECHECK / 2)
        self._drop_current(planned=True)

    def _adopt(self, attempt: Attempt, session: Session, now: float) -> None:
        provider = attempt.provider
        self._current = attempt
        self._next = None
        self._connect_at = now + _MIN_AGE
        self._rotation_backoff.reset()
        self._recovery.prefer(provider)
        self._reporter.emit(ProviderConnected(provider.name, provider.model, self._why))
        self._why = "reconnect"
        attempt.serve(now)
        self._session.attach(session, provider.capabilities, attempt.config)
        self._history.session_changed(attempt.resumed_from)
        self._seed(attempt, now)
        self._post(SessionChanged(session))

    def _seed(self, attempt: Attempt, now: float, before: float = inf) -> None:
        if entries := self._history.seed(max(self._fallback.since, attempt.resumed_from), before):
            attempt.seeded(now)
            self._session.send(AddHistory(self._fallback.seed(entries)))

    def _retry_history(self, current: Attempt, now: float) -> None:
        known_from = self._fallback.since
        self._fallback.retry()
        current.serve(now)
        self._seed(current, now, before=known_from)

    def _drop_current(self, *, planned: bool = False) -> None:
        self._wanted = None
        if self._current is not None:
            self._current.cancel()
            self._current = None
            self._session.detach()
            self._post(SessionLost(planned))

    def _drop_next(self) -> None:
        if self._next is not None:
            self._next.cancel()
            self._next = None

    def _may_have_died_of_history(self, attempt: Attempt, error: ProviderError, now: float) -> bool:
        """Also tells the history fallback how the session died."""
        if attempt.works or now >= attempt.serving_since + EARLY:
            self._fallback.record_survival()
            return False
        if error.retry_after:  # a service that says when to come back has named another cause
            return False
        was_seeded = attempt.seeded_at <= now
        if was_seeded or self._fallback.as_note:
            left_out = self._fallback.record_early_failure(
                refusal=error.permanent,
                last_resort=self._recovery.is_last_resort(now),
                next_entry=self._history.first_unfilled,
            )
            if left_out:
                self._reporter.problem("history_refused", "the next session starts without the conversation so far")
            self._drop_next()  # its setup announced the history in the old form
        return was_seeded

    def _recover(self, step: Step, provider: Provider, cause: str) -> None:
        """No session is serving: try again, move to the next provider, or fail the call."""
        self._reporter.count("session_failures")
        self._reporter.emit(ProviderLost(provider.name, cause))
        self._connect_at = self._recovery.not_before
        if step is Step.GIVE_UP:
            self.close()
            self._post(Failed("provider_failed", f"{provider.name}: {cause}"))
        elif step is Step.FAIL_OVER:
            self._drop_next()
            self._reporter.count("failovers")
            self._fallback = HistoryFallback()
            self._why = "failover"


def _moment_needed(lifetime: Lifetime, now: float) -> Moment:
    if now >= lifetime.forced_at:
        return Moment.RESPONDING
    return Moment.BETWEEN_RESPONSES if now >= lifetime.urgent_at else Moment.QUIET
