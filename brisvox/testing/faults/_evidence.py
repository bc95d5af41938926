"""All that the oracle may know of a call, and how closely the engine could have known it."""

from bisect import bisect
from functools import cached_property
from itertools import accumulate
from math import inf

import attrs

from brisvox._types.agent import Agent
from brisvox._types.events import CallEvent
from brisvox._types.options import CallOptions
from brisvox._types.report import CallReport
from brisvox.testing._speech import spell
from brisvox.testing.faults._doubles import LETTER, TAGS, CarrierCaller, Doubles, MadeResponse
from brisvox.testing.faults._scenario import Action, Scenario, Step
from brisvox.testing.faults._wires import Item, Wire

FRAME = 0.1
"""Of the caller's audio. Long frames make a call cheap."""
LOST_MARK = 2.0
"""For how long the engine takes a missing mark to mean "not played yet"."""
UNCLEARABLE = 0.04
"""What may be on its way down a line that cannot clear: two frames."""


@attrs.frozen
class CallerInput:
    text: str
    start: float
    end: float
    typed: bool = False
    last: bool = False
    """It is the question that follows the scenario's steps."""


@attrs.define
class PlayedUtterance:
    made: MadeResponse
    wire: Wire
    item: Item
    played: str = ""
    times: list[float] = attrs.Factory(list)
    """When each character played."""

    @property
    def seconds(self) -> float:
        return len(self.played) * LETTER


@attrs.frozen(kw_only=True, slots=False)
class Evidence:
    scenario: Scenario
    agent: Agent
    options: CallOptions
    steps: list[tuple[float, Step]]
    """Those that were carried out, with their times."""
    turns: list[CallerInput]
    doubles: Doubles
    caller: CarrierCaller
    wires: list[Wire]
    refusals: list[str]
    events: list[CallEvent]
    report: CallReport
    left_at: float
    tasks_left: int

    @property
    def ended_at(self) -> float:
        return self.left_at if self.caller.ended_at is None else self.caller.ended_at

    def done(self, *actions: Action) -> list[tuple[float, Step]]:
        return [(at, step) for at, step in self.steps if step.action in actions]

    @cached_property
    def played(self) -> list[tuple[float, str]]:
        """Every character that the caller heard, with its time."""
        stretches = self.caller.stretches  # read as one, because a pause may fall inside a character
        offsets = [0.0, *accumulate(stretch.end - stretch.start for stretch in stretches)]
        characters = []
        for at, code in spell(self.caller.played):
            index = bisect(offsets, at + LETTER / 8, 1, len(stretches)) - 1
            characters.append((stretches[index].start + at - offsets[index], chr(code)))
        return characters

    @cached_property
    def utterances(self) -> dict[str, PlayedUtterance]:
        made = {made.text[:1]: made for made in self.doubles.made}
        found = {item.tag: PlayedUtterance(made[item.tag], wire, item) for wire in self.wires for item in wire.items}
        current = None
        for at, character in self.played:
            current = found.get(character) if character in TAGS else current
            if current is not None:
                current.played += character
                current.times.append(at)
        return found

    @cached_property
    def interruptions(self) -> list[float]:
        """When the engine showed, or was told, that the caller had begun a turn."""
        return sorted([*self.caller.clears, *(at for wire in self.wires for at in wire.speech_starts)])

    @cached_property
    def last_wire(self) -> Wire | None:
        """The session that answered the last question, by when all else should have been settled."""
        asked = next((turn.end for turn in self.turns if turn.last), inf)
        return next((each.wire for each in self.utterances.values() if each.played and each.made.at > asked), None)

    @cached_property
    def too_much(self) -> float:
        """The seconds by which the engine may overrate what was heard: it cannot see the line's delay before a mark."""
        return LETTER + self.scenario.playout_delay + (0 if self.scenario.clear else UNCLEARABLE)

    @cached_property
    def too_little(self) -> float:
        """And underrate it: a late mark looks just like late playback, and so for a while does a lost one."""
        late = sum(step.size for _, step in self.done("stall"))
        late += max((step.size / 2 for _, step in self.done("late_marks")), default=0)
        late += LOST_MARK if self.done("lose_marks") else 0
        return LETTER + self.scenario.playout_delay + (late if self.scenario.marks else 0)


def patience(scenario: Scenario, agent: Agent, options: CallOptions) -> float:
    """The longest that a caller may wait for an answer: two seconds, and what each of the faults may cost."""
    response = options.response_timeout or 8.0
    tool = max((tool.timeout or options.tools.timeout for tool in agent.tools), default=0)
    round_trip = 2 * scenario.latency + 0.25
    reconnect = round_trip + min(5.0, options.reconnect_backoff * 2**options.reconnects)
    costs: dict[Action, float] = {
        "mute": 4 + 3.25 * response + reconnect,  # the end of a turn, its response and the retry all time out
        "hang_connect": options.connect_timeout + 2 * reconnect,
        "refuse_connects": 3 * reconnect,
        "lose_marks": LOST_MARK,
        **dict.fromkeys(("drop", "drop_newest", "go_away", "lose_account"), reconnect),
        **dict.fromkeys(("hand_off", "change_voice", "update"), reconnect),
        **dict.fromkeys(("hang_up", "transfer", "transfer_fails"), options.goodbye_timeout + 2.5),
    }
    total = 2 + round_trip + sum(costs.get(step.action, step.size) for step in scenario.steps)
    for answer in scenario.answers:
        total += round_trip + answer.delay + answer.stall + (tool if answer.uses else 0)
        total += answer.words * 3 * LETTER / min(1.0, answer.speed)
        if answer.end != "completed" or not (answer.words or answer.uses):
            total += response + reconnect
    return total
