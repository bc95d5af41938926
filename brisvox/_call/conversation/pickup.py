"""The start of an outbound call: the ringing, the callee's "Hello", and a machine in their place.

Until they are judged, the model hears silence, and their audio is kept. A short "Hello" is then dropped, and the agent
greets. Anything longer is played to the model, which answers it with the greeting. That works alike under every turn
policy. Taking a machine for a person costs little, as it records nothing before its beep, and the beep corrects that.
"""

from collections.abc import Callable
from math import inf

import attrs

from brisvox._call.audio_in.pickup_detector import PickupDetector
from brisvox._call.audio_in.uplink import PRE_ROLL, Uplink
from brisvox._call.audio_out.agent_speech import AgentSpeech
from brisvox._call.conversation.activity import Activity
from brisvox._call.conversation.prompts import PromptQueue
from brisvox._call.conversation.responder import Responder
from brisvox._call.conversation.responses import ResponseTracker
from brisvox._call.conversation.state import Callee, ConversationState
from brisvox._call.conversation.texts import TextQueue
from brisvox._call.inputs import End, Input, Interrupt, KeptAudio
from brisvox._call.requests import Prompt
from brisvox._call.shared.current_agent import CurrentAgent
from brisvox._call.shared.current_session import CurrentSession
from brisvox._call.shared.reporter import Reporter
from brisvox._types.agent import Voicemail
from brisvox._types.events import Answered, MessageLeft
from brisvox._types.report import AnsweredBy, EndReason
from brisvox._types.transport import Transport, Verdict
from brisvox.audio import AudioFormat
from brisvox.tools._runner import ToolRunner

_LONGEST = {
    Callee.RINGING: 600.0,
    Callee.GREETED: 3.0,
    Callee.REPLAYED: 2.0,
    Callee.MACHINE: 120.0,
    Callee.RECORDING: 180.0,
}
_CARRIER_WAIT = 1.0  # for its verdict, once we have our own. A later one still corrects ours
_BEEP_WATCH = 45.0
_GAP = 0.2  # a line that has sent nothing for this long is silent
_KEPT = 12.0
_PIECE = 0.02
_OPEN_WITH = "You placed this call, and it has just been answered. In your first reply, where it fits: "


def first_state(transport: Transport) -> Callee:
    if transport.capabilities.ringing:
        return Callee.RINGING
    return Callee.PICKED_UP if transport.caller.direction == "outbound" else Callee.TALKING


