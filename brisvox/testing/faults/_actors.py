"""The three who carry out a scenario's steps. Each ``act`` returns whether it carried the step out."""

import random
import string
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from math import inf
from typing import Any

import attrs
import trio

from brisvox._call.call import Call
from brisvox._types.agent import Agent
from brisvox._types.provider import Provider
from brisvox.audio import MULAW, Clip
from brisvox.errors import ConfigError
from brisvox.testing._gemini import FakeGemini
from brisvox.testing._realtime import FakeRealtime
from brisvox.testing._speech import BYTE_SECONDS, speak
from brisvox.testing._timers import Timers
from brisvox.testing._wire import WireService, WireSession
from brisvox.testing.faults._doubles import LETTER, CarrierCaller, Doubles
from brisvox.testing.faults._evidence import FRAME, HELLO, PIN, CallerInput, LastingFault, Span
from brisvox.testing.faults._scenario import Scenario, Step
from brisvox.testing.faults._wires import Wire, late_event

_HISS = 0.002  # RMS; well below any VAD's threshold
_MAX_HELLOS = 30


def _set_for(timers: Timers, seconds: float, target: object, name: str, value: object, usual: object) -> None:
    setattr(target, name, value)
    timers.after(seconds, lambda: setattr(target, name, usual))


class CallerActor:
    def __init__(self, scenario: Scenario, timers: Timers) -> None:
        self.line = CarrierCaller(
            marks=scenario.marks,
            clear=scenario.clear,
            playout_delay=scenario.playout_delay,
            frame=FRAME,
            noise=_HISS * scenario.noise,
        )
        self.line.suppress_silence = scenario.suppress_silence
        self.turns: list[CallerInput] = []
        self.coughs: list[Span] = []
        self.keys: list[tuple[float, str]] = []
        self._timers = timers
        self._letters = iter(string.ascii_lowercase)
        self._hellos_left = _MAX_HELLOS
        self._impatient = False

    @property
    def busy(self) -> bool:
        return self._impatient or bool(self.line.microphone.waiting)

    @property
    def last_sound_at(self) -> float:
        """From either side. Each "Hello?" is left out, or an impatient caller would wait for ever."""
        played = [each.end for each in [*self.line.stretches[-1:], *self.line.sounds[-1:]]]
        spoken = [turn.end for turn in self.turns if not turn.hello]
        return max([-inf, *played, *spoken, *(cough.end for cough in self.coughs)])

    def act(self, step: Step) -> bool:
        line = self.line
        now = trio.current_time()
        match step.action:
            case "speak":
                self.speak(step.size)
            case "insist" if not self._impatient:
                self._impatient = True
                self.speak(0.4)
                self._timers.at(self.turns[-1].end + step.size, partial(self._say_hello, step.size))
            case "cough":
                self.coughs.append(self._start(_cough()))
            case "type":
                self.turns.append(CallerInput(next(self._letters) * 3, now, now, typed=True))
                line.type(self.turns[-1].text)
            case "press" if PIN not in (keys for _, keys in self.keys):
                self.press(f"9{len(self.keys)}")
            case "stall":
                line.stall(step.size)
            case "late_marks":
                line.mark_delay = step.size / 2
            case "lose_marks":
                _set_for(self._timers, step.size, line, "lose_marks", True, False)
            case "congest":
                _set_for(self._timers, step.size, line, "congested", True, False)
            case "leave":
                line.hang_up()
            case "line_drops":
                line.drop()
            case _:
                return False
        return True

    def speak(self, seconds: float, *, last: bool = False) -> None:
        text = next(self._letters) * round(seconds / BYTE_SECONDS)
        self.turns.append(CallerInput(text, *self._start(speak(text)), last=last))

    def press(self, digits: str, after: float = 0.0) -> None:
        self.keys.append((trio.current_time() + after, digits))
        self._timers.after(after, partial(self.line.press, digits + "#"))

    def _say_hello(self, every: float) -> None:
        """Again and again, until the agent speaks."""
        answered = any(chunk.at > self.turns[-1].start for chunk in self.line.chunks[-1:])
        self._impatient = not answered and self._hellos_left > 0
        if self._impatient:
            self._hellos_left -= 1
            self.turns.append(CallerInput(HELLO, *self._start(speak(HELLO))))
            self._timers.at(self.turns[-1].end + every, partial(self._say_hello, every))

    def _start(self, clip: Clip) -> Span:
        start = trio.current_time() + self.line.format.seconds(len(self.line.microphone.waiting))
        self.line.start_saying(clip)
        return Span(start, start + clip.seconds)


def _cough() -> Clip:
    """Loud noise, in which no test speech can be read."""
    loud_codes = bytes([*range(40, 72), *range(168, 200)]) * 4
    return Clip(random.Random(0).randbytes(MULAW.size(0.3)).translate(loud_codes), MULAW)


