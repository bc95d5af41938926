"""Takes each input to the part that handles it, and applies the rules. ``state.py`` has the theory of operation."""

from math import inf
from typing import assert_never

import attrs

from brisvox._call import inputs
from brisvox._call.audio_in.caller_turns import CallerTurns
from brisvox._call.audio_in.levels import LevelTracker
from brisvox._call.audio_out.agent_speech import AgentSpeech
from brisvox._call.audio_out.tones import closing_tone
from brisvox._call.conversation.activity import Activity
from brisvox._call.conversation.false_interruptions import FalseInterruptions
from brisvox._call.conversation.fillers import Fillers
from brisvox._call.conversation.guard import Guard
from brisvox._call.conversation.hearing_check import HearingCheck
from brisvox._call.conversation.holds import Holds
from brisvox._call.conversation.key_input import KeyInput
from brisvox._call.conversation.pickup import Pickup
from brisvox._call.conversation.prompts import PromptQueue
from brisvox._call.conversation.responder import AgentOutput, Responder
from brisvox._call.conversation.silence import SilenceWatch
from brisvox._call.conversation.state import ConversationState, Ending
from brisvox._call.conversation.steering import Steering
from brisvox._call.conversation.texts import TextQueue
from brisvox._call.conversation.tool_bridge import ToolBridge
from brisvox._call.conversation.turn_policy import Source
from brisvox._call.conversation.turn_taking import TurnTaking
from brisvox._call.conversation.waiting import WaitingSound
from brisvox._call.session.attempt import Attempt
from brisvox._call.session.manager import Moment, SessionManager
from brisvox._call.shared.current_agent import AgentChange, CurrentAgent
from brisvox._call.shared.reporter import Reporter
from brisvox._types import signals
from brisvox._types.events import ToolFinished, ToolStarted
from brisvox._types.transfer import Transfer
from brisvox.audio import AudioFormat
from brisvox.tools._runner import RoundAnswered, ToolProgress, ToolRunner

# A session is rotated when the audio has been quiet for this long, and the call idle for this long.
_QUIET_AUDIO = 0.7
_QUIET_CALL = 0.3
_AFTER_TONE = 0.3  # closing the connection drops what the far end has not played
_LONGEST_TONE = 3.0
_AFTER_THE_END = ToolProgress | inputs.End | inputs.TransferFailed
"""The inputs that still matter once the call has ended: side effects and transfers take time to finish."""


def _bills_time(input: inputs.Input) -> bool:
    """How long a session lasted is known only when it closes, which may be after the call has ended."""
    signal = input.signal if isinstance(input, inputs.SignalReceived) else None
    return isinstance(signal, signals.UsageReported) and signal.usage.session_seconds > 0


def _shows_hearing(signal: signals.Signal) -> bool:
    """A codec may answer a command with the others by itself, though its service is dead."""
    is_cancel = isinstance(signal, signals.ResponseDone) and signal.status == "cancelled"
    return not (is_cancel or isinstance(signal, signals.DelegationStarted))


