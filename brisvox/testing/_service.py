"""What the three fronts of the scripted model share: the script, the records and the faults."""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Generic, Literal, NamedTuple, TypeVar

import trio

from brisvox._types.entries import Entry
from brisvox._types.provider import Provider
from brisvox._types.signals import Signal
from brisvox.audio import Clip
from brisvox.errors import ConfigError
from brisvox.net._socket import ConnectFailed
from brisvox.testing._model import Model
from brisvox.testing._script import DEFAULT_REPLY, Reply, Script, items_of
from brisvox.testing._shapes import Refused
from brisvox.testing._timers import Changes, Timers, inline_threads_on_mock_clock

TurnDetection = Literal["server", "manual"]


class Record(NamedTuple):
    at: float
    message: Any


class Dropped(Exception):
    """Ends a session from the service's side. Code 1006 means that there is no close frame."""

    def __init__(self, code: int, reason: str) -> None:
        self.code = code
        self.reason = reason


class FakeSession(ABC):
    """One connection to a fake service. Messages are commands and signals, or on a wire, decoded JSON."""

    duplicate: bool = False
    """Send everything twice, except pieces of audio and text, which nobody could tell from new ones."""

    def __init__(self, service: "FakeService[Any]") -> None:
        self._service = service
        self._timers = Timers()
        self.model = Model(service, self._timers, self._model_did)
        self.setup: Any = None
        self.instructions = ""
        self.tools: list[str] = []
        self.received: list[Record] = []
        """All but audio."""
        self.sent: list[Record] = []
        self.delivered: list[Record] = []
        """What was sent, with the time of its arrival."""
        self.signals: list[Record] = []
        """What the model did, whichever the front, with the time at which the news is due to arrive."""
        self.audio_received: list[Record] = []
        self.opened_at = trio.current_time()
        self.closed_at: float | None = None
        self._muted = self._seed_refused = False
        self._last_due = -math.inf

    @property
    def open(self) -> bool:
        return self.closed_at is None

    @property
    def conversation(self) -> list[Entry]:
        """What the model remembers. Speech has its words once it is complete or cut."""
        return list(self.model.items.values())

    @property
    def messages(self) -> list[Any]:
        """``received``, without the times."""
        return [record.message for record in self.received]

    @property
    def audio(self) -> Clip:
        return Clip(b"".join(record.message for record in self.audio_received), self.model.input_format)

    def drop(self, code: int = 1011, reason: str = "Internal error encountered.") -> None:
        """Close the connection, after what has already been sent."""
        self._muted = True
        self._in_order(partial(_raise, Dropped(code, reason)))

    def abort(self) -> None:
        """Break the connection, with no close frame."""
        self.drop(1006, "")

    def mute(self, *, pongs: bool = True) -> None:
        """From now on, ignore everything and send nothing."""
        self._muted = True
        if not pongs:
            self.slow_pongs(math.inf)

    def inject(self, message: Any) -> None:
        """Send a signal; or on a wire, a dict as JSON, or bytes as they are."""
        self._send(message, repeatable=False)

    def go_away(self, seconds: float = 50.0) -> None:
        """Expire in ``seconds``, with a warning if the service has one."""
        self._timers.after(seconds, self.expire)

    @abstractmethod
    def expire(self) -> None:
        """End as the service does at its session limit."""

    @abstractmethod
    def slow_pongs(self, seconds: float) -> None: ...

    @abstractmethod
    def stop_reading(self) -> None: ...

    @abstractmethod
    def resume_reading(self) -> None: ...

    @abstractmethod
    def _translate(self, signal: Signal) -> None:
        """Tell the client what the model did."""

    @abstractmethod
    def _deliver(self, message: Any) -> None: ...

    def _send(self, message: Any, *, repeatable: bool = True) -> None:
        if not self._muted:
            for _ in range(2 if self.duplicate and repeatable else 1):
                self._record(self.sent, message)
                self._in_order(partial(self._arrive, message))

    def _arrive(self, message: Any) -> None:
        self._record(self.delivered, message)
        self._deliver(message)

    def _model_did(self, signal: Signal) -> None:
        self._translate(signal)
        if self._service.keep_records and not self._muted:
            self.signals.append(Record(max(self._last_due, trio.current_time() + self._service.latency), signal))

    def _in_order(self, action: Callable[[], None]) -> None:
        self._last_due = max(self._last_due, trio.current_time() + self._service.latency)
        self._timers.at(self._last_due, action)

    def _record(self, records: list[Record], message: Any) -> None:
        if self._service.keep_records:
            records.append(Record(trio.current_time(), message))

    def _note_refusal(self, refusal: Refused) -> None:
        self._service.refusals.append(str(refusal))

    def _check_seed(self) -> None:
        """Call for each piece of history. What comes before the first response is the seed."""
        if self.model.requests:
            return
        if self._service.seeds_to_refuse and not self._seed_refused:
            self._service.seeds_to_refuse -= 1
            self._seed_refused = True
        if self._seed_refused:
            raise Refused("invalid_value", "the history was refused")


