"""Prompts a caller who says nothing, and in the end hangs up."""

from collections.abc import Callable
from math import inf

import attrs

from brisvox._call.audio_in.ignored_speech import IgnoredSpeechDetector
from brisvox._call.conversation.activity import Activity
from brisvox._call.conversation.holds import Holds
from brisvox._call.conversation.keypad import DigitGroups
from brisvox._call.conversation.presence import Presence
from brisvox._call.conversation.prompts import PromptQueue
from brisvox._call.conversation.state import ConversationState
from brisvox._call.conversation.texts import TextQueue
from brisvox._call.inputs import AddPrompt, HangUp, Input
from brisvox._call.requests import Prompt
from brisvox._call.shared.current_agent import CurrentAgent
from brisvox._call.shared.reporter import Reporter
from brisvox._types.agent import Silence
from brisvox.tools._runner import ToolRunner

_AFTER_A_SOUND = 5.0  # the pause that the caller gets after the agent has answered a cough
_OVERTIME = 60.0  # past max_wordless, for a turn that never ends and so never shows whether it has words


@attrs.define(kw_only=True, eq=False, repr=False)
class SilenceWatch:
    """The clock starts when the agent has finished with the caller's last words, or with a prompt.

    A sound without words does not set it back. While a sound may yet turn out to have words, the watch waits.
    """

    _default: Silence
    """For an agent that has none: no prompts, and a goodbye after ``max_wordless``."""
    _state: ConversationState
    _activity: Activity
    _presence: Presence
    _prompts: PromptQueue
    _holds: Holds
    _texts: TextQueue
    _digits: DigitGroups
    _runner: ToolRunner
    _ignored_speech: IgnoredSpeechDetector
    _agent: CurrentAgent
    _reporter: Reporter
    _post: Callable[[Input], None]

    _since: float = attrs.field(init=False, default=inf)
    _signs: int = attrs.field(init=False, default=0)
    _prompts_given: int = attrs.field(init=False, default=0)

    def expire(self, now: float) -> bool:
        """A rule. Returns whether it did anything."""
        self._set_clock(now)
        if now < self.deadline(now):
            return False
        silence = self._agent.silence or self._default
        if self._prompts_given < silence.prompts and now < self._overtime_at(silence):
            self._prompts_given += 1
            self._reporter.count("silence_prompts")
            self._post(AddPrompt(Prompt(silence.prompt, opening=True)))
        else:
            self._post(HangUp("silence", silence.goodbye))
        return True

    def deadline(self, now: float) -> float:
        if self._state.closing:
            return inf
        silence = self._agent.silence or self._default
        if self._prompts.pending or self._ignored_speech.suspects:
            return self._overtime_at(silence)
        free_at = min(self._activity.idle_since + min(silence.after, _AFTER_A_SOUND), self._presence.only_noise_from)
        return min(max(self._since + silence.after, free_at), self._overtime_at(silence))

    def _overtime_at(self, silence: Silence) -> float:
        return self._since + max(silence.after, self._default.after) + _OVERTIME

    def _set_clock(self, now: float) -> None:
        if self._presence.signs != self._signs:
            self._signs = self._presence.signs
            self._prompts_given = 0
            self._since = inf
        busy = self._prompts.under_way or self._runner.working or self._digits.collecting or self._holds.current
        if busy or self._state.transferring or not self._state.attended:
            self._since = inf
        elif self._since == inf and not (self._activity.agent_busy or self._texts.has_turn):
            self._since = now
