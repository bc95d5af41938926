"""What a scripted model replies, and when each part of a reply goes out."""

import json
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal

import attrs

from brisvox._types.checks import positive
from brisvox._types.entries import Entry
from brisvox._types.signals import AgentAudio, AgentAudioDone, AgentText, ResponseDone, Signal, ToolCalled
from brisvox._types.tools import ToolCall
from brisvox.audio import AudioFormat
from brisvox.errors import ConfigError
from brisvox.testing._speech import cut, speak, speaking_time


@attrs.frozen
class Say:
    """A reply, or part of one, in which the model speaks.

    Attributes:
        text: The words, which are sent as test speech and as a transcript.
        seconds: The audio's length. None means 60 ms for each UTF-8 byte, and less than that raises ``ConfigError``.
        speed: How many times faster than real time the audio is generated.
        delay: Seconds from the start of the response, or from the end of its previous item. Below zero, the two items
            overlap.
        stall_after: Pause once this many seconds of audio have been sent.
        stall_for: The length of that pause in seconds; by default, for ever.
        chunk_sizes: The sizes in bytes of the audio messages, taken in rotation. By default each holds 100 ms.
        transcript: When the text is sent: word by word ``along`` with the audio, whole ``first`` or ``last``, or
            ``never``.
    """

    text: str
    seconds: float | None = None
    speed: float = attrs.field(default=10.0, kw_only=True, validator=positive)
    delay: float = attrs.field(default=0.0, kw_only=True)
    stall_after: float = attrs.field(default=math.inf, kw_only=True)
    stall_for: float = attrs.field(default=math.inf, kw_only=True)
    chunk_sizes: Sequence[int] = attrs.field(default=(), kw_only=True)
    transcript: Literal["along", "first", "last", "never"] = attrs.field(default="along", kw_only=True)

    def __attrs_post_init__(self) -> None:
        speaking_time(self.text, self.seconds)
        if any(size < 1 for size in self.chunk_sizes):
            raise ConfigError("Say.chunk_sizes must be at least 1 byte each")


@attrs.frozen
class CallTool:
    """A reply, or part of one, in which the model calls a tool.

    Attributes:
        name: The tool's name. The agent need not have such a tool.
        arguments: A mapping is sent as JSON. A string is sent as it is, so it may be broken JSON.
        call_id: The call's id. By default it gets a new one.
        delay: Seconds from the start of the response, or from the end of its previous item.
    """

    name: str
    arguments: Mapping[str, Any] | str = attrs.Factory(dict)
    call_id: str | None = attrs.field(default=None, kw_only=True)
    delay: float = attrs.field(default=0.0, kw_only=True)


@attrs.frozen
class Fail:
    """End the response with ``status`` and ``reason``, after ``delay`` seconds. Later items are dropped.

    With ``retry_after``, the failure is a rate limit that says to wait that many seconds.
    """

    reason: str = "server_error"
    status: Literal["failed", "incomplete"] = attrs.field(default="failed", kw_only=True)
    delay: float = attrs.field(default=0.0, kw_only=True)
    retry_after: float | None = attrs.field(default=None, kw_only=True)


@attrs.frozen
class Empty:
    """Complete the response after ``delay`` seconds, with nothing more in it."""

    delay: float = attrs.field(default=0.0, kw_only=True)


@attrs.frozen
class Hang:
    """Never end the response. With ``started=False``, do not even begin it."""

    started: bool = attrs.field(default=True, kw_only=True)


Item = Say | CallTool | Fail | Empty | Hang
Reply = Item | str | tuple[Item | str, ...]
"""One response. A string is short for ``Say``."""
Script = Sequence[Reply] | Callable[[tuple[Entry, ...]], Reply]
"""A list with one reply for each response, across sessions; or a function from the conversation to a reply."""
DEFAULT_REPLY = Say("Okay.")

Step = tuple[float, Signal]


def items_of(reply: Reply) -> list[Item]:
    parts = reply if isinstance(reply, tuple) else (reply,)
    items = [Say(part) if isinstance(part, str) else part for part in parts]
    for item in items:
        if not isinstance(item, Item):
            raise ConfigError(f"a reply is a string, Say, CallTool, Fail, Empty, Hang or a tuple of them, not {item!r}")
    return items


def plan(
    items: list[Item], response_id: str, format: AudioFormat, new_id: Callable[[str], str], *, overlaps: bool
) -> list[Step]:
    """A response's signals in order, each with its time from the start. The last is ``ResponseDone``."""
    steps: list[Step] = []
    time = 0.0
    done = ResponseDone(response_id)
    for item in items:
        earliest = 0.0 if overlaps else time
        time = math.inf if isinstance(item, Hang) else max(earliest, time + item.delay)
        if isinstance(item, Say):
            steps += _speech(item, time, response_id, new_id("item"), format)
            time = steps[-1][0]
        elif isinstance(item, CallTool):
            arguments = item.arguments if isinstance(item.arguments, str) else json.dumps(dict(item.arguments))
            steps.append(
                (time, ToolCalled(response_id, ToolCall(item.call_id or new_id("call"), item.name, arguments)))
            )
        elif isinstance(item, Fail):
            done = ResponseDone(response_id, item.status, item.reason, item.retry_after)
            break
    steps.sort(key=lambda step: step[0])
    return [*steps, (max(time, steps[-1][0]) if steps else time, done)]


def _speech(say: Say, start: float, response_id: str, item_id: str, format: AudioFormat) -> Iterator[Step]:
    audio = speak(say.text, format, say.seconds).audio
    stall = min(len(audio), format.size(min(say.stall_after, format.seconds(len(audio)))))

    def time_of(offset: int) -> float:
        stalled = offset >= stall and say.stall_after < math.inf
        return start + format.seconds(offset) / say.speed + (say.stall_for if stalled else 0)

    words = _words(say, len(audio))
    offset = 0
    sizes = say.chunk_sizes or [format.size(0.1)]
    for chunk in (*cut(audio[:stall], sizes), *cut(audio[stall:], sizes)):
        while words and words[0][0] < offset + len(chunk):
            yield time_of(offset), AgentText(response_id, item_id, words.pop(0)[1])
        yield time_of(offset), AgentAudio(response_id, item_id, chunk)
        offset += len(chunk)
    for _, word in words:
        yield time_of(offset), AgentText(response_id, item_id, word)
    yield time_of(offset), AgentAudioDone(response_id, item_id)


def _words(say: Say, size: int) -> list[tuple[float, str]]:
    """The pieces of the transcript, each with the offset in the audio at which it is sent."""
    if say.transcript == "along":
        return [(size * word.start() / len(say.text), word[0]) for word in re.finditer(r"\s*\S+|\s+", say.text)]
    return [] if say.transcript == "never" else [(0 if say.transcript == "first" else size, say.text)]