def _raise(error: Exception) -> None:
    raise error


S = TypeVar("S", bound=FakeSession)


class FakeService(ABC, Generic[S]):
    """A scripted model behind some front. The attributes below may be changed at any time."""

    latency: float = 0.0
    """How long everything that the service sends takes to arrive."""
    transcript_delay: float = 0.0
    vad_threshold: float = 150.0
    """The mean amplitude, on the 16-bit scale, above which audio is speech. Test speech has about 3000."""
    vad_silence: float = 0.4
    session_limit: float | None = None
    keep_records: bool = True
    """If false, messages and audio are not recorded, and ``sessions`` holds only the open ones."""

    def __init__(self, script: Script = ()) -> None:
        inline_threads_on_mock_clock()
        if isinstance(script, str) or not (callable(script) or isinstance(script, list | tuple)):
            raise ConfigError("a script is a list of replies, or a function of the conversation")
        self._function = script if callable(script) else None
        self.replies: deque[Reply] = deque(() if callable(script) else (tuple(items_of(reply)) for reply in script))
        """Those not yet used. A test may add more."""
        self.sessions: list[S] = []
        self.refusals: list[str] = []
        self.connects: list[float] = []
        """The time of each attempt to connect."""
        self.account_fault: Literal["key", "quota"] | None = None
        self.seeds_to_refuse = 0
        self._connect_faults: deque[int | None] = deque()
        self._changes = Changes()

    @abstractmethod
    def provider(self, *, turn_detection: TurnDetection = "server") -> Provider:
        """A provider for ``open_call`` that talks to this service."""

    @property
    def session(self) -> S:
        """The newest session."""
        if not self.sessions:
            raise AssertionError("no session has been opened yet: await wait_for_session() first")
        return self.sessions[-1]

    async def wait_for_session(self, number: int = 1, within: float = 60.0) -> S:
        """The session of that number, counted from 1, once it has been set up."""
        if not await self._changes.until(
            lambda: len(self.sessions) >= number and self.sessions[number - 1].setup, within
        ):
            raise AssertionError(f"session {number} was not set up in {within:g} s; refusals: {self.refusals}")
        await trio.sleep(self.latency + 0.001)  # the client has yet to read the acknowledgement
        return self.sessions[number - 1]

    def refuse_connects(self, count: int = 1, status: int = 503) -> None:
        self._connect_faults += [status] * count

    def hang_connects(self, count: int = 1) -> None:
        self._connect_faults += [None] * count

    def refuse_seeds(self, count: int = 1) -> None:
        self.seeds_to_refuse += count

    def reject_key(self) -> None:
        """For every new session, until ``account_fault`` is set to None."""
        self.account_fault = "key"

    def exhaust_quota(self) -> None:
        """For every new session, until ``account_fault`` is set to None."""
        self.account_fault = "quota"

    def next_reply(self, conversation: tuple[Entry, ...]) -> Reply:
        if self.replies:
            return self.replies.popleft()
        return self._function(conversation) if self._function else DEFAULT_REPLY

    def session_changed(self) -> None:
        self._changes.announce()

    async def _admit(self) -> None:
        inline_threads_on_mock_clock()
        if self.keep_records:
            self.connects.append(trio.current_time())
        await trio.lowlevel.checkpoint()
        if self._connect_faults:
            if (status := self._connect_faults.popleft()) is None:
                await trio.sleep_forever()
            raise ConnectFailed(f"the server refused the connection with HTTP {status}", status=status)

    @contextmanager
    def _serving(self, session: S) -> Iterator[S]:
        self.sessions.append(session)
        try:
            yield session
        finally:
            if session.open:
                session.closed_at = trio.current_time()
            if not self.keep_records:
                self.sessions.remove(session)
