"""What the agent does besides answering: greetings and other prompts, hand-offs, hanging up and transferring."""

from collections.abc import Callable
from math import inf

import attrs

from brisvox._call.audio_out.agent_speech import AgentSpeech
from brisvox._call.conversation.activity import Activity
from brisvox._call.conversation.prompts import PromptQueue
from brisvox._call.conversation.responses import ResponseRequest, ResponseTracker
from brisvox._call.conversation.state import Callee, ConversationState, Phase
from brisvox._call.conversation.texts import TextQueue
from brisvox._call.inputs import End, Failed, HangUp, Input, PromptVoiced, TransferFailed
from brisvox._call.requests import Prompt
from brisvox._call.session.manager import SessionManager
from brisvox._call.shared.current_agent import CurrentAgent
from brisvox._call.shared.reporter import Reporter
from brisvox._types.agent import Agent
from brisvox._types.events import HandedOff, ProvidersFailed
from brisvox._types.options import CallOptions
from brisvox._types.speech import IN_ITS_LANGUAGE
from brisvox._types.transfer import Transfer
from brisvox._types.transport import TransportCapabilities

_LONGEST_GOODBYE = 8  # times the goodbye timeout, however well it is progressing
_APPLICATION_TIME = 1.0
_UNSEEN_DELAY = 0.3  # a line with no marks may still be playing this long after the clock says
_TIME_IS_UP = (
    "The call has reached its time limit. Tell the caller so in one sentence, and say goodbye." + IN_ITS_LANGUAGE
)
_TRANSFER_FAILED = (
    "The transfer failed and cannot be tried again. The caller is still with you; tell them so." + IN_ITS_LANGUAGE
)
_NOT_TAKEN = (
    "Nobody took the transfer. The caller is still with you; tell them so, and ask what they would like to do."
    + IN_ITS_LANGUAGE
)


