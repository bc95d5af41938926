"""Credentials that expire: fetching them, sharing them between calls, and renewing them early."""

import inspect
import threading
from collections.abc import Awaitable, Callable, Mapping
from math import inf

import attrs
import trio

from brisvox._tasks import offload
from brisvox.errors import ProviderError
from brisvox.net._checks import is_visible_ascii
from brisvox.providers._service_text import log_service_text

_FETCH_TIMEOUT = 20.0
_RENEW_BEFORE = 240.0  # inside the five minutes in which the vendors' libraries stop returning their cached token
_RETIRE_BEFORE = 30.0  # a token must outlast the connect that it is used for
_RETRY_PAUSE = 5.0  # after a failed renewal, while the old token still serves


@attrs.frozen
class AccessToken:
    """A bearer token that is good for ``expires_in`` more seconds. ``headers`` are sent along with it."""

    value: str = attrs.field(repr=False)
    expires_in: float = 0.0
    headers: Mapping[str, str] = attrs.field(factory=dict, repr=False)


TokenSource = Callable[[], AccessToken | str | Awaitable[AccessToken | str]]
"""A function that gets a token. One that is not ``async`` runs in a thread. A plain string is not kept for later."""


class CredentialRefused(ProviderError):
    """The service turned a connection away over its key or token."""

    def __init__(self, message: str) -> None:
        super().__init__(message, permanent=True)


@attrs.define
class _Fetch:
    done: trio.Event = attrs.Factory(trio.Event)
    outcome: AccessToken | ProviderError = attrs.Factory(lambda: ProviderError("the token's fetch was cancelled"))


@attrs.define
class _State:
    token: AccessToken | None = None
    renew_at: float = -inf
    retire_at: float = -inf
    fetch: _Fetch | None = None  # the latest, which may be over


class SharedToken:
    """One source's token, for all the calls of a provider.

    A fetch belongs to no call. It runs as a system task with a deadline, so a call that gives up does not waste it, and
    no call waits for a renewal.
    """

    def __init__(self, source: TokenSource) -> None:
        self._source = source
        self._states = trio.lowlevel.RunVar[_State | None]("token", default=None)  # each Trio run has its own clock
        self._in_thread = threading.Lock()

    def warm_up(self) -> None:
        """Begin the first fetch, which is the slow one."""
        if self._state.fetch is None:
            self._join_fetch()

    async def get(self) -> AccessToken:
        """A token for a new connection. Raises ``ProviderError`` if none can be had."""
        state = self._state
        now = trio.current_time()
        if state.token is not None and now < state.retire_at:
            if now >= state.renew_at:
                self._join_fetch()
            return state.token
        fetch = self._join_fetch()
        await fetch.done.wait()
        if isinstance(fetch.outcome, ProviderError):  # each waiter raises its own, since raising changes an exception
            failure = fetch.outcome
            raise ProviderError(str(failure), permanent=failure.permanent, retry_after=failure.retry_after)
        return fetch.outcome

    def discard(self, token: AccessToken) -> None:
        """The service refused ``token``. Another call may have replaced it already."""
        if self._state.token is token:
            self._state.token = None

    @property
    def _state(self) -> _State:
        state = self._states.get() or _State()
        self._states.set(state)
        return state

    def _join_fetch(self) -> _Fetch:
        state = self._state
        if state.fetch is None or state.fetch.done.is_set():
            state.fetch = _Fetch()
            trio.lowlevel.spawn_system_task(self._run_fetch, state, state.fetch)
        return state.fetch

    async def _run_fetch(self, state: _State, fetch: _Fetch) -> None:
        began = trio.current_time()
        try:
            token = await self._ask_in_time()
        except ProviderError as failure:
            fetch.outcome = failure
            state.renew_at = trio.current_time() + _RETRY_PAUSE
        else:
            fetch.outcome = token
            state.token = token
            state.renew_at = began + token.expires_in - min(_RENEW_BEFORE, token.expires_in / 2)
            state.retire_at = began + token.expires_in - min(_RETIRE_BEFORE, token.expires_in / 4)
        finally:
            fetch.done.set()

    async def _ask_in_time(self) -> AccessToken:
        with trio.move_on_after(_FETCH_TIMEOUT):
            try:
                return _checked(await self._ask())
            except ProviderError:
                raise
            except (Exception, SystemExit) as error:  # noqa: BLE001 - one that left a system task would end every call
                raise fetch_failed(error, "check the credentials") from None
        raise ProviderError(f"the credentials gave no token within {_FETCH_TIMEOUT:g} s")

    async def _ask(self) -> object:
        source = self._source
        result = source() if inspect.iscoroutinefunction(source) else await offload(self._call_alone, abandon=True)
        return await result if inspect.isawaitable(result) else result

    def _call_alone(self) -> object:
        """A thread cannot be stopped at its deadline, so this keeps more from piling up behind it."""
        if not self._in_thread.acquire(blocking=False):
            raise ProviderError("the credentials are still busy with an earlier request for a token")
        try:
            return self._source()
        finally:
            self._in_thread.release()


def fetch_failed(error: BaseException, remedy: str, *, permanent: bool = False) -> ProviderError:
    """The error for a failed fetch. The cause's text may hold a secret, so it goes only to the debug log."""
    log_service_text("the credentials failed", str(error))
    return ProviderError(f"no token could be fetched ({type(error).__name__}): {remedy}", permanent=permanent)


def _checked(result: object) -> AccessToken:
    token = AccessToken(result) if isinstance(result, str) else result
    if isinstance(token, AccessToken) and is_visible_ascii(token.value) and isinstance(token.expires_in, int | float):
        return token
    problem = "credentials must return an AccessToken or a string, in ASCII with no spaces or line breaks"
    raise ProviderError(problem, permanent=True)
