"""What the three fake services share: the script, the records and the faults."""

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
from brisvox.testing._model import ScriptedModel
from brisvox.testing._script import DEFAULT_REPLY, Fail, Reply, Script, items_of
from brisvox.testing._shapes import MessageRefused
from brisvox.testing._timers import ChangeNotifier, Timers, inline_threads_on_mock_clock

TurnDetection = Literal["server", "manual"]


class Record(NamedTuple):
    """A ``message``, and the time ``at`` which it was sent or received, on Trio's clock."""

    at: float
    message: Any


class SessionDropped(Exception):
    """Ends a session from the service's side. Code 1006 means that there is no close frame."""

    def __init__(self, code: int, reason: str) -> None:
        self.code = code
        self.reason = reason


class FakeSession(ABC):
    """One connection to a fake service. Get it from the service's ``session`` or ``wait_for_session``.

    On ``ScriptedProvider`` a message is one of the engine's commands or signals. On the fake servers it is decoded
    JSON. The methods cause faults, and return at once.

    Attributes:
        model: The ``ScriptedModel``, which records requests, tool results, truncations and usage.
        setup: The session's configuration as the client first sent it, or None until then.
        instructions: The current instructions.
        tools: The names of the current tools.
        received: The client's messages, except audio.
        audio_received: The client's audio, as bytes.
        sent: The service's messages, at the times when they were sent.
        delivered: The same messages, at the times when they arrived.
        signals: What the model did, as signals whatever the protocol, at the times when they are due at the client.
        opened_at: When the connection opened.
        closed_at: When it closed, or None.
        duplicate: Set this to send every message twice, except pieces of audio and text and other messages whose
            repeats a client could not detect.
    """

    duplicate: bool = False

    def __init__(self, service: "FakeService[Any]") -> None:
        self._service = service
        self._timers = Timers()
        self.model = ScriptedModel(service, self._timers, self._on_model_signal)
        self.setup: Any = None
        self.instructions = ""
        self.tools: list[str] = []
        self.received: list[Record] = []
        self.sent: list[Record] = []
        self.delivered: list[Record] = []
        self.signals: list[Record] = []
        self.audio_received: list[Record] = []
        self.opened_at = trio.current_time()
        self.closed_at: float | None = None
        self._muted = False
        self._seed_refused = False
        self._last_due = -math.inf

    @property
    def open(self) -> bool:
        """Whether the connection is still open."""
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
        """All the caller's audio that was received, as one clip."""
        return Clip(b"".join(record.message for record in self.audio_received), self.model.input_format)

    def drop(self, code: int = 1011, reason: str = "Internal error encountered.") -> None:
        """Close the connection with a WebSocket close ``code`` and ``reason``, after what has already been sent."""
        self._muted = True
        self._after_latency(partial(_raise, SessionDropped(code, reason)))

    def abort(self) -> None:
        """Break the connection, with no close frame."""
        self.drop(1006, "")

    def mute(self, *, pongs: bool = True) -> None:
        """From now on, ignore every message and send none. With ``pongs=False``, leave pings unanswered too."""
        self._muted = True
        if not pongs:
            self.slow_pongs(math.inf)

    def inject(self, message: Any) -> None:
        """Send any message: a signal on ``ScriptedProvider``; on a fake server, a dict as JSON or bytes as they are."""
        self._send(message, repeatable=False)

    def go_away(self, seconds: float = 50.0) -> None:
        """Call ``expire`` in ``seconds``, and warn the client now if the protocol has such a warning."""
        self._timers.after(seconds, self.expire)

    @abstractmethod
    def expire(self) -> None:
        """End the session now, as the real service does at its session limit."""

    @abstractmethod
    def slow_pongs(self, seconds: float) -> None:
        """Answer pings ``seconds`` late. On a loopback socket this raises ``ConfigError``."""

    @abstractmethod
    def stop_reading(self) -> None:
        """Stop reading the client's messages, so that its sending backs up."""

    @abstractmethod
    def resume_reading(self) -> None:
        """Read again after ``stop_reading``, beginning with the messages that have waited."""

    @abstractmethod
    def _translate(self, signal: Signal) -> None:
        """Tell the client what the model did."""

    @abstractmethod
    def _deliver(self, message: Any) -> None: ...

    def _send(self, message: Any, *, repeatable: bool = True) -> None:
        if not self._muted:
            for _ in range(2 if self.duplicate and repeatable else 1):
                self._record(self.sent, message)
                self._after_latency(partial(self._arrive, message))

    def _arrive(self, message: Any) -> None:
        self._record(self.delivered, message)
        self._deliver(message)

    def _on_model_signal(self, signal: Signal) -> None:
        self._translate(signal)
        if self._service.keep_records and not self._muted:
            self.signals.append(Record(max(self._last_due, trio.current_time() + self._service.latency), signal))

    def _after_latency(self, action: Callable[[], None]) -> None:
        """Run ``action`` after the service's latency, and never before an action that was scheduled earlier."""
        self._last_due = max(self._last_due, trio.current_time() + self._service.latency)
        self._timers.at(self._last_due, action)

    def _record(self, records: list[Record], message: Any) -> None:
        if self._service.keep_records:
            records.append(Record(trio.current_time(), message))

    def _note_refusal(self, refusal: MessageRefused) -> None:
        self._service.refusals.append(str(refusal))

    def _check_seed(self) -> None:
        """Call for each piece of history. ``refuse_seeds`` applies to the seed: what comes before any response."""
        if self.model.requests:
            return
        if self._service.seeds_to_refuse and not self._seed_refused:
            self._service.seeds_to_refuse -= 1
            self._seed_refused = True
        if self._seed_refused:
            raise MessageRefused("invalid_value", "the history was refused")


