"""Takes each input to the part that handles it, and applies the rules. ``state.py`` has the theory of operation."""

from collections.abc import Callable
from math import inf
from typing import assert_never

import attrs

from brisvox._call import inputs
from brisvox._call.audio_in.levels import LevelTracker
from brisvox._call.audio_out.agent_speech import AgentSpeech
from brisvox._call.conversation.activity import Activity
from brisvox._call.conversation.key_input import KeyInput
from brisvox._call.conversation.prompts import PromptQueue
from brisvox._call.conversation.responder import AgentOutput, Responder
from brisvox._call.conversation.silence import SilenceWatch
from brisvox._call.conversation.state import ConversationState, Ending
from brisvox._call.conversation.steering import Steering
from brisvox._call.conversation.texts import TextQueue
from brisvox._call.conversation.tool_bridge import ToolBridge
from brisvox._call.conversation.turn_policy import Source
from brisvox._call.conversation.turn_taking import TurnTaking
from brisvox._call.session.attempt import Attempt
from brisvox._call.session.manager import Moment, SessionManager
from brisvox._call.shared.current_agent import AgentChange, CurrentAgent
from brisvox._call.shared.reporter import Reporter
from brisvox._types import signals
from brisvox._types.events import ToolFinished, ToolStarted
from brisvox.tools._runner import RoundAnswered, ToolProgress, ToolRunner

# A session is rotated when the audio has been quiet for this long, and the call idle for this long.
_QUIET_AUDIO = 0.7
_QUIET_CALL = 0.3
_AFTER_THE_END = ToolProgress | inputs.End | inputs.TransferFailed
"""The inputs that still matter once the call has ended: side effects and transfers take time to finish."""


