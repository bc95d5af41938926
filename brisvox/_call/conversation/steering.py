"""What the application and its tools ask of a call: greeting, goodbye, transfer, hand-off, keypad and silence."""

from collections.abc import Callable
from math import inf

import attrs
import trio

from brisvox._call.conversation.keypad import Keys
from brisvox._call.conversation.prompts import Speech, Speeches
from brisvox._call.conversation.responses import Want
from brisvox._call.conversation.turn_taking import Turns
from brisvox._call.session.manager import Link
from brisvox._call.setup import check_agent
from brisvox._types.agent import Agent
from brisvox._types.caller import checked_number
from brisvox._types.entries import CallerTurn, Note
from brisvox._types.events import DigitsPressed, HandedOff
from brisvox._types.report import EndReason
from brisvox._types.transport import Transport
from brisvox.errors import ConfigError, TransportError

MAX_TEXT = 4000
_TRANSFER_TIMEOUT = 15.0
_TIME_IS_UP = "The call has reached its time limit. Tell the caller so in one sentence, and say goodbye."
_TRANSFER_FAILED = "The transfer failed and cannot be tried again. The caller is still with you; tell them so."


@attrs.define
class _Ending:
    reason: EndReason
    deadline: float
    number: str | None = None
    dialling: bool = False


