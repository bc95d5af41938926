"""Between the tool runner and the conversation: each answer reaches the history and the model once."""

from collections.abc import Collection, Sequence

import attrs

from brisvox._call.shared.current_agent import CurrentAgent
from brisvox._call.shared.current_session import CurrentSession
from brisvox._call.shared.history import History
from brisvox._call.shared.reporter import Reporter
from brisvox._types.commands import AnswerTools
from brisvox._types.entries import ToolUse
from brisvox._types.events import ToolFinished
from brisvox._types.tools import ToolAnswer, ToolCall
from brisvox.tools._runner import ToolRunner


@attrs.frozen
class _Unanswered:
    call: ToolCall
    entry: int
    announced: bool
    """The agent spoke in the response that made the call."""
    session_knows: bool = True
    """The current session made the call. Any other gets the call and its answer together, as history."""


@attrs.define(kw_only=True, eq=False, repr=False)
class ToolBridge:
    _runner: ToolRunner
    _agent: CurrentAgent
    _session: CurrentSession
    _history: History
    _reporter: Reporter
    # By the call's identity, because two sessions can make calls that are equal.
    _unanswered: dict[int, _Unanswered] = attrs.field(init=False, factory=dict)

    def run(self, calls: Sequence[ToolCall], withheld: Collection[str], *, announced: bool) -> None:
        """Not every provider can withhold a tool from one response, so a call of one is refused here."""
        if calls:
            self._reserve(calls, announced=announced)
            self._runner.start(calls, self._agent.tools_except(withheld), self._agent.state)

    def refuse(self, calls: Sequence[ToolCall]) -> None:
        if calls:
            self._reserve(calls, announced=False)
            self._runner.refuse(calls)

    def finished(self, event: ToolFinished) -> None:
        record = attrs.evolve(event.record, at=self._reporter.since_start(event.record.at))
        self._reporter.emit(attrs.evolve(event, record=record))

    def send_answers(self, answers: Sequence[ToolAnswer], now: float) -> bool:
        """Returns whether the agent spoke before it made these calls."""
        calls = [self._unanswered.pop(id(answer.call)) for answer in answers]
        if expected := tuple(answer for answer, call in zip(answers, calls, strict=True) if call.session_knows):
            self._session.send(AnswerTools(expected))
        at = self._reporter.since_start(now)
        for answer, call in zip(answers, calls, strict=True):
            self._history.put(call.entry, ToolUse(answer.call.name, answer.call.arguments, answer.output, at))
        return bool(calls) and calls[-1].announced

    def forget_withdrawn(self) -> None:
        """Call this while no round is open: the calls that are left were withdrawn, and get no answer."""
        while self._unanswered:
            _, call = self._unanswered.popitem()
            self._history.drop(call.entry)

    def session_lost(self) -> None:
        self._unanswered = {key: attrs.evolve(call, session_knows=False) for key, call in self._unanswered.items()}
        self._runner.new_session()

    def _reserve(self, calls: Sequence[ToolCall], *, announced: bool) -> None:
        for call in calls:
            self._unanswered[id(call)] = _Unanswered(call, self._history.reserve(), announced)