class _Outage(NamedTuple):
    ends: float
    status: int | None
    announced: bool

    def refusal(self, left: float) -> ConnectFailed:
        if self.status is None:
            return ConnectFailed("could not connect: the host's name is not known")
        message = f"the server refused the connection with HTTP {self.status}"
        return ConnectFailed(message, status=self.status, retry_after=math.ceil(left) if self.announced else 0)


def _raise(error: Exception) -> None:
    raise error


S = TypeVar("S", bound=FakeSession)


class FakeService(ABC, Generic[S]):
    """The base of ``ScriptedProvider``, ``FakeRealtime`` and ``FakeGemini``: a speech model that follows a script.

    ``script`` is a list of replies, of which each response uses one, across all sessions. After the last, the model
    says "Okay.". It may instead be a function from the session's conversation, a tuple of entries, to a reply. A reply
    is a string, ``Say``, ``CallTool``, ``Fail``, ``Empty``, ``Hang``, or a tuple of these. Anything else raises
    ``ConfigError``.

    Settings, which a test may change at any time:
        latency: Seconds that everything sent by the service takes to arrive.
        transcript_delay: Further seconds before the transcript of a caller's turn is sent.
        vad_threshold: The mean amplitude, on the 16-bit scale, above which audio is speech. Test speech has about 3000.
        vad_silence: Seconds of silence that end a caller's turn.
        session_limit: Seconds that each new session lasts, or None for no limit.
        keep_records: If false, messages and audio are not recorded, and ``sessions`` holds only the open ones.
        replies: The replies that are not yet used. A test may add more.
        account_fault: ``"key"`` or ``"quota"`` while new sessions are refused for that reason, else None.

    Records:
        sessions: Every session, oldest first.
        refusals: Each thing that the service refused, as ``code: detail``.
        connects: The time of each attempt to connect.
    """

    latency: float = 0.0
    transcript_delay: float = 0.0
    vad_threshold: float = 150.0
    vad_silence: float = 0.4
    session_limit: float | None = None
    keep_records: bool = True

    def __init__(self, script: Script = ()) -> None:
        inline_threads_on_mock_clock()
        if isinstance(script, str) or not (callable(script) or isinstance(script, list | tuple)):
            raise ConfigError("a script is a list of replies, or a function of the conversation")
        self._function = script if callable(script) else None
        replies = () if callable(script) else script
        self.replies: deque[Reply] = deque(tuple(items_of(reply)) for reply in replies)
        self.sessions: list[S] = []
        self.refusals: list[str] = []
        self.connects: list[float] = []
        self.account_fault: Literal["key", "quota"] | None = None
        self.seeds_to_refuse = 0
        self._connect_faults: deque[int | None] = deque()
        self._outage = _Outage(-math.inf, None, announced=False)
        self._rate_limit_ends = -math.inf
        self._deafness_ends = -math.inf
        self._changes = ChangeNotifier()

    @abstractmethod
    def provider(self, *, turn_detection: TurnDetection = "server") -> Provider:
        """A provider for ``open_call`` that talks to this service.

        With ``turn_detection="server"`` the service finds the caller's turns; with ``"manual"`` the engine does.
        """

    @property
    def session(self) -> S:
        """The newest session. Raises ``AssertionError`` if there is none."""
        if not self.sessions:
            raise AssertionError("no session has been opened yet: await wait_for_session() first")
        return self.sessions[-1]

    async def wait_for_session(self, number: int = 1, within: float = 60.0) -> S:
        """Return the session of that ``number``, counted from 1, once the client has set it up.

        Raises ``AssertionError`` after ``within`` seconds. Cancelling the wait does not affect the session.
        """
        if not await self._changes.until(
            lambda: len(self.sessions) >= number and self.sessions[number - 1].setup, within
        ):
            raise AssertionError(f"session {number} was not set up in {within:g} s; refusals: {self.refusals}")
        await trio.sleep(self.latency + 0.001)  # the client has yet to read the acknowledgement
        return self.sessions[number - 1]

    def refuse_connects(self, count: int = 1, status: int = 503) -> None:
        """Refuse the next ``count`` attempts to connect with that HTTP ``status``."""
        self._connect_faults += [status] * count

    def hang_connects(self, count: int = 1) -> None:
        """Leave the next ``count`` attempts to connect unanswered."""
        self._connect_faults += [None] * count

    def outage(self, seconds: float, status: int | None = 503, *, retry_after: bool = False) -> None:
        """Break the open sessions, and for ``seconds`` refuse new ones with that HTTP ``status``.

        With ``status=None`` the host cannot be found. With ``retry_after``, each refusal says how long is left.
        """
        self._outage = _Outage(trio.current_time() + seconds, status, retry_after)
        for session in self.sessions:
            if session.open:
                session.abort()

    def rate_limit(self, seconds: float) -> None:
        """For ``seconds``, fail every response as the real service does over a rate limit. No reply is used up."""
        self._rate_limit_ends = trio.current_time() + seconds

    @property
    def rate_limit_left(self) -> float:
        """The seconds, rounded up to a millisecond, until a ``rate_limit`` is over. 0 if there is none."""
        return math.ceil(max(0.0, self._rate_limit_ends - trio.current_time()) * 1000) / 1000

    def go_deaf(self, seconds: float) -> None:
        """Mute the open sessions, and for ``seconds`` each new one once it has been set up. They still answer pings."""
        self._deafness_ends = trio.current_time() + seconds
        self.session_changed()

    def refuse_seeds(self, count: int = 1) -> None:
        """In the next ``count`` sessions that are sent history before their first response, refuse that history."""
        self.seeds_to_refuse += count

    def reject_key(self) -> None:
        """Refuse every new session for a bad API key, until ``account_fault`` is set to None."""
        self.account_fault = "key"

    def exhaust_quota(self) -> None:
        """Refuse every new session for lack of quota, until ``account_fault`` is set to None."""
        self.account_fault = "quota"

    def next_reply(self, conversation: tuple[Entry, ...]) -> Reply:
        """Take the script's next reply. A session's model calls this for each response."""
        if wait := self.rate_limit_left:
            return Fail("rate_limit_exceeded", retry_after=wait)
        if self.replies:
            return self.replies.popleft()
        return self._function(conversation) if self._function else DEFAULT_REPLY

    def session_changed(self) -> None:
        """Wake the tasks in ``wait_for_session``. A session calls this when it has been set up."""
        self._changes.announce()
        if trio.current_time() < self._deafness_ends:
            for session in self.sessions:
                if session.open and session.setup:
                    session._timers.after(0, session.mute)  # after its acknowledgement of the setup

    async def _admit(self) -> None:
        inline_threads_on_mock_clock()
        if self.keep_records:
            self.connects.append(trio.current_time())
        await trio.lowlevel.checkpoint()
        if (left := self._outage.ends - trio.current_time()) > 0:
            raise self._outage.refusal(left)
        if self._connect_faults:
            status = self._connect_faults.popleft()
            if status is None:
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
