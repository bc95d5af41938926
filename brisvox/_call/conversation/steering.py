"""What the agent does besides answering: greetings and other prompts, hand-offs, hanging up and transferring."""

from collections.abc import Callable
from math import inf

import attrs

from brisvox._call.audio_out.agent_speech import AgentSpeech
from brisvox._call.conversation.activity import Activity
from brisvox._call.conversation.prompts import PromptQueue
from brisvox._call.conversation.responses import ResponseRequest, ResponseTracker
from brisvox._call.conversation.state import ConversationState, Phase
from brisvox._call.conversation.texts import TextQueue
from brisvox._call.inputs import End, HangUp, Input, Transfer
from brisvox._call.requests import Prompt
from brisvox._call.session.manager import SessionManager
from brisvox._call.shared.current_agent import CurrentAgent
from brisvox._call.shared.reporter import Reporter
from brisvox._types.agent import Agent
from brisvox._types.events import HandedOff
from brisvox._types.options import CallOptions

_TIME_IS_UP = "The call has reached its time limit. Tell the caller so in one sentence, and say goodbye."
_TRANSFER_FAILED = "The transfer failed and cannot be tried again. The caller is still with you; tell them so."


@attrs.define(kw_only=True, eq=False)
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
    _post: Callable[[Input], None]
    _dial: Callable[[str], None]
    """Queues a transfer for the engine to carry out."""

    def __attrs_post_init__(self) -> None:
        self._greet(self._agent.agent)

    def add_prompt(self, prompt: Prompt) -> None:
        self._prompts.add(prompt, before_opening=self._state.phase is Phase.STARTING)

    def hang_up(self, request: HangUp, now: float) -> None:
        if self._state.request_hang_up(request, now) and (goodbye := self._state.take_goodbye()):
            self._prompts.add(Prompt(goodbye))

    def transfer(self, request: Transfer, now: float) -> None:
        if self._state.request_transfer(request.number, now) and request.announcement:
            self._prompts.add(Prompt(request.announcement))

    def transfer_failed(self, cause: str, now: float) -> None:
        self._reporter.problem("transfers_failed", cause)
        if not self._state.transfer_failed(now):
            return
        self._texts.add_note(_TRANSFER_FAILED, now)
        self._responses.owe(ResponseRequest())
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
        return self._prompts.pending and self._activity.between_turns and self._prompts.finish("heard")

    def begin_prompt(self, now: float) -> bool:
        if not (self._prompts.pending and self._activity.between_turns):
            return False
        if (prompt := self._prompts.begin_next()) is None:
            return False
        if prompt.clip is None:
            self._responses.owe(ResponseRequest(prompt.text))
        else:
            self._speech.play(prompt.clip, prompt.text, now)
        return True

    def enforce_time_limit(self, now: float) -> bool:
        if now < self._time_up_at():
            return False
        self.hang_up(HangUp("max_duration", _TIME_IS_UP), now)
        return True

    def close_call(self, now: float) -> bool:
        """Hang up or transfer, once the agent has finished or has had its time."""
        if (due := self._closing_due()) == inf or not (self._activity.idle or now >= due):
            return False
        if self._state.dial(now):
            assert self._state.transfer_number is not None
            self._dial(self._state.transfer_number)
        else:
            assert self._state.hang_up is not None
            self._post(End(self._state.hang_up.reason))
        return True

    def deadline(self, now: float) -> float:
        return min(self._time_up_at(), self._closing_due())

    def _time_up_at(self) -> float:
        return self._started_at + self._options.max_duration if self._state.hang_up is None else inf

    def _closing_due(self) -> float:
        waiting = self._state.phase in (Phase.HANGING_UP, Phase.TRANSFER_WAITING)
        return self._state.phase_since + self._options.goodbye_timeout if waiting else inf

    def _change_agent(self) -> bool:
        if (change := self._agent.take_over()) is None:
            return False
        self._sessions.reconfigure()
        if change.is_hand_off:
            self._reporter.emit(HandedOff(change.agent.name))
            if self._state.caller_quiet:
                self._greet(change.agent)
        return True

    def _greet(self, agent: Agent) -> None:
        if agent.greeting:
            self._prompts.add(Prompt(agent.greeting, protected=agent.protect_greeting, opening=True))
