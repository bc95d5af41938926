"""Prompts a caller who says nothing, and in the end hangs up."""

from collections.abc import Callable
from math import inf

import attrs

from brisvox._call.conversation.activity import Activity
from brisvox._call.conversation.keypad import DigitGroups
from brisvox._call.conversation.state import ConversationState
from brisvox._call.inputs import AddPrompt, HangUp, Input
from brisvox._call.requests import Prompt
from brisvox._call.shared.current_agent import CurrentAgent
from brisvox._call.shared.reporter import Reporter
from brisvox.tools._runner import ToolRunner


@attrs.define(kw_only=True, eq=False)
class SilenceWatch:
    _state: ConversationState
    _activity: Activity
    _digits: DigitGroups
    _runner: ToolRunner
    _agent: CurrentAgent
    _reporter: Reporter
    _post: Callable[[Input], None]

    _signs_of_life: int = attrs.field(init=False, default=0)
    """The caller's turns and key presses, as of the last prompt."""
    _prompts_given: int = attrs.field(init=False, default=0)

    def expire(self, now: float) -> bool:
        """A rule. Returns whether it did anything."""
        if (silence := self._agent.silence) is None or now < self.deadline(now):
            return False
        if (signs_of_life := self._state.turn + self._digits.presses) != self._signs_of_life:
            self._signs_of_life = signs_of_life
            self._prompts_given = 0
        if self._prompts_given < silence.prompts:
            self._prompts_given += 1
            self._reporter.count("silence_prompts")
            self._post(AddPrompt(Prompt(silence.prompt, opening=True)))
        else:
            self._post(HangUp("silence", silence.goodbye))
        return True

    def deadline(self, now: float) -> float:
        silence = self._agent.silence
        if silence is None or self._state.closing or self._runner.working or self._digits.collecting:
            return inf
        return max(self._activity.idle_since, self._digits.pressed_at) + silence.after
