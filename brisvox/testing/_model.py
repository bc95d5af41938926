"""The scripted model that all three fake services share. Each fake translates between it and one protocol."""

from collections import deque
from collections.abc import Callable, Collection
from functools import partial
from itertools import count
from typing import Protocol

import attrs
import trio

from brisvox._types import signals
from brisvox._types.entries import AgentTurn, CallerTurn, Entry, ToolUse
from brisvox._types.tools import ToolCall
from brisvox._types.usage import Usage
from brisvox.audio import PCM_24K, Clip, level_meter
from brisvox.testing._script import DEFAULT_REPLY, CallTool, Hang, Reply, Say, Step, items_of, plan
from brisvox.testing._shapes import MessageRefused
from brisvox.testing._speech import transcribe
from brisvox.testing._timers import Timers

_WINDOW = 0.02  # the VAD judges this many seconds at a time
_PREFIX = 0.3  # seconds of audio before the start of speech that count as part of the turn
_LONGEST_TURN = 120.0
_RECENT_ITEMS = 8  # without keep_records, only this many earlier items keep their audio and can be truncated


class ModelSettings(Protocol):
    """What a model needs from its fake service: the settings, which may change at any time, and the next reply."""

    vad_threshold: float
    vad_silence: float
    transcript_delay: float
    keep_records: bool

    def next_reply(self, conversation: tuple[Entry, ...]) -> Reply: ...