@attrs.define(kw_only=True, eq=False, repr=False)
class Steering:
    _state: ConversationState
    _activity: Activity
    _prompts: PromptQueue
    _responses: ResponseTracker
    _texts: TextQueue
    _speech: AgentSpeech
    _agent: CurrentAgent
    _sessions: SessionManager
    _reporter: Reporter
    _options: CallOptions
    _started_at: float
    _start_at: float
    """Until when the greeting waits for the application to ask for something to be said first."""
    _post: Callable[[Input], None]
    _dial: Callable[[Transfer], None]
    """Queues a transfer for the engine to carry out."""
    _transport: TransportCapabilities

    _last_words_asked_at: float = attrs.field(init=False, default=-inf)

    def __attrs_post_init__(self) -> None:
        self._reporter.add_agent(self._agent.agent)
        self._greet(self._agent.agent)

    def add_prompt(self, prompt: Prompt) -> None:
        self._prompts.add(prompt, before_opening=self._state.phase is Phase.STARTING)
        self._start_at = -inf

    def prompt_voiced(self, voiced: PromptVoiced) -> None:
        prompt = voiced.prompt
        prompt.voiced(voiced.result)
        if prompt.error is not None:
            self._reporter.problem("speech_failed", str(prompt.error))
            self._prompts.withdraw_waiting(prompt)

    def start(self, now: float) -> None:
        if now >= self._start_at:
            self._state.start(now)

    def hang_up(self, request: HangUp, now: float) -> None:
        if self._state.request_hang_up(request, now) and (goodbye := self._state.take_goodbye()):
            self._last_words_asked_at = now
            self._prompts.add(Prompt(goodbye))

    def fail(self, failure: Failed, now: float) -> None:
        """No provider is left, or the app has turned the call away. The caller gets the agent's apology."""
        turned_away = failure.reason in ("refused", "app_failed")
        if failure.error is not None and not turned_away:
            self._reporter.problem("providers_failed", failure.error)
            self._reporter.emit(ProvidersFailed(failure.error))
        self._last_words_asked_at = now
        self.hang_up(HangUp(failure.reason), now)
        text = self._agent.failure.text
        if (apology := self._agent.failure.apology) is not None:
            self._prompts.add(Prompt(text, apology))
        elif text and turned_away:
            self._prompts.add(Prompt(text, exact=True))

    def transfer(self, request: Transfer, now: float) -> None:
        if self._state.request_transfer(request, now) and request.announcement:
            self._prompts.add(Prompt(request.announcement))

    def transfer_failed(self, failed: TransferFailed, now: float) -> None:
        self._reporter.problem("transfers_failed", failed.cause)
        if not self._state.transfer_failed(now, final=failed.final):
            return
        message = failed.message and f" The person who was asked left this message for the caller: {failed.message}"
        self._texts.add_note((_NOT_TAKEN if self._state.may_transfer else _TRANSFER_FAILED) + message, now)
        self._responses.owe(ResponseRequest())
        if self._state.failure is not None:
            self._last_words_asked_at = now  # an apology that promised a transfer does not explain a hang-up
        if self._state.hang_up is not None:
            self.hang_up(self._state.hang_up, now)

    def change_agent_for_answers(self, now: float) -> bool:
        """A new agent takes over before a round's answers go out, so that it is the one who responds to them.

        Returns whether its greeting will be that response.
        """
        return not self._responses.in_flight and self._change_agent() and self._prompts.opening_waits

    # Rules. Each returns whether it did anything.

    def change_agent(self, now: float) -> bool:
        return not self._activity.generating and self._change_agent()

    def finish_prompt(self, now: float) -> bool:
        if not self._prompts.under_way:
            return False
        return self._prompts.finish_clip(now) or (
            self._activity.between_turns and self._prompts.finish_reply("heard", now)
        )

    def begin_prompt(self, now: float) -> bool:
        if not self._prompts.waiting or self._state.phase is Phase.STARTING:
            return False
        if not self._state.attended or self._state.callee is Callee.REPLAYED:
            return False
        if self._activity.waiting_for_tools:
            return self._prompts.begin_aside(now)
        if not self._activity.between_turns or (prompt := self._prompts.begin_next(now)) is None:
            return False
        if prompt.clip is None:
            withheld = self._agent.closing_tools if prompt.opening else frozenset()
            self._responses.owe(ResponseRequest(prompt.text, withheld=withheld))
        return True

    def enforce_time_limit(self, now: float) -> bool:
        if now < self._time_up_at():
            return False
        self.hang_up(HangUp("max_duration", _TIME_IS_UP), now)
        return True

    def close_call(self, now: float) -> bool:
        """Hang up or transfer, once the agent has finished or has had its time."""
        if now < self._closing_due():
            return False
        if self._state.dial(now):
            assert self._state.transfer is not None
            self._dial(self._state.transfer)
        elif not self._transfer_after_failure(now):
            assert self._state.hang_up is not None
            self._post(End(self._state.hang_up.reason, tone=not self._had_last_words()))
        return True

    def deadline(self, now: float) -> float:
        start_at = self._start_at if self._state.phase is Phase.STARTING else inf
        return min(start_at, self._time_up_at(), self._closing_due())

    def _transfer_after_failure(self, now: float) -> bool:
        number = self._agent.failure.number
        if self._state.failure is None or number is None:
            return False
        request = Transfer(number)
        possible = all(getattr(self._transport, need) for need in request.needs)
        return possible and self._state.request_transfer(request, now)

    def _had_last_words(self) -> bool:
        """The agent finished speaking, after the caller did, and said what it was asked to say at the end."""
        spoke_last = self._activity.idle and self._speech.ends_at >= self._state.spoke_until
        return spoke_last and self._prompts.heard_at >= self._last_words_asked_at

    def _time_up_at(self) -> float:
        started_at = max(self._started_at, self._state.answered_at)
        return started_at + self._options.max_duration if self._state.hang_up is None else inf

    def _closing_due(self) -> float:
        if self._state.phase not in (Phase.HANGING_UP, Phase.TRANSFER_WAITING):
            return inf
        since = self._state.phase_since
        timeout = self._options.goodbye_timeout
        waits_for_application = self._state.failure is not None and self._state.phase is Phase.HANGING_UP
        finished = max(self._activity.idle_since, since) + (_APPLICATION_TIME if waits_for_application else 0.0)
        if not self._transport.marks:
            finished = max(finished, self._speech.ends_at + _UNSEEN_DELAY)
        progress_at = self._speech.ends_at if self._speech.lasted(inf) > 0 else since  # it may be cut as it begins
        return min(finished, max(since, progress_at) + timeout, since + timeout * _LONGEST_GOODBYE)

    def _change_agent(self) -> bool:
        if (change := self._agent.take_over()) is None:
            return False
        self._reporter.add_agent(change.agent)
        self._sessions.reconfigure()
        if change.is_hand_off:
            self._reporter.emit(HandedOff(change.agent.name))
            if self._state.caller_quiet:
                self._greet(change.agent)
        return True

    def _greet(self, agent: Agent) -> None:
        if agent.greeting:
            self._prompts.add(Prompt(agent.greeting, protected=agent.protect_greeting, opening=True))
