"""Says a tool's filler, if the caller would otherwise wait in silence for it."""

from math import inf

import attrs

from brisvox._call.audio_out.agent_speech import AgentSpeech
from brisvox._call.conversation.holds import Holds
from brisvox._call.conversation.keypad import DigitGroups
from brisvox._call.conversation.prompts import PromptQueue
from brisvox._call.requests import Prompt
from brisvox._call.shared.current_agent import CurrentAgent
from brisvox._types.tools import ToolCall
from brisvox.audio import Clip
from brisvox.tools._runner import ToolRunner

_AFTER = 1.0
_AFTER_SPEECH = 0.5


@attrs.define(kw_only=True, eq=False, repr=False)
class Fillers:
    """A round has one filler at most: that of the first of its tools to take long."""

    _agent: CurrentAgent
    _runner: ToolRunner
    _prompts: PromptQueue
    _speech: AgentSpeech
    _holds: Holds
    _digits: DigitGroups

    _running: dict[str, tuple[float, str | Clip]] = attrs.field(init=False, factory=dict)
    """When each filler is due, by the id of its tool call."""
    _prompt: Prompt | None = attrs.field(init=False, default=None)

    def tool_started(self, call: ToolCall, now: float) -> None:
        if (filler := self._agent.filler_of(call.name)) is not None and self._runner.busy:
            self._running[call.call_id] = now + _AFTER, filler

    def tool_finished(self, call_id: str) -> None:
        self._running.pop(call_id, None)

    def round_answered(self) -> None:
        if self._runner.busy:
            return
        if self._prompt is not None:
            self._prompts.withdraw_waiting(self._prompt)
        self._prompt = None
        self._running.clear()

    def advance(self, now: float) -> bool:
        """A rule. Returns whether it did anything."""
        if now < self.deadline():
            return False
        _, filler = next(iter(self._running.values()))
        if isinstance(filler, str):
            self._prompt = Prompt(filler, exact=True, filler=True, by_tool=True)
        else:
            self._prompt = Prompt("", filler, filler=True, by_tool=True)
        self._prompts.add(self._prompt)
        return True

    def deadline(self) -> float:
        if not self._running or self._prompt is not None:
            return inf
        if self._speech.playing or self._holds.current is not None or self._digits.collecting:
            return inf
        due, _ = next(iter(self._running.values()))
        return max(due, self._speech.ends_at + _AFTER_SPEECH)
