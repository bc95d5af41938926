"""The scripted model. Its behaviour stands here once; each front translates to and from it."""

from collections import deque
from collections.abc import Callable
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
from brisvox.testing._script import DEFAULT_REPLY, CallTool, Hang, Reply, Step, items_of, plan
from brisvox.testing._shapes import Refused
from brisvox.testing._speech import transcribe
from brisvox.testing._timers import Timers

_WINDOW = 0.02
_PREFIX = 0.3
_LONGEST_TURN = 120.0
_RECENT_ITEMS = 8  # those that can still be truncated when records are not kept


class Director(Protocol):
    """The service, as its models see it."""

    vad_threshold: float
    vad_silence: float
    transcript_delay: float
    keep_records: bool

    def next_reply(self, conversation: tuple[Entry, ...]) -> Reply: ...


class Model:
    """One session's hearing, memory and responses. Methods raise ``Refused`` for what a service would refuse."""

    input_format = output_format = PCM_24K
    server_vad = True
    interrupts = True
    """With server VAD: speech cancels the active response."""
    answers_turns = True
    """With server VAD: the end of a turn starts a response."""
    overlaps = True
    """A response's items can be generated at the same time."""

    def __init__(self, director: Director, timers: Timers, emit: Callable[[signals.Signal], None]) -> None:
        self._director = director
        self._timers = timers
        self._emit = emit
        self._numbers = count(1)
        self.items: dict[str, Entry] = {}
        """The conversation, by item id. A tool call's is its call id, and its output is empty until answered."""
        self.requests: list[str] = []
        """The extra instructions, often empty, of each response."""
        self.answers: list[tuple[str, str]] = []
        self.truncations: list[tuple[str, float]] = []
        self.usage = Usage()
        self.ear = Ear()
        self.active: _Response | None = None
        self._speech: dict[str, bytearray] = {}

    def new_id(self, kind: str) -> str:
        return f"{kind}_{next(self._numbers)}"

    def add(self, entry: Entry, item_id: str | None = None) -> None:
        self.items[item_id or self.new_id("item")] = attrs.evolve(entry, at=0.0)

    def hear(self, audio: bytes) -> None:
        ear = self.ear
        format = self.input_format
        ear.audio += audio
        ear.total += format.seconds(len(audio))
        size = format.size(_WINDOW)
        level = level_meter(format)
        while self.server_vad and ear.judged + size <= len(ear.audio):
            ear.judged += size
            self._judge(level(bytes(ear.audio[ear.judged - size : ear.judged])) > self._director.vad_threshold)
        ear.keep(format.size(_PREFIX if self.server_vad and not ear.speaking else _LONGEST_TURN), format.width)

    def _judge(self, loud: bool) -> None:
        ear = self.ear
        ear.quiet = 0 if loud else ear.quiet + 1
        if loud and not ear.speaking:
            ear.speaking = True
            ear.item_id = self.new_id("item")
            self._emit(signals.SpeechStarted())
            if self.interrupts:
                self.cancel("turn_detected")
        elif ear.speaking and ear.quiet >= round(self._director.vad_silence / _WINDOW) and not loud:
            self._emit(signals.SpeechStopped())
            self._commit(ear.judged)
            if self.answers_turns and not self.active:
                self.respond()

    def commit(self, shortest: float = 0.1) -> None:
        if len(self.ear.audio) < self.input_format.size(shortest):
            raise Refused("input_audio_buffer_commit_empty", f"buffer too small: expected at least {shortest} s")
        self._commit(len(self.ear.audio))

    def _commit(self, size: int) -> None:
        item_id = self.ear.item_id if self.ear.speaking else self.new_id("item")
        text = transcribe(Clip(self.ear.take(size), self.input_format))
        self.add(CallerTurn(text), item_id)
        self._emit(signals.TurnCommitted(item_id))
        transcript = partial(self._emit, signals.CallerText(item_id, text))
        if self._director.transcript_delay:
            self._timers.after(self._director.transcript_delay, transcript)
        else:
            transcript()

    def respond(self, request_id: int | None = None, instructions: str = "", tools: bool = True) -> None:
        if self.active:
            raise Refused("conversation_already_has_active_response", "a response is already in progress")
        self.requests.append(instructions)
        if not self._director.keep_records:
            self._speech = dict(list(self._speech.items())[-_RECENT_ITEMS:])
        items = items_of(self._director.next_reply(tuple(self.items.values())))
        if not tools and items:
            items = [item for item in items if not isinstance(item, CallTool)] or [DEFAULT_REPLY]
        if Hang(started=False) in items:
            return
        response_id = self.new_id("resp")
        steps = deque(plan(items, response_id, self.output_format, self.new_id, overlaps=self.overlaps))
        self.active = response = _Response(response_id, trio.current_time(), steps)
        self._emit(signals.ResponseStarted(response_id, request_id))
        self._timers.at(response.start + steps[0][0], partial(self._advance, response))

    def cancel(self, reason: str = "client_cancelled") -> None:
        if self.active:
            self._finish(self.active, signals.ResponseDone(self.active.id, "cancelled", reason))

    def _advance(self, response: "_Response") -> None:
        while response is self.active and response.start + response.steps[0][0] <= trio.current_time():
            signal = response.steps.popleft()[1]
            if isinstance(signal, signals.ResponseDone):
                self._finish(response, signal)
            else:
                self._remember(response, signal)
                self._emit(signal)
        if response is self.active:
            self._timers.at(response.start + response.steps[0][0], partial(self._advance, response))

    def _remember(self, response: "_Response", signal: signals.Signal) -> None:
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
                self._settle(item_id, interrupted=False)
            case signals.ToolCalled(_, ToolCall(call_id, name, arguments)):
                self.items[call_id] = ToolUse(name, arguments, "")

    def _settle(self, item_id: str, *, interrupted: bool) -> None:
        clip = Clip(bytes(self._speech[item_id]), self.output_format)
        if item_id in self.items:
            self.items[item_id] = AgentTurn(transcribe(clip), seconds=clip.seconds, interrupted=interrupted)

    def _finish(self, response: "_Response", done: signals.ResponseDone) -> None:
        self.active = None
        for item_id in response.unfinished:
            self._settle(item_id, interrupted=True)
        spoken = self.output_format.seconds(response.size)
        usage = Usage(input_text=100, input_audio=10 * len(self.items), output_text=5, output_audio=round(20 * spoken))
        self.usage += usage
        self._emit(signals.UsageReported(usage))
        self._emit(done)

    def truncate(self, item_id: str, seconds: float) -> None:
        if item_id not in self.items:
            raise Refused("item_truncate_invalid_item_id", f"the item {item_id} does not exist")
        if item_id not in self._speech:
            raise Refused("unsupported_content_type", "only the model's audio can be truncated")
        audio = self._speech[item_id]
        size = self.output_format.size(seconds)
        if not 0 <= size <= len(audio):
            length = int(self.output_format.seconds(len(audio)) * 1000)
            raise Refused("invalid_value", f"Audio content of {length}ms is already shorter than {seconds * 1000:g}ms")
        del audio[size:]
        self.truncations.append((item_id, seconds))
        self._settle(item_id, interrupted=True)

    def answer(self, call_id: str, output: str) -> None:
        use = self.items.get(call_id)
        if not isinstance(use, ToolUse):
            raise Refused("invalid_tool_call_id", f"the tool call {call_id} is not in the conversation")
        self.answers.append((call_id, output))
        self.items[call_id] = attrs.evolve(use, output=output)


@attrs.define
class _Response:
    id: str
    start: float
    steps: deque[Step]
    unfinished: list[str] = attrs.Factory(list)
    size: int = 0


@attrs.define
class Ear:
    """The caller's audio that is not yet part of a turn. The VAD has read ``judged`` bytes of it."""

    audio: bytearray = attrs.Factory(bytearray)
    judged: int = 0
    total: float = 0.0
    speaking: bool = False
    quiet: int = 0
    item_id: str = ""

    def take(self, size: int) -> bytes:
        turn = bytes(self.audio[:size])
        del self.audio[:size]
        self.judged = 0
        self.speaking = False
        return turn

    def clear(self) -> None:
        self.take(len(self.audio))

    def keep(self, size: int, width: int) -> None:
        extra = max(0, len(self.audio) - size) // width * width
        del self.audio[:extra]
        self.judged = max(0, self.judged - extra)