class ScriptedModel:
    """The model behind one fake session, as ``session.model``. It detects turns, remembers, and follows the script.

    A test reads its records, and may call ``respond`` or ``cancel`` to make the service act unasked. The session calls
    the other methods. Each raises an exception for what a real service would refuse.

    Attributes:
        requests: The extra instructions, often empty, of each response.
        answers: Each tool result received, as ``(call id, output)``.
        truncations: Each truncation received, as ``(item id, seconds)``.
        usage: What the session has billed for.
        items: The conversation, by item id. A tool call is under its call id, with an empty output until answered.
        input_format: The format of the caller's audio.
        output_format: The format of the model's audio.
    """

    input_format = PCM_24K
    output_format = PCM_24K
    server_vad = True
    interrupts = True
    """With server VAD: speech cancels the active response."""
    answers_turns = True
    """With server VAD: the end of a turn starts a response."""
    overlaps = True
    """A response's items can be generated at the same time."""
    preamble = ""
    """Words that are spoken before each answer."""

    def __init__(self, settings: ModelSettings, timers: Timers, emit: Callable[[signals.Signal], None]) -> None:
        self._settings = settings
        self._timers = timers
        self._emit = emit
        self._numbers = count(1)
        self.items: dict[str, Entry] = {}
        self.requests: list[str] = []
        self.answers: list[tuple[str, str]] = []
        self.truncations: list[tuple[str, float]] = []
        self.usage = Usage()
        self.input_buffer = InputBuffer()
        self.active: _ActiveResponse | None = None
        self._speech: dict[str, bytearray] = {}

    def new_id(self, kind: str) -> str:
        """An id such as ``item_3`` that is new in this session."""
        return f"{kind}_{next(self._numbers)}"

    def add(self, entry: Entry, item_id: str | None = None) -> None:
        """Append an entry to the conversation, under ``item_id`` or a new id."""
        self.items[item_id or self.new_id("item")] = attrs.evolve(entry, at=0.0)

    def hear(self, audio: bytes) -> None:
        """Take caller audio. With server VAD, this may start or end a turn."""
        buffer = self.input_buffer
        format = self.input_format
        buffer.audio += audio
        buffer.total += format.seconds(len(audio))
        size = format.size(_WINDOW)
        level = level_meter(format)
        while self.server_vad and buffer.analysed + size <= len(buffer.audio):
            buffer.analysed += size
            window = bytes(buffer.audio[buffer.analysed - size : buffer.analysed])
            self._detect_turn(loud=level(window) > self._settings.vad_threshold)
        seconds_to_keep = _PREFIX if self.server_vad and not buffer.speaking else _LONGEST_TURN
        buffer.keep(format.size(seconds_to_keep), format.width)

    def _detect_turn(self, loud: bool) -> None:
        buffer = self.input_buffer
        buffer.quiet_windows = 0 if loud else buffer.quiet_windows + 1
        if loud and not buffer.speaking:
            buffer.speaking = True
            buffer.item_id = self.new_id("item")
            self._emit(signals.SpeechStarted())
            if self.interrupts:
                self.cancel("turn_detected")
        elif buffer.speaking and buffer.quiet_windows >= round(self._settings.vad_silence / _WINDOW) and not loud:
            self._emit(signals.SpeechStopped())
            self._commit(buffer.analysed)
            if self.answers_turns and not self.active:
                self.respond()

    def commit(self, shortest: float = 0.1) -> None:
        """Make a caller turn of the buffered audio. Less than ``shortest`` seconds of it is refused."""
        if len(self.input_buffer.audio) < self.input_format.size(shortest):
            raise MessageRefused("input_audio_buffer_commit_empty", f"buffer too small: expected at least {shortest} s")
        self._commit(len(self.input_buffer.audio))

    def _commit(self, size: int) -> None:
        item_id = self.input_buffer.item_id if self.input_buffer.speaking else self.new_id("item")
        text = transcribe(Clip(self.input_buffer.take(size), self.input_format))
        self.add(CallerTurn(text), item_id)
        self._emit(signals.TurnCommitted(item_id))
        transcript = partial(self._emit, signals.CallerText(item_id, text))
        if self._settings.transcript_delay:
            self._timers.after(self._settings.transcript_delay, transcript)
        else:
            transcript()

    def respond(
        self, request_id: int | None = None, instructions: str = "", tools: bool = True, withheld: Collection[str] = ()
    ) -> None:
        """Start a response with the script's next reply. It is refused while another response is in progress.

        ``request_id`` is None for a response that the client did not ask for. ``instructions`` is recorded in
        ``requests``. If ``tools`` is false, the reply's tool calls are left out. So are its calls of the tools that
        are ``withheld``.
        """
        if self.active:
            raise MessageRefused("conversation_already_has_active_response", "a response is already in progress")
        self.requests.append(instructions)
        if not self._settings.keep_records:
            self._speech = dict(list(self._speech.items())[-_RECENT_ITEMS:])
        items = items_of(self._settings.next_reply(tuple(self.items.values())))
        if items:
            allowed = [
                item for item in items if not isinstance(item, CallTool) or (tools and item.name not in withheld)
            ]
            items = allowed or [DEFAULT_REPLY]
        if self.preamble and items and isinstance(items[0], Say | CallTool):
            items.insert(0, Say(self.preamble))
        if Hang(started=False) in items:
            return
        response_id = self.new_id("resp")
        steps = deque(plan(items, response_id, self.output_format, self.new_id, overlaps=self.overlaps))
        response = _ActiveResponse(response_id, trio.current_time(), steps)
        self.active = response
        self._emit(signals.ResponseStarted(response_id, request_id))
        self._timers.at(response.start + steps[0][0], partial(self._advance, response))

    def cancel(self, reason: str = "client_cancelled") -> None:
        """End the response in progress as cancelled. With none, do nothing."""
        if self.active:
            self._finish(self.active, signals.ResponseDone(self.active.id, "cancelled", reason))

    def _advance(self, response: "_ActiveResponse") -> None:
        while response is self.active and response.start + response.steps[0][0] <= trio.current_time():
            signal = response.steps.popleft()[1]
            if isinstance(signal, signals.ResponseDone):
                self._finish(response, signal)
            else:
                self._record_signal(response, signal)
                self._emit(signal)
        if response is self.active:
            self._timers.at(response.start + response.steps[0][0], partial(self._advance, response))

    def _record_signal(self, response: "_ActiveResponse", signal: signals.Signal) -> None:
        match signal:
            case signals.AgentAudio(_, item_id, audio):
                if item_id not in self._speech:
                    self._speech[item_id] = bytearray()
                    self.items[item_id] = AgentTurn("")
                    response.unfinished.append(item_id)
                self._speech[item_id] += audio
                response.size += len(audio)
            case signals.AgentAudioDone(_, item_id) if item_id in response.unfinished:
                response.unfinished.remove(item_id)
                self._record_speech(item_id, interrupted=False)
            case signals.ToolCalled(_, ToolCall(call_id, name, arguments)):
                self.items[call_id] = ToolUse(name, arguments, "")

    def _record_speech(self, item_id: str, *, interrupted: bool) -> None:
        clip = Clip(bytes(self._speech[item_id]), self.output_format)
        if item_id in self.items:
            self.items[item_id] = AgentTurn(transcribe(clip), seconds=clip.seconds, interrupted=interrupted)

    def _finish(self, response: "_ActiveResponse", done: signals.ResponseDone) -> None:
        self.active = None
        for item_id in response.unfinished:
            self._record_speech(item_id, interrupted=True)
        spoken = self.output_format.seconds(response.size)
        usage = Usage(input_text=100, input_audio=10 * len(self.items), output_text=5, output_audio=round(20 * spoken))
        self.usage += usage
        self._emit(signals.UsageReported(usage))
        self._emit(done)

    def truncate(self, item_id: str, seconds: float) -> None:
        """Forget a spoken item beyond its first ``seconds``. An unknown item, or a time past its end, is refused."""
        if item_id not in self.items:
            raise MessageRefused("item_truncate_invalid_item_id", f"the item {item_id} does not exist")
        if item_id not in self._speech:
            raise MessageRefused("unsupported_content_type", "only the model's audio can be truncated")
        audio = self._speech[item_id]
        size = self.output_format.size(seconds)
        if not 0 <= size <= len(audio):
            length = int(self.output_format.seconds(len(audio)) * 1000)
            raise MessageRefused(
                "invalid_value", f"Audio content of {length}ms is already shorter than {seconds * 1000:g}ms"
            )
        del audio[size:]
        self.truncations.append((item_id, seconds))
        self._record_speech(item_id, interrupted=True)

    def answer(self, call_id: str, output: str) -> None:
        """Record a tool call's output. An unknown ``call_id`` is refused."""
        use = self.items.get(call_id)
        if not isinstance(use, ToolUse):
            raise MessageRefused("invalid_tool_call_id", f"the tool call {call_id} is not in the conversation")
        self.answers.append((call_id, output))
        self.items[call_id] = attrs.evolve(use, output=output)


@attrs.define
class _ActiveResponse:
    """A response in progress: the signals still to send, the spoken items still open, and its audio's size so far."""

    id: str
    start: float
    steps: deque[Step]
    unfinished: list[str] = attrs.Factory(list)
    size: int = 0


@attrs.define
class InputBuffer:
    """The caller's audio that is not yet part of a turn.

    The VAD has read the first ``analysed`` bytes. ``total`` is the seconds of audio that the session has ever received.
    """

    audio: bytearray = attrs.Factory(bytearray)
    analysed: int = 0
    total: float = 0.0
    speaking: bool = False
    quiet_windows: int = 0
    item_id: str = ""

    def take(self, size: int) -> bytes:
        turn = bytes(self.audio[:size])
        del self.audio[:size]
        self.analysed = 0
        self.speaking = False
        return turn

    def clear(self) -> None:
        self.take(len(self.audio))

    def keep(self, size: int, width: int) -> None:
        """Drop the oldest whole samples, of ``width`` bytes each, until about ``size`` bytes are left."""
        extra = max(0, len(self.audio) - size) // width * width
        del self.audio[:extra]
        self.analysed = max(0, self.analysed - extra)
