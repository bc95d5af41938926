"""The backend model's side of a session: one delegation at a time, its tool calls and its answer."""

import enum
from collections import deque
from collections.abc import Callable, Iterable

from brisvox._containers import BoundedDict
from brisvox._types import signals
from brisvox._types.tools import ToolAnswer, ToolCall
from brisvox.providers._codec import Json
from brisvox.providers._live import outbound
from brisvox.providers._live.inbound import OutputItem

_MAX_CALLS = 256
_MAX_ITEMS = 256
_MAX_TEXT = 4000


class Phase(enum.Enum):
    IDLE = enum.auto()
    RUNNING = enum.auto()
    CALLING = enum.auto()  # it waits for its tools
    ANSWERED = enum.auto()  # it has their answers, and waits to be told to go on


class Backend:
    """Messages for it wait while it works, so that none comes between a call and its answer."""

    def __init__(self, emit: Callable[[signals.Signal], None], send: Callable[[Json], None]) -> None:
        self.phase = Phase.IDLE
        self.waiting = deque[Json](maxlen=_MAX_ITEMS)
        self._emit = emit
        self._send = send
        self._asked = False  # its next response is one that we asked for, and has not begun
        self._creates = 0
        self._calls: dict[str, ToolCall] = {}
        self._text = ""
        self._ended = BoundedDict[str, None](16)

    @property
    def free(self) -> bool:
        return self.phase in (Phase.IDLE, Phase.ANSWERED)

    def tell(self, role: str, text: str) -> None:
        self.waiting.append(outbound.backend_message(role, text))
        self._flush()

    def answer(self, answers: Iterable[ToolAnswer]) -> None:
        for answer in answers:
            self._send(outbound.tool_output(answer.call.call_id, answer.output))
        if self.phase is Phase.CALLING:
            self.phase = Phase.ANSWERED
        self._flush()

    def ask(self) -> None:
        self._creates += 1
        self._send({"type": "response.create", "event_id": f"{outbound.CREATE_ID}{self._creates}"})
        self._emit(signals.DelegationStarted(first=self.phase is Phase.IDLE))
        self.phase = Phase.RUNNING
        self._asked = True

    def refused(self, event_id: str, code: str, retry_after: float | None) -> None:
        """A ``response.create`` was. That is no failure if it crossed a delegation of the model's own."""
        if self._asked and event_id == f"{outbound.CREATE_ID}{self._creates}":
            self._finish(signals.DelegationDone(code, retry_after))

    def started(self, response_id: str = "") -> bool:
        """Returns whether this begins a delegation."""
        self._asked = False
        if self.phase is not Phase.IDLE or response_id in self._ended:
            return False
        self.phase = Phase.RUNNING
        self._emit(signals.DelegationStarted())
        return True

    def item_done(self, item: OutputItem) -> None:
        if self.phase is not Phase.RUNNING:
            return
        self._emit(signals.DelegationStarted(first=False))
        has_room = len(self._calls) < _MAX_CALLS
        if item.type == "message":
            self._text = " ".join([self._text, *(part.text for part in item.content or ())])[:_MAX_TEXT]
        elif item.type == "function_call" and item.status in (None, "completed") and item.call_id and has_room:
            self._calls[item.call_id] = ToolCall(item.call_id, item.name or "", item.arguments or "")

    def is_news(self, response_id: str) -> bool:
        """Whether this is the first word of a response's end."""
        is_news = response_id not in self._ended
        if response_id:
            self._ended[response_id] = None
        return is_news

    def ended(self, failure: str, retry_after: float | None) -> str | None:
        """Returns the answer, if that is what the response gave. A failed one's calls take no answers."""
        if self.phase is not Phase.RUNNING:
            return None
        text = self._text
        if self._calls and not failure:
            self.phase = Phase.CALLING
            self._emit(signals.DelegationCalled(tuple(self._calls.values())))
            self._forget_response()
            return None
        self._finish(signals.DelegationDone(failure, retry_after))
        return None if failure else text

    def _finish(self, done: signals.DelegationDone) -> None:
        self.phase = Phase.IDLE
        self._emit(done)
        self._forget_response()
        self._flush()

    def _forget_response(self) -> None:
        self._asked = False
        self._calls.clear()
        self._text = ""

    def _flush(self) -> None:
        while self.waiting and self.free:
            self._send(self.waiting.popleft())
