"""What the call is doing, worked out from its state and its parts."""

from math import inf

import attrs

from brisvox._call.audio_in.ignored_speech import IgnoredSpeechDetector
from brisvox._call.audio_out.agent_speech import AgentSpeech
from brisvox._call.conversation.holds import Holds
from brisvox._call.conversation.presence import Presence
from brisvox._call.conversation.prompts import PromptQueue
from brisvox._call.conversation.responses import ResponseTracker
from brisvox._call.conversation.state import ConversationState
from brisvox._call.conversation.texts import TextQueue
from brisvox._call.shared.current_agent import CurrentAgent
from brisvox._call.shared.current_session import CurrentSession
from brisvox.tools._runner import ToolRunner


@attrs.define(kw_only=True, eq=False, repr=False)
class Activity:
    _state: ConversationState
    _agent: CurrentAgent
    _speech: AgentSpeech
    _responses: ResponseTracker
    _runner: ToolRunner
    _texts: TextQueue
    _prompts: PromptQueue
    _holds: Holds
    _presence: Presence
    _ignored_speech: IgnoredSpeechDetector
    _session: CurrentSession

    idle_since: float = attrs.field(init=False, default=inf)
    """Since when nobody has had anything to say or do, as of the last ``refresh``. ``inf`` if somebody has."""
    muted: bool = attrs.field(init=False, default=False)
    """The caller's audio is replaced by silence, as of the last ``refresh``. It is read for every frame."""
    _transcript_awaited: bool = attrs.field(init=False, default=False)
    _speech_paused: bool = attrs.field(init=False, default=False)

    @property
    def protected(self) -> bool:
        """What the agent is saying may not be interrupted."""
        return self._prompts.protected or (not self._agent.interruptible and self._speech.playing)

    @property
    def generating(self) -> bool:
        """The model is responding, or waiting for its tools, so it must not be told anything else."""
        return self._responses.in_flight or self._runner.busy

    @property
    def agent_busy(self) -> bool:
        """Speech now would interrupt the agent."""
        return self._speech.playing or self._responses.wanted or self._runner.busy

    @property
    def between_turns(self) -> bool:
        """The caller is quiet and has had every answer that they are owed, so the agent may say something new."""
        if not self._state.caller_quiet or self.agent_busy or self._transcript_awaited:
            return False
        if self._ignored_speech.suspects and not self._session.connected and self._state.failure is None:
            return False  # they may have spoken, and there is nobody yet to tell
        return not (self._texts.has_turn or self._runner.has_late_results)

    @property
    def waiting_for_tools(self) -> bool:
        """Nobody is speaking, and the model will not until its tools have been answered."""
        return self._runner.busy and self._state.caller_quiet and not (self._speech.playing or self._responses.speaking)

    @property
    def caller_served(self) -> bool:
        """The caller is not waiting for the model: it is speaking to them, or owes them nothing."""
        if not self._state.caller_quiet or self._ignored_speech.suspects:
            return False
        return not self._responses.wanted or (self._responses.speaking and self._speech.playing)

    @property
    def idle(self) -> bool:
        return self.idle_since < inf

    def await_transcript(self, awaited: bool) -> bool:
        """Say whether a turn that the model let pass may yet turn out to have words. Returns whether that is news."""
        changed = awaited != self._transcript_awaited
        self._transcript_awaited = awaited
        return changed

    def pause_speech(self, paused: bool) -> bool:
        """Say whether the agent has fallen silent in speech that may not be over. Returns whether that is news."""
        changed = paused != self._speech_paused
        self._speech_paused = paused
        return changed

    def refresh(self, now: float) -> None:
        """Call this after every change."""
        # Sound over the agent may be its echo. But with no session to judge that, the caller gets the benefit of it.
        unjudged = not (self._speech.playing and self._session.connected)
        self._ignored_speech.update(counting=self._state.caller_quiet and unjudged)
        idle = self.between_turns and not (self._prompts.pending or self._texts.has_held_turn)
        self.idle_since = min(self.idle_since, now) if idle else inf
        self.muted = (
            self._state.closing
            or self._state.over
            or not self._state.talking
            or (self.protected and not self._speech_paused)
            or (self._holds.current is not None and self._holds.current.protected)
            or (self._prompts.pending and self._presence.only_noise(now))
        )
