"""Puts the model's sentences to the agent's guardrail, one at a time, and acts on its verdicts."""

from collections.abc import Callable
from math import inf

import attrs

from brisvox._call.audio_in.caller_turns import CallerTurns
from brisvox._call.audio_out.agent_speech import AgentSpeech
from brisvox._call.audio_out.utterance import Utterance
from brisvox._call.conversation.prompts import PromptQueue
from brisvox._call.conversation.responder import Responder
from brisvox._call.conversation.responses import ResponseRequest, ResponseTracker
from brisvox._call.conversation.state import ConversationState
from brisvox._call.inputs import SentenceChecked
from brisvox._call.requests import Check, Prompt
from brisvox._call.shared.current_agent import CurrentAgent
from brisvox._call.shared.reporter import Reporter
from brisvox._types.speech import IN_ITS_LANGUAGE, Replace

_REPLACEMENTS = 2  # in one turn, before the last resort
_STOPPED = "Your last answer was stopped, because part of it may not be said. Do not mention that."
_TRY_AGAIN = "Answer again without that part." + IN_ITS_LANGUAGE


@attrs.frozen
class _Stop:
    utterance: Utterance
    verdict: Replace
    turn: int


@attrs.define(kw_only=True, eq=False, repr=False)
class Guard:
    """A verdict stops the model at once. Where audio is held, the sentences that were allowed play out."""

    _state: ConversationState
    _responder: Responder
    _responses: ResponseTracker
    _speech: AgentSpeech
    _caller_turns: CallerTurns
    _prompts: PromptQueue
    _agent: CurrentAgent
    _reporter: Reporter
    _start_check: Callable[[Check], None]
    """Queues a check for the engine to run."""

    _checking: bool = attrs.field(init=False, default=False)
    _stop: _Stop | None = attrs.field(init=False, default=None)
    _stops: int = attrs.field(init=False, default=0)
    _stops_in_turn: int = attrs.field(init=False, default=0)

    def checked(self, checked: SentenceChecked, now: float) -> None:
        self._checking = False
        check = checked.check
        if checked.failure:
            self._reporter.problem("guardrail_failed", f"the guardrail {checked.failure}")
        if checked.verdict is None:
            self._speech.allow(check.utterance, check.sentence.end, now)
            return
        self._reporter.problem("answers_stopped", "the guardrail stopped an answer")
        check.utterance.refuse()
        if check.turn == self._state.turn and not check.utterance.cut_by:
            self._responder.stop_generating(now)
            self._stop = _Stop(check.utterance, checked.verdict, check.turn)

    def advance(self, now: float) -> bool:
        """A rule. Returns whether it did anything."""
        if (stop := self._stop) is not None:
            if stop.turn != self._state.turn or stop.utterance.cut_by:  # the caller or the application came first
                self._stop = None
            elif now >= self.deadline(now):
                self._stop = None
                self._responder.stop_speaking("guardrail", now)
                self._replace(stop)
            return self._stop is None
        if self._checking or (found := self._speech.next_to_check()) is None:
            return False
        self._checking = True
        self._start_check(Check(*found, self._state.turn))
        return True

    def deadline(self, now: float) -> float:
        if self._stop is None:
            return inf
        if not self._stop.utterance.held:
            return now
        return self._speech.ends_at if not self._speech.buffered else max(self._speech.ends_at, now + 0.1)

    def _replace(self, stop: _Stop) -> None:
        self._stops = 1 + (self._stops if stop.turn == self._stops_in_turn else 0)
        self._stops_in_turn = stop.turn
        assert stop.utterance.guardrail is not None
        words = stop.verdict.words if self._stops <= _REPLACEMENTS else stop.utterance.guardrail.last_resort
        if words and self._agent.voice_stage is not None:
            self._end_turn()
            self._prompts.add(Prompt(words, exact=True), first=True)
        elif self._stops > _REPLACEMENTS + 1:
            self._end_turn()
        elif words:
            self._responses.owe(ResponseRequest(f'{_STOPPED} Say only this: "{words}"', tools=False))
        else:
            self._responses.owe(ResponseRequest(f"{_STOPPED} {stop.verdict.instructions or _TRY_AGAIN}"))

    def _end_turn(self) -> None:
        self._caller_turns.mark_answered()
        self._caller_turns.close_all()