class Control:
    """Implements ``CallControls``."""

    def __init__(
        self, agent: Agent, transport: Transport, turns: Turns, link: Link, end: Callable[[EndReason], None]
    ) -> None:
        self.agent = agent
        self.speeches = Speeches(turns)
        self.keys = Keys(lambda: self.agent.keypad, self._digits, turns.wake)
        self.idle_since = inf
        self._transport, self._turns, self._link, self._end = transport, turns, link, end
        self._time_up_at = trio.current_time() + turns.options.max_duration
        self._next_agent: tuple[Agent, bool] | None = None  # and whether it is a hand-off
        self._ending: _Ending | None = None
        self._transfer_tried = self._greeted = self._closed = False
        self._prompts = (0, 0)  # the caller's turns and key presses so far, and the prompts given since the last
        turns.desk.tools = {tool.spec.name: tool for tool in agent.tools}
        turns.desk.before_answers = self._before_answers
        turns.uplink.muted = agent.protect_greeting and bool(agent.greeting)

    @property
    def latest_agent(self) -> Agent:
        return self.agent if self._next_agent is None else self._next_agent[0]

    @property
    def winding_down(self) -> bool:
        return self._ending is not None

    def say(self, speech: Speech) -> None:
        self.speeches.add(speech)
        if self._closed:
            self.speeches.close()
        self._turns.wake()

    def hang_up(self, reason: EndReason = "hung_up", goodbye: str | None = None) -> None:
        self._wind_down(reason, goodbye, None)

    def transfer(self, number: str, announcement: str | None = None) -> None:
        if not self._transport.capabilities.transfer:
            raise ConfigError("this transport cannot transfer calls: use a carrier's, with its account")
        if self._transfer_tried:
            raise ConfigError("a call can be transferred only once, because a failed attempt may still take effect")
        self._wind_down("transferred", announcement, checked_number(number))

    def hand_off(self, agent: Agent, *, announce: bool = True) -> None:
        check_agent(agent, self._link.providers, self._transport.capabilities)
        self._next_agent = agent, announce or (self._next_agent is not None and self._next_agent[1])
        self._turns.wake()

    def note(self, text: str) -> None:
        self._turns.desk.queue(Note(checked_text(text), self._turns.reporter.since_start(trio.current_time())))

    def typed(self, text: str) -> None:
        """A caller's turn in writing, which interrupts as speech would."""
        turns, now = self._turns, trio.current_time()
        if not turns.uplink.muted:
            turns.interrupt(now, cancel=True)
            turns.voice.answering_since = now
        turns.desk.queue(CallerTurn(text, turns.reporter.since_start(now)))

    async def collect_digits(self, length: int | None = None, *, wait: float = 20.0) -> str:
        if not self._transport.capabilities.keypad:
            raise ConfigError("this transport has no keypad")
        if length is not None and not 1 <= length <= 256:
            raise ConfigError("collect from 1 to 256 digits")
        return await self.keys.collect(length, 0 if self._closed else wait)

    def advance(self, nursery: trio.Nursery, now: float) -> float:
        """Act on what is due. Returns when to look again."""
        turns = self._turns
        if not self._greeted:  # not earlier, so that a notice asked for at the top of the call comes first
            self._greeted = True
            self._greet()
        if not turns.generating:
            self._change_agent()
        if now >= self._time_up_at:
            self._time_up_at = inf
            self.hang_up("max_duration", _TIME_IS_UP)
        keys_due = self.keys.advance(now)
        self.speeches.advance(now)
        self.idle_since = min(self.idle_since, now) if turns.idle and not self.speeches.pending else inf
        due = self._watch_silence(now) if self._ending is None else self._finish_ending(self._ending, nursery, now)
        turns.uplink.muted = (
            self._ending is not None
            or self.speeches.protected
            or (not self.agent.interruptible and turns.voice.pump.playing)
        )
        return min(due, keys_due, self._time_up_at)

    def close(self) -> None:
        self._closed, self._next_agent = True, None
        self.speeches.close()
        self.keys.close()

    def _greet(self) -> None:
        if self.agent.greeting:
            self.say(Speech(self.agent.greeting, protected=self.agent.protect_greeting, opening=True))

    def _before_answers(self) -> bool:
        """A new agent takes over before a round's answers go out, so that it is the one who responds to them."""
        previous = self.agent
        self._change_agent()
        return self.agent is not previous and self.speeches.greeting_waits

    def _change_agent(self) -> None:
        if self._next_agent is None or self._turns.responses.in_flight:
            return
        (self.agent, announce), self._next_agent = self._next_agent, None
        self._turns.desk.tools = {tool.spec.name: tool for tool in self.agent.tools}
        self._link.reconfigure()
        if announce:
            self._turns.reporter.emit(HandedOff(self.agent.name))
            if self._turns.speaking_since is None:
                self._greet()

    def _digits(self, digits: str) -> None:
        self._turns.reporter.emit(DigitsPressed(digits))
        if self.agent.keypad.in_report:
            self._turns.reporter.digits.append(digits)
        if self.agent.keypad.to_model:
            self.typed(f"[keypad] {digits}")

    def _watch_silence(self, now: float) -> float:
        silence, turns = self.agent.silence, self._turns
        if silence is None or turns.desk.runner.working or self.keys.collecting:
            return inf
        if now < (due := max(self.idle_since, self.keys.pressed_at) + silence.after):
            return due
        activity = turns.epoch + self.keys.presses
        prompts = self._prompts[1] if self._prompts[0] == activity else 0
        self._prompts = activity, prompts + 1
        if prompts < silence.prompts:
            turns.reporter.count("silence_prompts")
            self.say(Speech(silence.prompt, opening=True))
        else:
            self.hang_up("silence", silence.goodbye)
        return inf

    def _wind_down(self, reason: EndReason, last_words: str | None, number: str | None) -> None:
        """The first request stands, except that a transfer wins over a hang-up."""
        if self._ending is not None and (number is None or self._ending.number is not None):
            return
        self._ending = _Ending(reason, trio.current_time() + self._turns.options.goodbye_timeout, number)
        self._turns.desk.winding_down = self._turns.uplink.muted = True
        if last_words:
            self.say(Speech(last_words))
        self._turns.wake()

    def _finish_ending(self, ending: _Ending, nursery: trio.Nursery, now: float) -> float:
        if self.idle_since > now and now < ending.deadline:
            return ending.deadline
        if ending.number is None:
            self._end(ending.reason)
        elif not ending.dialling:
            ending.dialling = self._transfer_tried = True
            nursery.start_soon(self._dial, ending.number)
        return inf

    async def _dial(self, number: str) -> None:
        try:
            # A carrier may end the stream before it answers the request, which must not be mistaken for a hang-up.
            with trio.fail_after(_TRANSFER_TIMEOUT, shield=True):
                await self._transport.transfer(number)
        except (TransportError, trio.TooSlowError) as error:
            self._turns.reporter.problem("transfers_failed", str(error) or "the carrier did not answer")
            self._ending, self._turns.desk.winding_down = None, False
            self.note(_TRANSFER_FAILED)
            self._turns.responses.owe(Want())
            if self._time_up_at == inf:
                self.hang_up("max_duration")
        else:
            self._end("transferred")


def checked_text(text: str) -> str:
    if not isinstance(text, str) or not text.strip() or len(text) > MAX_TEXT:
        raise ConfigError(f"text for the model must be a string of 1 to {MAX_TEXT} characters")
    return text
