"""Between the tool runner and the conversation: answers and notes reach the history and the model, each once."""

from collections import deque
from collections.abc import Callable
from typing import Literal

import attrs
import trio

from brisvox._call.conversation.responses import Response, Responses, Want
from brisvox._call.shared.current_session import Serving
from brisvox._call.shared.history import History
from brisvox._call.shared.reporter import Reporter
from brisvox._types.commands import AnswerTools
from brisvox._types.entries import CallerTurn, Note, ToolUse
from brisvox._types.events import CallerSaid, ToolFinished, ToolStarted
from brisvox._types.tools import Tool, ToolAnswer, ToolCall, ToolRecord
from brisvox.tools._runner import ToolRunner

_MAX_WAITING = 64


class Desk:
    """Implements ``ToolListener``."""

    runner: ToolRunner

    def __init__(
        self,
        serving: Serving,
        history: History,
        responses: Responses,
        reporter: Reporter,
        wake: Callable[[], None],
    ) -> None:
        self.tools: dict[str, Tool] = {}
        self.before_answers: Callable[[], bool] = lambda: False
        """Runs before a round's answers go out. Returns whether a greeting will serve as the reply to them."""
        self.winding_down = False
        """The call is to end, so a round that the agent spoke before needs no further reply."""
        self._serving, self._history, self._responses = serving, history, responses
        self._reporter, self._wake = reporter, wake
        self._asked: dict[int, int] = {}  # the serving session's unanswered calls, by identity, to their entries
        self._inherited: dict[int, int] = {}  # those of earlier sessions
        self._waiting = deque[CallerTurn | Note]()
        self._late = self._spoke_first = False

    @property
    def reply_due(self) -> bool:
        """Something that the model must respond to has yet to reach it."""
        return self._late or any(isinstance(entry, CallerTurn) for entry in self._waiting)

    def take(self, response: Response, *, run: bool) -> None:
        """Run or refuse the calls of a response that has ended."""
        if not response.calls:
            return
        for call in response.calls:
            self._asked[id(call)] = self._history.reserve()
        if run:
            self._spoke_first = response.spoke
            self.runner.start(response.calls, self.tools)
        else:
            self.runner.refuse(response.calls)

    def session_lost(self) -> None:
        self._inherited |= self._asked
        self._asked.clear()
        self.runner.new_session()

    def queue(self, entry: CallerTurn | Note) -> None:
        """Text for the model, which waits while a response or a tool's answer is outstanding."""
        if len(self._waiting) >= _MAX_WAITING:
            self._waiting.popleft()
            self._reporter.problem("texts_dropped", f"more than {_MAX_WAITING} notes or typed messages were waiting")
        self._waiting.append(entry)
        self._wake()

    def deliver(self, now: float) -> None:
        """Send what waits. Never called between a tool call and its answer, or during a response."""
        for calls in (self._asked, self._inherited):  # what is left of these was withdrawn
            while calls:
                self._history.drop(calls.popitem()[1])
        for text in self.runner.take_notes():
            self._history.tell(Note(text, self._reporter.since_start(now)))
            if self._late and not self.winding_down:
                self._responses.owe(Want())
        self._late = False
        while self._waiting:
            number = self._history.tell(entry := self._waiting.popleft())
            if isinstance(entry, CallerTurn):
                self._reporter.emit(CallerSaid(entry.text, number))
                self._responses.owe(Want())

    def tool_started(self, call: ToolCall) -> None:
        self._reporter.emit(ToolStarted(call))

    def tool_finished(self, record: ToolRecord, exception: Exception | None) -> None:
        self._reporter.emit(ToolFinished(attrs.evolve(record, at=self._reporter.since_start(record.at)), exception))
        self._wake()

    def tools_answered(
        self, answers: tuple[ToolAnswer, ...], then: Literal["reply", "reply_without_tools", "nothing"]
    ) -> None:
        spoken_for = self.before_answers() or (self.winding_down and self._spoke_first)
        if expected := tuple(answer for answer in answers if id(answer.call) in self._asked):
            self._serving.send(AnswerTools(expected))
        at = self._reporter.since_start(trio.current_time())
        for answer in answers:
            call = answer.call
            entry = self._asked.pop(id(call)) if id(call) in self._asked else self._inherited.pop(id(call))
            self._history.put(entry, ToolUse(call.name, call.arguments, answer.output, at))
        if then != "nothing" and not spoken_for:
            self._responses.owe(Want(tools=then == "reply"))
        self._wake()

    def late_result(self) -> None:
        self._late = True
        self._wake()

    def count(self, counter: str, amount: int = 1) -> None:
        self._reporter.count(counter, amount)