@attrs.define(kw_only=True, eq=False)
class Conversation:
    _queue: inputs.InputQueue
    _state: ConversationState
    _activity: Activity
    _turns: TurnTaking
    _responder: Responder
    _steering: Steering
    _silence: SilenceWatch
    _keys: KeyInput
    _sessions: SessionManager
    _prompts: PromptQueue
    _texts: TextQueue
    _tools: ToolBridge
    _runner: ToolRunner
    _speech: AgentSpeech
    _levels: LevelTracker
    _agent: CurrentAgent
    _reporter: Reporter

    def handle(self, input: inputs.Input, now: float) -> None:
        """Run an input from outside to completion, with all that it causes."""
        self.handle_queued(now)
        self._queue.append(input)
        self.handle_queued(now)

    def handle_queued(self, now: float) -> None:
        while self._queue:
            input = self._queue.popleft()
            if not self._state.ended or isinstance(input, _AFTER_THE_END):
                self._apply(input, now)
                self._activity.refresh(now)

    def agent_output(self, attempt: Attempt, signal: AgentOutput, now: float) -> None:
        """The agent's audio and words come many times a second and make no rule due, so they are not queued."""
        self.handle_queued(now)
        if self._sessions.is_current(attempt):
            self._responder.output(signal, now)

    def advance(self, now: float) -> float:
        """Apply the rules until none has anything to do. Returns when one next may."""
        self._state.start(now)
        self.handle_queued(now)
        self._activity.refresh(now)
        while not self._state.ended and self._apply_one_rule(now):
            self._activity.refresh(now)
            self.handle_queued(now)
        if self._state.ended:
            self._responder.deliver_texts(now)  # to the history, so that a call resumed from it knows late results
            return inf
        parts = self._turns, self._responder, self._steering, self._silence, self._keys, self._sessions
        return min(part.deadline(now) for part in parts)

    def _apply_one_rule(self, now: float) -> bool:
        """Where two rules could act, the one listed first does."""
        rules: tuple[Callable[[float], bool], ...] = (
            # Whatever is overdue
            self._responder.expire,
            self._turns.expire,
            self._keys.expire,
            self._steering.enforce_time_limit,
            # What the model must know before it responds, and then its response
            self._steering.change_agent,
            self._responder.deliver_texts,
            self._responder.request_response,
            # Between turns
            self._responder.confirm_side_effects,
            self._steering.finish_prompt,
            self._turns.begin_held_turn,
            self._steering.begin_prompt,
            # When there is nothing left to say
            self._steering.close_call,
            self._silence.expire,
            self._turns.watch,
            self._keep_session,
        )
        return any(rule(now) for rule in rules)

    def _apply(self, input: inputs.Input, now: float) -> None:
        match input:
            case inputs.SignalReceived(attempt, signal):
                self._signal(attempt, signal, now)

            case inputs.SpeechDetected(ago):
                self._turns.caller_started(Source.DETECTOR, ago, now)
            case inputs.SilenceDetected(ago):
                self._turns.caller_stopped(Source.DETECTOR, ago, now)
            case inputs.UndetectedAudio(audio):
                self._turns.detect(audio)
            case inputs.TextTyped(text):
                self._turns.typed(text, now)
            case inputs.KeyPressed(key):
                self._keys.press(key, now)

            case ToolStarted():
                self._reporter.emit(input)
            case ToolFinished():
                self._tools.finished(input)
            case RoundAnswered():
                greeting_follows = not self._state.ended and self._steering.change_agent_for_answers(now)
                self._responder.round_answered(input, now, greeting_follows=greeting_follows)

            case inputs.SessionReady(attempt, session):
                self._sessions.ready(attempt, session, now)
            case inputs.SessionFailed(attempt, error):
                self._sessions.failed(attempt, error, now)
            case inputs.SessionLost():
                self._responder.session_lost(now)
                self._turns.session_lost()
            case inputs.SessionChanged(session):
                self._turns.session_changed(session, now)

            case inputs.AddPrompt(prompt):
                self._steering.add_prompt(prompt)
            case inputs.WithdrawPrompt(prompt):
                self._prompts.withdraw(prompt)
            case inputs.AddNote(text):
                self._texts.add_note(text, now)
            case AgentChange():
                self._agent.request(input)
            case inputs.StartCollecting(collection):
                self._keys.start_collecting(collection)
            case inputs.StopCollecting(collection):
                self._keys.stop_collecting(collection)
            case inputs.HangUp():
                self._steering.hang_up(input, now)
            case inputs.Transfer():
                self._steering.transfer(input, now)
            case inputs.TransferFailed(cause):
                self._steering.transfer_failed(cause, now)
            case inputs.End(reason, error):
                self._end(Ending(now, reason, error))
            case _:
                assert_never(input)

    def _signal(self, attempt: Attempt, signal: signals.Signal, now: float) -> None:
        if isinstance(signal, signals.UsageReported):
            self._reporter.add_usage(attempt.provider.model, signal.usage)
        elif isinstance(signal, signals.SessionEnding):
            self._sessions.ending(attempt, signal.seconds, now)
        elif not self._sessions.is_current(attempt):
            return
        elif isinstance(signal, signals.ProviderWarning):
            self._reporter.problem("provider_complaints", signal.code)
        else:
            self._conversation_signal(signal, now)
            self._turns.provider_responded()

    def _conversation_signal(self, signal: signals.Signal, now: float) -> None:
        match signal:
            case signals.SpeechStarted():
                self._turns.caller_started(Source.PROVIDER, 0.0, now)
            case signals.SpeechStopped():
                self._turns.caller_stopped(Source.PROVIDER, None, now)
            case signals.TurnCommitted(item_id):
                self._turns.turn_committed(item_id, now)
            case signals.CallerText():
                self._responder.caller_transcribed(signal)
            case signals.ResponseStarted():
                self._responder.started(signal, now)
            case signals.RequestRefused():
                self._responder.refused(signal, now)
            case signals.ToolCalled():
                self._responder.tool_called(signal, now)
            case signals.ToolCallsWithdrawn():
                self._responder.tools_withdrawn(signal)
            case signals.ResponseDone():
                self._responder.done(signal, now)

    def _keep_session(self, now: float) -> bool:
        if self._activity.generating:
            moment = Moment.RESPONDING
        # A provider may not report speech, so the audio's own level counts too.
        elif now >= max(self._levels.loud_at + _QUIET_AUDIO, self._activity.idle_since + _QUIET_CALL):
            moment = Moment.QUIET
        else:
            moment = Moment.BETWEEN_RESPONSES
        return self._sessions.advance(moment, now)

    def _end(self, ending: Ending) -> None:
        if not self._state.end(ending):
            return
        try:
            self._sessions.close()
            self._speech.cut(ending.at)
            self._responder.session_lost(ending.at)
            self._turns.call_ended()
        finally:  # even if the engine's own state is broken, nobody is left waiting
            self._prompts.close()
            self._keys.call_ended()
            self._runner.close()
