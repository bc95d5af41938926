"""Plays the waiting sound to a caller who is owed something and hears nothing."""

from math import inf

import attrs

from brisvox._call.audio_in.ignored_speech import IgnoredSpeechDetector
from brisvox._call.audio_in.levels import LevelTracker
from brisvox._call.audio_out.agent_speech import AgentSpeech
from brisvox._call.audio_out.tones import waiting_sound
from brisvox._call.conversation.activity import Activity
from brisvox._call.conversation.keypad import DigitGroups
from brisvox._call.conversation.state import ConversationState
from brisvox._call.shared.current_agent import CurrentAgent
from brisvox._call.shared.reporter import Reporter
from brisvox._types.agent import Waiting
from brisvox.audio import AudioFormat
from brisvox.tools._runner import ToolRunner

# A wait this long is one that the caller notices. If they speak again and wait again, the sound comes after this long.
_NOTICED = 1.5
_SEAMLESS = 0.05  # a repeat with no pause is started this long before the last one ends


@attrs.define(kw_only=True, eq=False)
class WaitingSound:
    _state: ConversationState
    _activity: Activity
    _speech: AgentSpeech
    _levels: LevelTracker
    _ignored_speech: IgnoredSpeechDetector
    _digits: DigitGroups
    _runner: ToolRunner
    _agent: CurrentAgent
    _reporter: Reporter
    _format: AudioFormat

    _owed_since: float = attrs.field(init=False, default=inf)
    _noticed_at: float = attrs.field(init=False, default=inf)
    """When a wait was first long enough to notice, since the agent last spoke."""

    def play(self, now: float) -> bool:
        """A rule. Returns whether it did anything."""
        waiting = self._agent.waiting
        if waiting is None or not self._is_owed():
            self._owed_since = self._noticed_at = inf
            self._speech.stop_sound()
            return False
        self._owed_since = min(self._owed_since, now)
        if self._speech.ends_at > self._noticed_at:
            self._noticed_at = inf
        if now >= self._silent_since() + _NOTICED:
            self._noticed_at = min(self._noticed_at, now)
        if now < self._due(waiting):
            return False
        self._reporter.count("waiting_sounds")
        self._speech.play_sound(waiting.sound or waiting_sound(self._format), now)
        return True

    def deadline(self, now: float) -> float:
        if (waiting := self._agent.waiting) is None or self._owed_since == inf:
            return inf
        notice_at = self._silent_since() + _NOTICED if self._noticed_at == inf else inf
        # Speech can stop a long sound without waking the watchdog, so it looks again in time to start another.
        return min(self._due(waiting), notice_at, now + waiting.after)

    def _is_owed(self) -> bool:
        if self._digits.collecting:  # it is the caller's move
            return False
        return not self._activity.idle or self._ignored_speech.suspects or self._runner.working or self._state.closing

    def _silent_since(self) -> float:
        """Until a VAD has ended the caller's turn, only the audio's level shows that they have stopped."""
        caller = self._state.spoke_until
        if not self._state.caller_quiet or self._ignored_speech.suspects:
            caller = max(caller, self._levels.loud_at)
        return max(caller, self._speech.ends_at, self._owed_since)

    def _due(self, waiting: Waiting) -> float:
        silent_since = self._silent_since()
        has_waited_before = silent_since > self._noticed_at
        first = silent_since + (min(waiting.after, _NOTICED) if has_waited_before else waiting.after)
        return max(first, self._speech.sound_ends_at + (waiting.pause or -_SEAMLESS))
