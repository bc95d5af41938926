"""Plays a scenario: its steps, then time to recover, then one last question that must get an answer."""

import string
from collections.abc import Awaitable, Callable
from contextlib import suppress
from math import inf
from typing import Any

import attrs
import trio

from brisvox._call.api import open_call
from brisvox._call.call import Call
from brisvox._tasks import open_plain_nursery
from brisvox._types.agent import Agent
from brisvox._types.events import CallEvent
from brisvox._types.options import CallOptions
from brisvox._types.report import CallFailed
from brisvox.errors import ConfigError
from brisvox.listening import LevelVad, Listening
from brisvox.testing._gemini import FakeGemini
from brisvox.testing._realtime import FakeRealtime
from brisvox.testing._speech import BYTE_SECONDS
from brisvox.testing._timers import Timers
from brisvox.testing._wire import WireService, WireSession
from brisvox.testing.faults._doubles import CarrierCaller, Doubles, WatchedTool
from brisvox.testing.faults._evidence import FRAME, CallerInput, Evidence, patience
from brisvox.testing.faults._scenario import Cue, Scenario, Step
from brisvox.testing.faults._wires import Wire, late_event

_CUE_WAIT, _POLL = 2.0, 0.3


class ScenarioRunner:
    def __init__(self, scenario: Scenario, agent: Agent, options: CallOptions) -> None:
        self._scenario, self._options = scenario, options
        self._cues: dict[Cue, trio.CancelScope] = {}
        self._doubles = Doubles(scenario.answers, self._cue)
        self._agent = attrs.evolve(
            agent,
            tools=[WatchedTool(tool, self._doubles) for tool in agent.tools],
            listening=Listening(vad=LevelVad()) if scenario.turns == "manual" else None,
        )
        self._caller = CarrierCaller(
            marks=scenario.marks, clear=scenario.clear, playout_delay=scenario.playout_delay, frame=FRAME
        )
        self._events: list[CallEvent] = []
        self._caller.watchers.append(self._events.append)
        self._services: list[WireService[Any]] = [
            (FakeRealtime if name == "openai" else FakeGemini)(self._doubles.reply) for name in scenario.services
        ]
        for service in self._services:
            service.latency, service.transcript_delay = scenario.latency, scenario.transcript_delay
        self._timers, self._block = Timers(), trio.CancelScope()
        self._steps: list[tuple[float, Step]] = []
        self._turns: list[CallerInput] = []
        self._impaired: dict[WireSession, float] = {}
        self._asked_at = 0.0 if agent.greeting else -inf

    async def play(self) -> Evidence:
        providers = [service.provider(turn_detection=self._scenario.turns) for service in self._services]
        tasks_before = trio.lowlevel.current_statistics().tasks_living
        with self._block, suppress(CallFailed):
            opening = open_call(self._caller, self._agent, providers, options=self._options)
            async with opening as call, open_plain_nursery() as nursery:
                nursery.start_soon(self._timers.run)
                nursery.start_soon(self._direct, call, nursery)
                await call.wait()
                nursery.cancel_scope.cancel()
        return Evidence(
            scenario=self._scenario,
            agent=self._agent,
            options=self._options,
            steps=self._steps,
            turns=self._turns,
            doubles=self._doubles,
            caller=self._caller,
            wires=[Wire.of(session, self._impaired.get(session, inf)) for session in self._sessions],
            refusals=[refusal for service in self._services for refusal in service.refusals],
            events=self._events,
            report=call.report,
            left_at=trio.current_time(),
            tasks_left=trio.lowlevel.current_statistics().tasks_living - tasks_before,
        )

    @property
    def _sessions(self) -> list[WireSession]:
        return [session for service in self._services for session in service.sessions]

    def _cue(self, cue: Cue) -> None:
        if cue in self._cues:
            self._cues.pop(cue).cancel()

    async def _direct(self, call: Call, nursery: trio.Nursery) -> None:
        for step in self._scenario.steps:
            await self._await_cue(step.after)
            await trio.sleep(step.wait)
            if self._caller.ended_at is not None:
                return
            if self._on_line(step) or self._on_service(step) or self._in_application(step, call, nursery):
                self._steps.append((trio.current_time(), step))
        await self._settle(call)
        self._doubles.answers.clear()
        self._speak(0.4, last=True)
        await self._settle(call)
        self._caller.hang_up()

    async def _await_cue(self, cue: Cue) -> None:
        if cue == "session":
            service = self._service
            with suppress(AssertionError):
                await service.wait_for_session(len(service.sessions) + 1, _CUE_WAIT)
        elif cue != "step":
            with trio.move_on_after(_CUE_WAIT) as self._cues[cue]:
                await trio.sleep_forever()

    async def _settle(self, call: Call) -> None:
        """Wait until the call has nothing left to do, or for longer than the oracle will allow."""
        longest = patience(self._scenario, self._agent, self._options)
        with trio.move_on_at(max(trio.current_time(), self._asked_at) + longest + 1):
            while True:
                await trio.sleep(_POLL)
                await call.wait_idle()
                made, runs = self._doubles.made, self._doubles.runs
                if (made[-1].at if made else -inf) >= self._asked_at and all(run.end < inf for run in runs):
                    await trio.sleep(self._service.latency + self._scenario.transcript_delay)
                    return await call.wait_idle()

    def _speak(self, seconds: float, *, last: bool = False) -> None:
        text = string.ascii_lowercase[len(self._turns)] * round(seconds / BYTE_SECONDS)
        start = trio.current_time() + self._caller.format.seconds(len(self._caller.microphone.waiting))
        self._caller.start_saying(text)
        self._add_turn(CallerInput(text, start, start + len(text) * BYTE_SECONDS, last=last))

    def _add_turn(self, turn: CallerInput) -> None:
        self._turns.append(turn)
        self._asked_at = max(self._asked_at, turn.end - FRAME)

    def _set_for(self, seconds: float, target: object, name: str, value: object, usual: object) -> None:
        setattr(target, name, value)
        self._timers.after(seconds, lambda: setattr(target, name, usual))

    def _on_line(self, step: Step) -> bool:
        """Each of these three returns whether it carried the step out."""
        caller, now = self._caller, trio.current_time()
        match step.action:
            case "speak":
                self._speak(step.size)
            case "type":
                self._add_turn(CallerInput(string.ascii_lowercase[len(self._turns)] * 3, now, now, typed=True))
                caller.type(self._turns[-1].text)
            case "stall":
                caller.stall(step.size)
            case "late_marks":
                caller.mark_delay = step.size / 2
            case "lose_marks":
                self._set_for(step.size, caller, "lose_marks", True, False)
            case "congest":
                self._set_for(step.size, caller, "congested", True, False)
            case "leave":
                caller.hang_up()
            case "line_drops":
                caller.drop()
            case _:
                return False
        return True

    @property
    def _service(self) -> WireService[Any]:
        """The one in use."""
        return next((service for service in reversed(self._services) if service.connects), self._services[0])

    def _on_service(self, step: Step) -> bool:
        service = self._service
        sessions: list[WireSession] = [session for session in service.sessions if session.open]
        match step.action:
            case "refuse_connects":
                service.refuse_connects(2)
            case "hang_connect":
                service.hang_connects()
            case "lose_account":
                service.exhaust_quota()
            case "latency":
                self._set_for(step.size, service, "latency", step.size / 2, self._scenario.latency)
                return True
            case _:
                return bool(sessions) and self._on_session(step, sessions[-1 if step.action == "drop_newest" else 0])
        for session in sessions[:1]:  # or nothing would try to connect
            self._impaired.setdefault(session, trio.current_time())
            session.abort()
        return True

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
            case "late_event" if (message := late_event(session, len(self._steps) + self._scenario.seed)) is not None:
                session.inject(message)
                return True
            case _:
                return False
        self._impaired.setdefault(session, trio.current_time())
        return True

    def _in_application(self, step: Step, call: Call, nursery: trio.Nursery) -> bool:
        number = len(self._steps)
        match step.action:
            case "reply":
                nursery.start_soon(call.reply, "Give the news.")
            case "note":
                call.note(f"This is note {number}.")
            case "hand_off":
                call.hand_off(attrs.evolve(self._agent, name=f"agent {number}", greeting="Introduce yourself."))
            case "change_voice":
                voice = "cedar" if call.agent.voice == "marin" else "marin"
                call.hand_off(attrs.evolve(self._agent, name=f"agent {number}", voice=voice, greeting=None))
            case "update":
                call.update(instructions=f"These are instructions {number}.")
            case "hang_up":
                nursery.start_soon(call.hang_up, "Say goodbye.")
            case "transfer" | "transfer_fails":
                self._caller.refuse_transfer = step.action == "transfer_fails"
                self._caller.transfer_time = step.size
                nursery.start_soon(_unless_refused, lambda: call.transfer("+15550199", "Announce the transfer."))
            case "cancel":
                self._block.cancel()
            case _:
                return False
        return True


async def _unless_refused(request: Callable[[], Awaitable[object]]) -> None:
    with suppress(ConfigError):  # a second transfer
        await request()
