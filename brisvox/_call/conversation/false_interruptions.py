"""Goes on with an answer that was interrupted by a sound without words, such as a cough."""

import attrs

from brisvox._call.audio_in.caller_turns import CallerTurns
from brisvox._call.audio_in.levels import LevelTracker
from brisvox._call.audio_out.agent_speech import AgentSpeech
from brisvox._call.conversation.presence import Presence
from brisvox._call.conversation.responder import Interrupted, Responder
from brisvox._call.conversation.responses import ResponseRequest, ResponseTracker
from brisvox._call.conversation.state import ConversationState
from brisvox._call.requests import Prompt
from brisvox._call.shared.current_agent import CurrentAgent
from brisvox._call.shared.reporter import Reporter
from brisvox._types.speech import IN_ITS_LANGUAGE

_GO_ON = (
    "A noise interrupted you, and not the caller. Go on from where you stopped, without repeating yourself."
    + IN_ITS_LANGUAGE
)
_STILL_SOUNDING = 0.25


@attrs.define(kw_only=True, eq=False, repr=False)
class FalseInterruptions:
    """A barge-in cannot wait for a transcript, so it always stops the agent. What it cost is kept until one comes.

    If the whole answer had arrived, its audio plays on from the word that was cut. Otherwise the model is asked to go
    on. Either is dropped if the caller did say something, or if the model has answered the sound by then.
    """

    _state: ConversationState
    _responder: Responder
    _responses: ResponseTracker
    _presence: Presence
    _levels: LevelTracker
    _speech: AgentSpeech
    _caller_turns: CallerTurns
    _agent: CurrentAgent
    _reporter: Reporter

    _interrupted: Interrupted | None = attrs.field(init=False, default=None)
    _after_turn: int = attrs.field(init=False, default=-1)
    """The caller's last turn before that interruption, by its number in the history."""

    def remember(self, interrupted: Interrupted, openings: list[Prompt]) -> None:
        """``openings`` had not begun. Of several interruptions in a row, the first is the one to undo."""
        self._forget_if_settled()
        if openings and interrupted.request is None:
            request = ResponseRequest(openings[-1].text, withheld=self._agent.closing_tools)
            interrupted = attrs.evolve(interrupted, request=request)
        if self._interrupted is None and (interrupted.unheard or interrupted.request):
            self._interrupted = interrupted
            self._after_turn = self._caller_turns.latest

    def forget(self) -> None:
        self._interrupted = None

    def resume(self, now: float) -> bool:
        """A rule. Returns whether it did anything."""
        self._forget_if_settled()
        interrupted = self._interrupted
        if interrupted is None or not self._state.caller_quiet or self._caller_turns.has_open_turn:
            return False
        self._interrupted = None
        if self._presence.only_noise(now) and now < self._levels.loud_at + _STILL_SOUNDING:
            return True  # a long turn was split, and the music that goes on would cut the answer again
        self._reporter.count("false_interruptions")
        self._responder.decline_turn(now)
        self._speech.time_answer_from(None)
        if (request := interrupted.request) is None:
            for clip, text in interrupted.unheard:
                self._speech.play(clip, text, now)
        elif interrupted.unheard or not request.instructions:
            self._responses.owe(attrs.evolve(request, instructions=_GO_ON))
        else:
            self._responses.owe(request)
        return True

    def _forget_if_settled(self) -> None:
        if max(self._caller_turns.latest_with_words, self._caller_turns.latest_answered) > self._after_turn:
            self._interrupted = None
