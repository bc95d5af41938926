"""All that the oracle may know of a call, and how closely the engine could have known it."""

from bisect import bisect
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate
from math import inf
from typing import NamedTuple

import attrs

from brisvox._types.agent import Agent
from brisvox._types.events import CallEvent
from brisvox._types.options import CallOptions
from brisvox._types.report import CallReport
from brisvox.audio import Clip
from brisvox.testing._playback import Stretch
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
HELLO = "......"
PIN = "4321"
EARLIER_NAME = "#1#"
EARLIER_ACTION = "#2#"


class Span(NamedTuple):
    start: float
    end: float


class LastingFault(NamedTuple):
    action: Action
    service: int
    start: float
    end: float


@attrs.frozen
class CallerInput:
    """Words of the caller's."""

    text: str
    start: float
    end: float
    typed: bool = False
    last: bool = False
    """It is the question that follows the scenario's steps."""

    @property
    def hello(self) -> bool:
        return self.text == HELLO


@attrs.define
class PlayedUtterance:
    made: MadeResponse
    wire: Wire | None
    """None for a clip of the application's."""
    item: Item
    played: str = ""
    """Its words, as far as they have played. What was played twice around a cough counts once."""
    times: list[float] = attrs.Factory(list)
    """When each character played."""
    first_run: str = ""
    """What played before any cough stopped it."""
    runs: int = 0
    doubt: float = 0.0
    """The seconds of ``played`` that may instead be a repeat, where a short run fits the words in two places."""

    @property
    def seconds(self) -> float:
        return len(self.played) * LETTER

    def add_run(self, run: list[tuple[float, str]], may_skip: int) -> None:
        """A later run should go on from about where the last one stopped."""
        text = "".join(character for _, character in run)
        starts = range(len(self.played) + may_skip, -1, -1)
        fits = [start for start in starts if self.made.text.startswith(text, start)]
        if not (fits and may_skip):
            self.played += text
        else:
            end = max(len(self.played), fits[0] + len(text))
            if self.runs and len(fits) > 1:
                self.doubt += max(len(text), end - len(self.played)) * LETTER
            self.played = self.made.text[:end]
        self.first_run = self.first_run if self.runs else text
        self.times += [at for at, _ in run]
        self.runs += 1