@attrs.define(kw_only=True, eq=False, repr=False)
class Conversation:
    _queue: inputs.InputQueue
    _state: ConversationState
    _activity: Activity
    _turns: TurnTaking
    _responder: Responder
    _steering: Steering
    _pickup: Pickup
    _silence: SilenceWatch
    _waiting: WaitingSound
    _hearing: HearingCheck
    _false_interruptions: FalseInterruptions
    _caller_turns: CallerTurns
    _keys: KeyInput
    _guard: Guard
    _fillers: Fillers
    _holds: Holds
    _sessions: SessionManager
    _prompts: PromptQueue
    _texts: TextQueue
    _tools: ToolBridge
    _runner: ToolRunner
    _speech: AgentSpeech
    _levels: LevelTracker
    _agent: CurrentAgent
    _reporter: Reporter
    _format: AudioFormat
    """Of the audio to the caller."""

    def handle(self, input: inputs.Input, now: float) -> None:
        """Run an input from outside to completion, with all that it causes."""
        self.handle_queued(now)
        self._queue.append(input)
        self.handle_queued(now)

    def handle_queued(self, now: float) -> None:
        while self._queue:
            input = self._queue.popleft()
            if not self._state.over or isinstance(input, _AFTER_THE_END) or _bills_time(input):
                self._apply(input, now)
                self._activity.refresh(now)

    def agent_output(self, attempt: Attempt, signal: AgentOutput, now: float) -> bool:
        """The agent's audio and words come many times a second, so they are not queued.

        Returns whether a rule may have become due, which only a guardrail's can.
        """
        if self._queue:
            self.handle_queued(now)
        if self._sessions.is_current(attempt):
            self._responder.output(signal, now)
        return self._speech.screened and not isinstance(signal, signals.AgentAudio)

    def advance(self, now: float) -> float:
        """Apply the rules until none has anything to do. Returns when one next may."""
        self._steering.start(now)
        self.handle_queued(now)
        self._activity.refresh(now)
        while not self._state.over and self._apply_one_rule(now):
            self._activity.refresh(now)
            self.handle_queued(now)
        if self._state.over:
            return self._wind_up(now)
        return min(
            self._turns.deadline(now),
            self._responder.deadline(now),
            self._steering.deadline(now),
            self._pickup.deadline(),
            self._silence.deadline(now),
            self._waiting.deadline(now),
            self._hearing.deadline(now),
            self._keys.deadline(now),
            self._guard.deadline(now),
            self._fillers.deadline(),
            self._sessions.deadline(now),
        )

    def _apply_one_rule(self, now: float) -> bool:
        """Where two rules could act, the one listed first does."""
        return (
            self._pickup.advance(now)
            # Whatever is overdue
            or self._responder.expire(now)
            or self._turns.expire(now)
            or self._guard.advance(now)
            or self._keys.advance(now)
            or self._steering.enforce_time_limit(now)
            # What the model must know before it responds, and then its response
            or self._steering.change_agent(now)
            or self._responder.let_sound_pass(now)
            or self._false_interruptions.resume(now)
            or self._responder.deliver_texts(now)
            or self._responder.drop_responses(now)
            or self._responder.request_response(now)
            # Between turns
            or self._responder.answer_late_words(now)
            or self._responder.confirm_side_effects(now)
            or self._steering.finish_prompt(now)
            or self._turns.begin_held_turn(now)
            or self._steering.begin_prompt(now)
            or self._fillers.advance(now)
            # When there is nothing to say
            or self._steering.close_call(now)
            or self._hearing.advance(now)
            or self._silence.expire(now)
            or self._waiting.play(now)
            or self._keep_session(now)
        )

    def _wind_up(self, now: float) -> float:
        self._responder.deliver_texts(now)  # to the history, so that a call resumed from it knows late results
        if self._state.ended:
            return inf
        tone_over_at = min(self._speech.sound_ends_at + _AFTER_TONE, self._state.phase_since + _LONGEST_TONE)
        if now >= tone_over_at:
            self._end(inputs.End("closed"), now)
        return tone_over_at if now < tone_over_at else inf

    def _apply(self, input: inputs.Input, now: float) -> None:
        match input:
            case inputs.SignalReceived(attempt, signal):
                self._signal(attempt, signal, now)

            case inputs.SpeechDetected(ago):
                self._turns.caller_started(Source.DETECTOR, ago, now)
            case inputs.PauseDetected(paused):
                self._turns.caller_paused(paused)
            case inputs.SilenceDetected(ago):
                self._turns.caller_stopped(Source.DETECTOR, ago, now)
            case inputs.UndetectedAudio(audio):
                self._turns.detect(audio)
            case inputs.TextTyped(text):
                self._turns.typed(text, now)
            case inputs.Typing():
                self._turns.typing()
            case inputs.KeyPressed(key):
                self._keys.press(key, now)
            case inputs.KeysInterrupt():
                self._turns.interrupt_without_speech(now)
            case inputs.PickedUp():
                self._pickup.picked_up(now)
            case inputs.CarrierJudged(verdict):
                self._pickup.judged(verdict, now)
            case inputs.KeptAudio(audio):
                self._pickup.replay(audio, now)
            case inputs.Held(held):
                self._state.hold(held)
                self._speech.hold(held, now)

            case ToolStarted():
                self._reporter.emit(input)
                self._fillers.tool_started(input.call, now)
            case ToolFinished():
                self._tools.finished(input)
                self._keys.tool_finished(input, now)
                self._fillers.tool_finished(input.record.call_id)
            case RoundAnswered():
                self._fillers.round_answered()
                greeting_follows = not self._state.over and self._steering.change_agent_for_answers(now)
                self._responder.round_answered(input, now, greeting_follows=greeting_follows)

            case inputs.SessionReady(attempt, session):
                self._sessions.ready(attempt, session, now)
            case inputs.SessionFailed(attempt, error):
                self._sessions.failed(attempt, error, now)
            case inputs.SessionLost(planned):
                self._responder.session_lost(now, planned=planned)
                self._turns.session_lost()
            case inputs.SessionChanged(session):
                self._turns.session_changed(session, now)
                self._hearing.session_changed(now)
                self._responder.session_changed(now)

            case inputs.AddPrompt(prompt):
                self._steering.add_prompt(prompt)
            case inputs.WithdrawPrompt(prompt):
                self._prompts.withdraw(prompt, now)
            case inputs.PromptVoiced():
                self._steering.prompt_voiced(input)
            case inputs.Interrupt():
                self._interrupt(now)
            case inputs.StartHold(hold):
                self._holds.start(hold)
            case inputs.StopHold(hold):
                self._holds.stop(hold)
            case inputs.SentenceChecked():
                self._guard.checked(input, now)
            case inputs.AddNote(text):
                self._texts.add_note(text, now)
            case AgentChange():
                self._agent.request(input)
            case inputs.StartCollecting(collection):
                self._keys.start_collecting(collection, now)
            case inputs.StopCollecting(collection):
                self._keys.stop_collecting(collection)
            case inputs.HangUp():
                self._steering.hang_up(input, now)
            case Transfer():
                self._steering.transfer(input, now)
            case inputs.TransferFailed():
                self._steering.transfer_failed(input, now)
            case inputs.Failed():
                self._fail(input, now)
            case inputs.End():
                self._end(input, now)
            case _:
                assert_never(input)

    def _signal(self, attempt: Attempt, signal: signals.Signal, now: float) -> None:
        if isinstance(signal, signals.UsageReported):
            self._reporter.add_usage(signal.model or attempt.provider.model, signal.usage)
        elif isinstance(signal, signals.SessionEnding):
            self._sessions.ending(attempt, signal.seconds, now)
        elif not self._sessions.is_current(attempt):
            return
        elif isinstance(signal, signals.ProviderWarning):
            self._reporter.problem("provider_complaints", signal.code)
        elif isinstance(signal, signals.WaitingFor):
            self._reporter.wait_for(signal.stage)
        elif isinstance(signal, signals.ResumptionOffered):
            if self._state.caller_quiet and not (self._activity.generating or self._caller_turns.has_open_turn):
                self._sessions.offer_resumption(attempt, signal.handle)
        else:
            self._conversation_signal(signal, now)
            if _shows_hearing(signal):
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
                self._turns.transcribed(signal, now)
                self._false_interruptions.resume(now)  # at once: the model's answer to the sound may be in this read
            case signals.CallerTextInDoubt():
                self._turns.transcribed_in_doubt(signal, now)
            case signals.ResponseStarted():
                self._turns.response_started(signal, now)
                self._hearing.response_started(now)
            case signals.RequestRefused():
                self._responder.refused(signal, now)
            case signals.ToolCalled():
                self._responder.tool_called(signal, now)
            case signals.ToolCallsWithdrawn():
                self._responder.tools_withdrawn(signal)
            case signals.ResponseDone():
                self._turns.response_done(signal, now)
            case _ if isinstance(signal, signals.Delegation):
                self._turns.delegated(signal, now)

    def _keep_session(self, now: float) -> bool:
        if self._activity.caller_served:
            self._sessions.caller_served(now)
        if self._activity.generating:
            moment = Moment.RESPONDING
        # A provider may not report speech, so the audio's own level counts too.
        elif now >= max(self._levels.loud_at + _QUIET_AUDIO, self._activity.idle_since + _QUIET_CALL):
            moment = Moment.QUIET
        else:
            moment = Moment.BETWEEN_RESPONSES
        return self._sessions.advance(moment, now)

    def _interrupt(self, now: float) -> None:
        reply_is_playing = self._speech.model_is_playing
        self._responder.stop_speaking("application", now)
        self._false_interruptions.forget()
        self._holds.stop_all()
        if reply_is_playing:
            self._prompts.finish_reply("cut", now)

    def _fail(self, failure: inputs.Failed, now: float) -> None:
        if self._state.fail(failure):
            self._sessions.close()
            self._turns.stop_listening(now)
            self._runner.interrupt()
            self._steering.fail(failure, now)

    def _end(self, end: inputs.End, now: float) -> None:
        was_over = self._state.over
        self._state.end(Ending(now, end.reason, end.error), tone=end.tone)
        if was_over:
            return
        try:
            self._keys.pass_on_the_rest(now)
            self._sessions.close()
            self._speech.cut("end", now)
            self._responder.session_lost(now, planned=False)
            self._turns.stop_listening(now)
            if end.tone:
                self._speech.play_sound(closing_tone(self._format), now)
        finally:  # even if the engine's own state is broken, nobody is left waiting
            self._prompts.close(now)
            self._pickup.call_ended()
            self._keys.call_ended()
            self._runner.close()
