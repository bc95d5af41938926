"""Plays the waiting sound to a caller who is owed something and hears nothing, and the music to one who is on hold."""

from math import inf

import attrs

from brisvox._call.audio_in.ignored_speech import IgnoredSpeechDetector
from brisvox._call.audio_in.levels import LevelTracker
from brisvox._call.audio_out.agent_speech import AgentSpeech
from brisvox._call.audio_out.tones import waiting_sound
from brisvox._call.conversation.activity import Activity
from brisvox._call.conversation.holds import Holds
from brisvox._call.conversation.keypad import DigitGroups
from brisvox._call.conversation.responses import ResponseTracker
from brisvox._call.conversation.state import Callee, ConversationState
from brisvox._call.requests import HoldMusic
from brisvox._call.shared.current_agent import CurrentAgent
from brisvox._call.shared.current_session import CurrentSession
from brisvox._call.shared.reporter import Reporter
from brisvox._types.agent import Waiting
from brisvox.audio import AudioFormat
from brisvox.tools._runner import ToolRunner

_NOTICED = 1.5  # a pause of the caller's that is this long is a wait, and no longer a breath
_A_WORD = 0.4  # speech that is cut sooner than this is no relief, and may not even have played
_BRIEF = 0.25  # any other silence counts from this length
# Waits add up, though the caller speaks in between. So the sound comes sooner in the second, and sooner in the third.
_LATER_WAITS = (inf, _NOTICED, 0.5)
_FOUND_DEAD = 8.0
_SEAMLESS = 0.05  # a repeat with no pause is started this long before the last one ends


@attrs.define(kw_only=True, eq=False, repr=False)
class WaitingSound:
    _state: ConversationState
    _activity: Activity
    _speech: AgentSpeech
    _levels: LevelTracker
    _ignored_speech: IgnoredSpeechDetector
    _digits: DigitGroups
    _holds: Holds
    _responses: ResponseTracker
    _runner: ToolRunner
    _agent: CurrentAgent
    _session: CurrentSession
    _reporter: Reporter
    _format: AudioFormat

    _hold: HoldMusic | None = attrs.field(init=False, default=None)
    _owed_since: float = attrs.field(init=False, default=inf)
    _noticed_at: float = attrs.field(init=False, default=-inf)
    """When a wait last became long enough to notice."""
    _waits: int = attrs.field(init=False, default=0)
    """How many have, since the agent last spoke. Once the sound has been sent, they count as one."""
    _passed_turn_end: float = attrs.field(init=False, default=-inf)
    """A turn that was taken for a sound may have had words, so its wait counts if the caller soon tries again."""
    _disconnected_at: float = attrs.field(init=False, default=-inf)

    def play(self, now: float) -> bool:
        """A rule. Returns whether it did anything."""
        if self._hold is not self._holds.current:
            self._hold = self._holds.current
            self._speech.stop_sound()
        if not self._session.connected:
            self._disconnected_at = now
        waiting = self._waiting()
        if waiting is None or not (self._hold or self._is_owed()):
            if self._waits and self._speech.ends_at < self._state.spoke_until:
                self._passed_turn_end = self._state.spoke_until
            self._owed_since = inf
            self._waits = 0
            self._speech.stop_sound()
            return False
        if now < self._passed_turn_end + _FOUND_DEAD:
            self._waits = self._waits_after_passed_turn(now)
        self._passed_turn_end = -inf
        self._owed_since = min(self._owed_since, self._waiting_since(now))
        if self._speech.ends_at > self._noticed_at and self._speech.lasted(now) >= _A_WORD:
            self._waits = 0
        elif self._speech.sound_sent_at >= self._noticed_at:
            self._waits = min(self._waits, 1)
        if now >= self._notice_at():
            self._noticed_at = now
            self._waits += 1
        if now < self._due(waiting):
            return False
        self._reporter.count("waiting_sounds", self._hold is None)
        self._speech.play_sound(waiting.sound or waiting_sound(self._format), now)
        return True

    def deadline(self, now: float) -> float:
        if (waiting := self._waiting()) is None or self._owed_since == inf:
            return inf
        due = min(self._due(waiting), self._notice_at())
        if self._speech.sound_ends_at > now:  # speech can stop a long sound without waking the watchdog
            return min(due, now + waiting.after)
        if buffered := self._speech.buffered:
            return max(due, max(now, self._speech.ends_at) + buffered + min(_BRIEF, waiting.after))
        return max(due, now)

    def _waiting(self) -> Waiting | None:
        if not self._state.attended or self._state.callee is Callee.RECORDING:
            return None
        return self._agent.waiting if self._hold is None else self._hold.waiting

    def _waiting_since(self, now: float) -> float:
        """A turn that seemed to need no answer gets one if its session turns out to have been dead."""
        spoke_until = self._state.spoke_until
        was_let_pass = self._speech.ends_at < spoke_until and now < spoke_until + _FOUND_DEAD
        is_lost = self._responses.wanted and not self._session.connected
        is_replayed = not self._state.caller_quiet and self._levels.loud_at < now - _NOTICED
        return spoke_until if was_let_pass and (is_lost or is_replayed) else now

    def _waits_after_passed_turn(self, now: float) -> int:
        """A long one counts twice if its session has since been lost, or does not report that the caller speaks."""
        in_trouble = self._disconnected_at > self._passed_turn_end or self._activity.idle
        return 2 if in_trouble and now > self._passed_turn_end + 2 * _NOTICED else 1

    def _is_owed(self) -> bool:
        if self._digits.collecting:  # it is the caller's move, unless they have spoken instead
            return self._responses.wanted or self._ignored_speech.suspects or not self._state.caller_quiet
        return not self._activity.idle or self._ignored_speech.suspects or self._runner.working or self._state.closing

    def _silent_since(self) -> float:
        """The audio's level shows when the caller stopped. A provider in trouble reports that late, or never."""
        caller = self._levels.loud_at
        if self._state.caller_quiet and not self._ignored_speech.suspects:
            caller = min(caller, self._state.spoke_until)  # what has been heard since is only noise
        return max(caller, self._speech.ends_at, self._owed_since)

    def _notice_at(self) -> float:
        silent_since = self._silent_since()
        may_be_a_breath = self._levels.loud_at >= silent_since
        return silent_since + (_NOTICED if may_be_a_breath else _BRIEF) if silent_since > self._noticed_at else inf

    def _due(self, waiting: Waiting) -> float:
        silent_since = self._silent_since()
        earlier_waits = self._waits if silent_since > self._noticed_at else max(0, self._waits - 1)
        first = silent_since + min(waiting.after, _LATER_WAITS[min(earlier_waits, len(_LATER_WAITS) - 1)])
        return max(first, self._speech.sound_ends_at + (waiting.pause or -_SEAMLESS))