@attrs.frozen(kw_only=True, slots=False)
class Evidence:
    """What happened in one generated call. Times are on its mock clock."""

    scenario: Scenario
    agent: Agent
    options: CallOptions
    steps: list[tuple[float, Step]]
    """Those that were carried out, with their times."""
    turns: list[CallerInput]
    coughs: list[Span]
    keys: list[tuple[float, str]]
    collected: list[str]
    collected_at: float
    doubles: Doubles
    caller: CarrierCaller
    wires: list[Wire]
    faults: list[LastingFault]
    connects: list[list[float]]
    """For each service."""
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

    def spans(self, *actions: Action) -> list[Span]:
        return [Span(at, at + step.size) for at, step in self.done(*actions)]

    def unstalled(self, time: float) -> float:
        """When what the caller sent at ``time`` left their stalled line."""
        for stall in self.spans("stall"):
            time = stall.end if stall.start <= time < stall.end else time
        return time

    def muted_by_transfer(self, start: float, end: float) -> bool:
        """The caller is not listened to from the request until the carrier has answered."""
        requested = any(at < end for at, _ in self.done("transfer", "transfer_fails"))
        return requested and all(start < attempt.end for attempt in self.caller.transfers)

    def coughed_after(self, time: float) -> bool:
        return any(at >= time for at in [*(cough.end + self.lag for cough in self.wordless), *self.found_wordless])

    @cached_property
    def found_wordless(self) -> list[float]:
        """When a session said that a turn had no words. It may be a replayed cough, or a scrap that a stall held up."""
        return [told.at for wire in self.wires for told in wire.transcripts if not told.text]

    @cached_property
    def wordless(self) -> list[Span]:
        """The coughs, and speech of which so little reached a provider that it reported no words."""
        transcripts = [told for wire in self.wires for told in wire.transcripts]
        last_empty = max(self.found_wordless, default=-inf)
        unread = (turn for turn in self.turns if not any(turn.text[0] in told.text for told in transcripts))
        return self.coughs + [Span(each.start, each.end) for each in unread if not each.typed and each.end < last_empty]

    @cached_property
    def played(self) -> list[tuple[float, str]]:
        """Every character that the caller heard, with its time."""
        # A pause may fall inside a character, so stretches are read as one. But what follows a cut is other audio.
        passages: list[list[Stretch]] = [[]]
        for stretch in self.caller.stretches:
            passages[-1].append(stretch)
            if stretch.cut:
                passages.append([])
        return [character for passage in passages if passage for character in _read(passage)]

    @cached_property
    def utterances(self) -> dict[str, PlayedUtterance]:
        made = {made.text[:1]: made for made in self.doubles.made}
        found = {item.tag: PlayedUtterance(made[item.tag], wire, item) for wire in self.wires for item in wire.items}
        for notice in self.doubles.notices:
            tag = notice.text[0]
            began = next((at for at, character in self.played if character == tag), inf)
            found[tag] = PlayedUtterance(notice, None, Item("", began, tag, len(notice.text) * LETTER, notice.at))
        for tag, run in self._runs():
            if (utterance := found.get(tag)) is not None:
                coughed = self.coughed_after(min(utterance.item.arrived, utterance.made.at))
                utterance.add_run(run, round(self.too_much / LETTER) + 2 if coughed else 0)
        return found

    def _runs(self) -> list[tuple[str, list[tuple[float, str]]]]:
        """The characters, divided where the tag changes, and where an interruption came between two of them."""
        runs: list[tuple[str, list[tuple[float, str]]]] = []
        tag = ""
        previous = -inf
        # On a line that cannot clear, only the sound itself shows a barge-in, unless a session does.
        unseen = (each.end for each in self.wordless if not any(wire.shows_barge_ins(each) for wire in self.wires))
        cuts = [*self.interruptions, *(() if self.scenario.clear else unseen)]
        # A cough that a stalled line brings all at once is over as it begins, and the answer goes on with no pause.
        # One that runs into speech is not over.
        alone = (each for each in self.coughs if all(abs(turn.start - each.end) > FRAME for turn in self.turns))
        stall_ends = [self.unstalled(each.start) for each in alone if self.unstalled(each.start) >= each.end]
        trip = self.scenario.latency + FRAME
        reported = [at for at in self.interruptions if any(end <= at <= end + trip for end in stall_ends)]
        detected = [end for end in stall_ends if not self.muted_by_transfer(end, end)]
        noticed = detected if self.scenario.turns == "manual" else reported
        seams = [] if self.scenario.clear else [at + UNCLEARABLE / 2 for at in noticed]
        for index, (at, character) in enumerate(self.played):
            began = runs[-1][1][0][0] + 0.01 if runs and self.scenario.clear else -inf  # an earlier clear cut another
            stopped = at - previous > 0.25 and any(max(began, previous - self.too_much) <= cut <= at for cut in cuts)
            stopped |= self.scenario.clear and any(max(began, previous) < cut <= at for cut in cuts)
            stopped |= any(previous < seam <= at for seam in seams)
            ahead = "".join(character for time, character in self.played[index : index + 2] if time < at + 0.25)
            named = ahead.lstrip()[:1] if stopped else character
            if stopped or (named in TAGS and named != tag):
                tag = named if named and named in TAGS else tag
                runs.append((tag, []))
            if runs:
                runs[-1][1].append((at, character))
            previous = at
        return runs

    @cached_property
    def interruptions(self) -> list[float]:
        """When the engine showed, or was told, that the caller had begun a turn."""
        return sorted([*self.caller.clears, *(at for wire in self.wires for at in wire.speech_starts)])

    @cached_property
    def last_wire(self) -> Wire | None:
        """The session that answered the last question, by when all else should have been settled."""
        asked = next((turn.end for turn in self.turns if turn.last), inf)
        answers = (each for each in self.utterances.values() if each.played and each.made.at > asked and each.wire)
        return next((each.wire for each in answers), None)

    @cached_property
    def lag(self) -> float:
        """The longest that the caller's sound can take to show in what a session reports, short of its loss."""
        held_up = sum(step.size for _, step in self.done("stall", "stop_reading", "latency"))
        return 2 * FRAME + self.scenario.latency + held_up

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


def _read(stretches: list[Stretch]) -> Iterator[tuple[float, str]]:
    offsets = [0.0, *accumulate(stretch.end - stretch.start for stretch in stretches)]
    for at, code in spell(Clip(b"".join(stretch.clip.audio for stretch in stretches), stretches[0].clip.format)):
        index = bisect(offsets, at + LETTER / 8, 1, len(stretches)) - 1
        yield stretches[index].start + at - offsets[index], chr(code)