@attrs.define(kw_only=True, eq=False, repr=False)
class Pickup:
    _format: AudioFormat
    """Of the audio from the callee."""
    _carrier_judges: bool
    _state: ConversationState
    _activity: Activity
    _responder: Responder
    _responses: ResponseTracker
    _runner: ToolRunner
    _prompts: PromptQueue
    _texts: TextQueue
    _speech: AgentSpeech
    _uplink: Uplink
    _agent: CurrentAgent
    _session: CurrentSession
    _reporter: Reporter
    _post: Callable[[Input], None]
    _started_at: float

    listening: bool = attrs.field(init=False, default=False)
    """Whether ``hear`` wants the audio. It is read for every frame of an outbound call."""
    _detector: PickupDetector = attrs.field(init=False)
    _kept: bytearray = attrs.field(init=False, factory=bytearray)
    _heard_at: float = attrs.field(init=False, default=inf)
    _watch_until: float = attrs.field(init=False, default=-inf)
    _found_at: float = attrs.field(init=False, default=inf)
    """When the detector first had a finding."""
    _carrier: Verdict | None = attrs.field(init=False, default=None)
    _answered_by: AnsweredBy | None = attrs.field(init=False, default=None)
    _declined_at: float = attrs.field(init=False, default=-inf)
    _message: Prompt | None = attrs.field(init=False, default=None)

    def __attrs_post_init__(self) -> None:
        if self._state.callee is Callee.PICKED_UP:
            self._listen(self._started_at)

    def picked_up(self, now: float) -> None:
        if self._state.callee is Callee.RINGING:
            self._state.move_callee(Callee.PICKED_UP, now)
            self._listen(now)
            self._follow_carrier(now)

    def hear(self, audio: bytes, now: float) -> bool:
        """Returns whether a rule may have become due."""
        detector = self._detector
        before = detector.finding, detector.more_than_hello, detector.quiet
        detector.hear(audio)
        self._heard_at = now
        if self._state.callee in (Callee.PICKED_UP, Callee.MACHINE):
            self._kept += audio
            excess = max(0, len(self._kept) - self._format.size(_KEPT if detector.spoke else PRE_ROLL))
            del self._kept[: excess - excess % self._format.width]
        return before != (detector.finding, detector.more_than_hello, detector.quiet)

    def judged(self, verdict: Verdict, now: float) -> None:
        """The carrier's verdict overrules ours, until the message has begun or a conversation plainly has."""
        if self._state.callee is not Callee.RECORDING and self._carrier != "beep":
            self._carrier = verdict
            self._follow_carrier(now)

    def replay(self, audio: bytes, now: float) -> None:
        size = self._format.size(_PIECE)
        self._uplink.audio(audio[:size], now)
        if audio[size:]:
            self._post(KeptAudio(audio[size:]))

    def call_ended(self) -> None:
        self.listening = False
        if self._message is not None and self._message.outcome != "unspoken":
            self._reporter.emit(MessageLeft(self._message.outcome == "heard"))

    def advance(self, now: float) -> bool:
        """A rule. Returns whether it did anything."""
        callee = self._state.callee
        if callee is Callee.TALKING and not self.listening:
            return False
        if self.listening and now >= self._heard_at + _GAP:
            self.hear(self._format.silence(self._format.size(min(now - self._heard_at, _KEPT))), now)
        overdue = now >= self._overdue_at()
        match callee:
            case Callee.RINGING:
                return self._end("unanswered") if overdue else self._end_if_closing()
            case Callee.MACHINE:
                return self._end("hung_up") if overdue else self._end_if_closing() or self._await_beep(now)
            case Callee.RECORDING:
                return self._record(overdue)
            case _ if self._sounds_like_machine():
                return self._found_machine(now)
            case Callee.PICKED_UP:
                return self._await_hello(now)
            case Callee.GREETED:
                begun = (self._speech.playing and self._detector.quiet) or not self._prompts.pending
                return (begun or overdue) and self._state.move_callee(Callee.TALKING, now)
            case Callee.REPLAYED:
                return (overdue or not self._prompts.opening_waits) and self._state.move_callee(Callee.TALKING, now)
            case Callee.TALKING:
                self.listening = now < self._watch_until and not self._detector.conversing
                return False

    def deadline(self) -> float:
        return min(self._overdue_at(), self._heard_at + _GAP if self.listening else inf)

    def _overdue_at(self) -> float:
        return max(self._state.callee_since, self._started_at) + _LONGEST.get(self._state.callee, inf)

    def _listen(self, now: float) -> None:
        self.listening = True
        self._detector = PickupDetector(self._format)
        self._heard_at = now
        self._watch_until = -inf if self._agent.voicemail is None else now + _BEEP_WATCH
        self._report("unknown")

    def _follow_carrier(self, now: float) -> None:
        verdict = self._carrier
        if verdict is None or self._answered_by is None:  # its messages may come out of order
            return
        if verdict == "fax":
            self._report("fax")
            self._post(End("hung_up"))
        elif verdict == "person":
            self._report("person")
            self._detector.expect_person()
            self._state.move_callee(Callee.PICKED_UP, now)
        elif verdict != "unknown" and not self._detector.conversing:
            self._found_machine(now)

    def _sounds_like_machine(self) -> bool:
        minded = self._agent.voicemail is not None and not self._state.closing
        return minded and self._detector.finding in ("machine", "beep")

    def _await_hello(self, now: float) -> bool:
        agent = self._agent.agent
        detector = self._detector
        if self._state.closing:  # a goodbye needs no greeting before it
            self._prompts.withdraw_openings()
        if detector.finding is not None:
            self._found_at = min(self._found_at, now)
        awaits_carrier = self._carrier_judges and self._carrier is None
        judging = agent.voicemail is not None and self._carrier != "person"
        if judging and now < self._found_at + (_CARRIER_WAIT if awaits_carrier else 0.0):
            return False
        if judging and detector.finding == "person":
            self._report("person")
        # A full-duplex model listens at speaking pace, so someone who has finished would wait as long again.
        too_slow = self._session.capabilities.full_duplex and detector.finding == "person"
        if not agent.greeting or (detector.more_than_hello and not (agent.protect_greeting or too_slow)):
            return self._let_model_hear(agent.greeting, now)
        if detector.finding is None:
            return False
        self._kept.clear()
        return self._state.move_callee(Callee.GREETED, now)

    def _let_model_hear(self, greeting: str | None, now: float) -> bool:
        if greeting and not self._state.closing:
            self._texts.add_note(_OPEN_WITH + greeting, now)
            self._texts.deliver([], now)  # before the audio, which the model may answer at once
        whole = len(self._kept) - len(self._kept) % self._format.width
        if whole and not self._state.closing:
            self._post(KeptAudio(bytes(self._kept[:whole])))
        self._kept.clear()
        return self._state.move_callee(Callee.REPLAYED, now)

    def _found_machine(self, now: float) -> bool:
        self._report("machine")
        if self._agent.voicemail is None or not self._state.move_callee(Callee.MACHINE, now):
            return False
        self.listening = True
        self._heard_at = now
        self._detector.expect_beep()
        self._post(Interrupt())
        self._runner.interrupt()
        self._prompts.finish_reply("cut", now)
        return True

    def _await_beep(self, now: float) -> bool:
        if (message := _message(self._agent.voicemail or Voicemail())) is None:
            return self._end("hung_up")
        answering = self._responses.wanted or self._speech.model_is_playing  # it may have heard some of the greeting
        if answering and now > self._declined_at:
            self._declined_at = now
            self._responder.stop_speaking("application", now)
            self._responder.decline_turn(now)
            return True
        if "beep" not in (self._carrier, self._detector.finding) or not self._activity.between_turns:
            return False
        if self._prompts.under_way:
            return False
        self.listening = False
        self._kept.clear()
        self._message = message
        self._prompts.withdraw_openings()
        self._prompts.add(message, first=True)
        return self._state.move_callee(Callee.RECORDING, now)

    def _record(self, overdue: bool) -> bool:
        assert self._message is not None
        no_model = self._state.failure is not None and not (self._message.clip or self._message.exact)
        return (overdue or no_model or self._message.finished) and self._end("hung_up")

    def _end_if_closing(self) -> bool:
        """Nobody would hear a goodbye or an apology, or is there to be transferred."""
        return self._state.closing and self._end(self._state.hang_up.reason if self._state.hang_up else "hung_up")

    def _end(self, reason: EndReason) -> bool:
        self._post(End(reason))
        return True

    def _report(self, by: AnsweredBy) -> None:
        if by != self._answered_by:
            self._answered_by = by
            self._reporter.emit(Answered(by))


def _message(voicemail: Voicemail) -> Prompt | None:
    if voicemail.instructions:
        return Prompt(f"You have reached voicemail. Leave a message now: {voicemail.instructions}", opening=True)
    if voicemail.clip is None and not voicemail.words:
        return None
    return Prompt(voicemail.words, voicemail.clip, exact=voicemail.clip is None)