class ServiceActor:
    def __init__(self, scenario: Scenario, doubles: Doubles, timers: Timers) -> None:
        self.services: list[WireService[Any]] = []
        self.faults: list[LastingFault] = []
        self._scenario = scenario
        self._doubles = doubles
        self._timers = timers
        self._impaired: dict[WireSession, float] = {}
        self._steps = 0
        for number, name in enumerate(scenario.services):
            service: WireService[Any] = (FakeRealtime if name == "openai" else FakeGemini)(partial(self._reply, number))
            service.latency = scenario.latency
            service.transcript_delay = scenario.transcript_delay
            self.services.append(service)

    @property
    def in_use(self) -> WireService[Any]:
        return max(self.services, key=lambda service: service.connects[-1] if service.connects else -inf)

    def providers(self) -> list[Provider]:
        return [service.provider(turn_detection=self._scenario.turns) for service in self.services]

    def wires(self) -> list[Wire]:
        wires = [
            Wire.of(session, number, min(self._impaired.get(session, inf), self._deaf_from(session, number)))
            for number, service in enumerate(self.services)
            for session in service.sessions
        ]
        return sorted(wires, key=lambda wire: wire.session.opened_at)

    def act(self, step: Step) -> bool:
        self._steps += 1
        service = self.in_use
        sessions: list[WireSession] = [session for session in service.sessions if session.open]
        match step.action:
            case "refuse_connects":
                service.refuse_connects(2)
            case "hang_connect":
                service.hang_connects()
            case "lose_account":
                self._record(step, inf)
                service.exhaust_quota()
            case "outage" | "announced_outage":
                self._record(step, step.size)
                announced = step.action == "announced_outage"
                service.outage(step.size, 429 if announced else (503, None)[self._steps % 2], retry_after=announced)
            case "rate_limit" | "go_deaf" | "hang_responses" | "latency":
                self._begin_quietly(step, service)
                return True
            case _:
                return bool(sessions) and self._on_session(step, sessions[-1 if step.action == "drop_newest" else 0])
        for session in sessions if "outage" in step.action else sessions[:1]:  # or nothing would try to connect
            self._impaired.setdefault(session, trio.current_time())
            session.abort()
        return True

    def _begin_quietly(self, step: Step, service: WireService[Any]) -> None:
        """A fault that closes no session."""
        if step.action == "latency":
            _set_for(self._timers, step.size, service, "latency", step.size / 2, self._scenario.latency)
            return
        self._record(step, step.size)
        if step.action == "rate_limit":
            service.rate_limit(step.size)
        elif step.action == "go_deaf":
            service.go_deaf(step.size)

    def _on_session(self, step: Step, session: WireSession) -> bool:
        match step.action:
            case "drop" | "drop_newest":
                session.drop()
            case "mute":
                session.mute()
            case "stop_reading":
                session.stop_reading()
                self._timers.after(step.size, session.resume_reading)
            case "go_away":
                session.go_away(step.size * 4)
                return True
            case "duplicate":
                session.duplicate = True
                return True
            case "late_event" if (message := late_event(session, self._steps + self._scenario.seed)) is not None:
                session.inject(message)
                return True
            case _:
                return False
        self._impaired.setdefault(session, trio.current_time())
        return True

    def _record(self, step: Step, seconds: float) -> None:
        now = trio.current_time()
        self.faults.append(LastingFault(step.action, self.services.index(self.in_use), now, now + seconds))

    def _reply(self, number: int, conversation: Any) -> Any:
        now = trio.current_time()
        hangs = any(f.action == "hang_responses" and f.service == number and now < f.end for f in self.faults)
        session = next(each for each in reversed(self.services[number].sessions) if each.open)
        return self._doubles.reply(conversation, session, hangs=hangs)

    def _deaf_from(self, session: WireSession, number: int) -> float:
        closed_at = inf if session.closed_at is None else session.closed_at
        deafness = (fault for fault in self.faults if fault.action == "go_deaf" and fault.service == number)
        overlapping = (fault for fault in deafness if session.opened_at <= fault.end and fault.start <= closed_at)
        return min((max(fault.start, session.opened_at) for fault in overlapping), default=inf)


class ApplicationActor:
    def __init__(
        self, agent: Agent, caller: CallerActor, doubles: Doubles, timers: Timers, block: trio.CancelScope
    ) -> None:
        self.collected: list[str] = []
        self.collected_at = inf
        self.collecting = False
        self._agent = agent
        self._caller = caller
        self._doubles = doubles
        self._timers = timers
        self._block = block
        self._steps = 0

    def act(self, step: Step, call: Call, nursery: trio.Nursery) -> bool:
        self._steps += 1
        name = f"agent {self._steps}"
        match step.action:
            case "reply":
                nursery.start_soon(call.reply, "Give the news.")
            case "play":
                text = self._doubles.notice(max(1, round(step.size * 5)))
                nursery.start_soon(partial(call.play, speak(text, seconds=len(text) * LETTER), text=text))
            case "ask_pin" if not self._caller.keys:
                self.collecting = True
                self._caller.press(PIN, after=step.size)
                nursery.start_soon(self._ask_for_pin, call)
            case "note":
                call.note(f"This is note {self._steps}.")
            case "hand_off":
                call.hand_off(attrs.evolve(self._agent, name=name, greeting="Introduce yourself."))
            case "change_voice":
                voice = "cedar" if call.agent.voice == "marin" else "marin"
                call.hand_off(attrs.evolve(self._agent, name=name, voice=voice, greeting=None))
            case "update":
                call.update(instructions=f"These are instructions {self._steps}.")
            case "hang_up":
                nursery.start_soon(call.hang_up, "Say goodbye.")
            case "transfer" | "transfer_fails":
                self._caller.line.refuse_transfer = step.action == "transfer_fails"
                self._caller.line.transfer_time = step.size
                nursery.start_soon(_unless_refused, lambda: call.transfer("+15550199", "Announce the transfer."))
            case "cancel":
                self._block.cancel()
            case _:
                return False
        return True

    async def _ask_for_pin(self, call: Call) -> None:
        await call.reply("Ask for the PIN.")
        digits = await call.collect_digits(len(PIN))
        self.collecting = False
        if call.report.end_reason is None:
            self.collected.append(digits)
            self.collected_at = trio.current_time()


async def _unless_refused(request: Callable[[], Awaitable[object]]) -> None:
    with suppress(ConfigError):  # a second transfer
        await request()
