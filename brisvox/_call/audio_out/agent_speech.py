"""The agent's speech: a provider's items become utterances, and what was heard of them becomes history."""

from collections import deque
from typing import NoReturn

import trio

from brisvox._alarm import Alarm
from brisvox._call.audio_out.pump import FRAME, Progress, Pump
from brisvox._call.audio_out.screening import Sentence
from brisvox._call.audio_out.utterance import Origin, Utterance
from brisvox._call.shared.current_agent import CurrentAgent
from brisvox._call.shared.current_session import CurrentSession
from brisvox._call.shared.history import History
from brisvox._call.shared.reporter import Reporter
from brisvox._containers import BoundedDict
from brisvox._types.commands import Truncate
from brisvox._types.entries import AgentTurn
from brisvox._types.events import AgentDrafted, AgentSaid, AgentStarted, AgentWords
from brisvox._types.report import Cut, CutBy
from brisvox.audio import Clip

_MAX_QUEUED = 64
_TOO_SHORT_TO_MISS = 0.05
_WORDS_EVERY = 0.1
_LONGEST_WAIT_FOR_FILLER = 2.0


class AgentSpeech:
    __slots__ = (
        "_agent", "_alarm", "_asked_at", "_by_item", "_corrections", "_history", "_latest", "_max_buffered", "_pump",
        "_reporter", "_session", "model_utterances_heard", "screened", "send_at",
    )  # fmt: skip

    def __init__(
        self,
        pump: Pump,
        agent: CurrentAgent,
        session: CurrentSession,
        history: History,
        reporter: Reporter,
        max_buffered: float,
    ) -> None:
        self.model_utterances_heard = 0
        """How many were heard, wholly or in part."""
        self.screened = False
        """The agent's guardrail has had an utterance to check."""
        self.send_at = pump.send_at
        """From this time, a call of ``advance`` would send audio."""
        self._pump = pump
        self._agent = agent
        self._session = session
        self._history = history
        self._reporter = reporter
        self._max_buffered = max_buffered
        self._alarm = Alarm()
        self._by_item = BoundedDict[str, Utterance](2 * _MAX_QUEUED)  # the current session's, for late audio and text
        self._latest: Utterance | None = None  # of the active response
        self._asked_at: float | None = None  # when the caller finished the turn that has not been answered yet
        self._corrections = deque[str](maxlen=_MAX_QUEUED)

    @property
    def playing(self) -> bool:
        return self._pump.playing

    @property
    def buffered(self) -> float:
        """The seconds of speech that are still to be sent, and that no guardrail holds back."""
        return sum(utterance.ready for utterance in self._pump.utterances)

    @property
    def model_is_playing(self) -> bool:
        return any(utterance.origin is Origin.MODEL for utterance in self._pump.utterances)

    @property
    def has_unchecked_words(self) -> bool:
        return self.screened and any(each.allowed < len(each.text) for each in self._pump.utterances)

    @property
    def ends_at(self) -> float:
        """When the speech sent so far will have played, or when it stopped."""
        return self._pump.speech_ends_at

    @property
    def sound_ends_at(self) -> float:
        return self._pump.sound_ends_at

    @property
    def sound_sent_at(self) -> float:
        return self._pump.sound_sent_at

    @property
    def ahead_of_session(self) -> bool:
        """Something is playing that the current session will learn of only once it has been heard."""
        return any(each.item_id is None and each.origin is not Origin.FILLER for each in self._pump.utterances)

    def lasted(self, now: float) -> float:
        return self._pump.speech_lasted(now)

    async def run(self) -> NoReturn:
        await self._alarm.run(self._play_due)

    def advance(self, now: float) -> None:
        """Send the audio that is due, and record the utterances that have finished."""
        self._alarm.move_to(self._play_due(now))

    def mark_echoed(self, name: str, now: float) -> None:
        self._pump.mark_echoed(name, now)
        if self._pump.draining:
            self.advance(now)

    def hold(self, held: bool, now: float) -> None:
        self._pump.hold(held, now)
        self.advance(now)

    def time_answer_from(self, at: float | None) -> None:
        """The next utterance answers a turn that ended ``at``, or with None, no turn."""
        self._asked_at = at

    def add_audio(self, item_id: str, audio: bytes, now: float) -> bool:
        """Play more of an item. Returns False, and drops the audio, if there is no room for it."""
        utterance = self._utterance(item_id)
        has_room = self._pump.buffered + utterance.seconds_of(audio) <= self._max_buffered
        if utterance.entry is None and len(self._pump.utterances) >= _MAX_QUEUED:
            has_room = False
        if not (has_room and utterance.open):
            self.drop_audio(item_id, audio)
            return has_room
        utterance.add_audio(audio)
        if utterance.entry is None:
            self._cut_long_filler(now)
            utterance.place(self._history.reserve())
            self._pump.enqueue(utterance)
            self._latest = utterance
        if now >= self.send_at or not self._pump.stocked:
            self.advance(now)
        return True

    def drop_audio(self, item_id: str, audio: bytes) -> None:
        """Account for audio that will not play. If none of its item will, the provider is told so."""
        utterance = self._utterance(item_id)
        seconds = utterance.seconds_of(audio)
        if not utterance.whole:  # audio that follows an item's end is no part of its words
            utterance.add_unplayed(seconds)
        self._count_dropped(seconds)
        if utterance.entry is None and not utterance.over:
            utterance.cut("provider")
            utterance.finish(0.0)
            self._truncate(utterance, "")

    def add_text(self, item_id: str, text: str, ends_at: float | None) -> None:
        utterance = self._utterance(item_id)
        if utterance.over and utterance.interrupted:
            return  # the cut is already on record, with the application and perhaps with a new session
        utterance.add_text(text, ends_at)
        if utterance.over:
            self._record(utterance)
        elif utterance.whole:
            self._announce_text(utterance)

    def add_timing(self, item_id: str, length: int, seconds: float) -> None:
        if (utterance := self._by_item.get(item_id)) is not None:
            utterance.add_timing(length, seconds)

    def next_to_check(self) -> tuple[Utterance, Sentence] | None:
        for utterance in (*self._pump.utterances, *self._by_item.values()) if self.screened else ():
            if (sentence := utterance.next_sentence()) is not None:
                return utterance, sentence
        return None

    def allow(self, utterance: Utterance, end: int, now: float) -> None:
        utterance.allow(end)
        if utterance.whole and not utterance.over:
            self._announce_text(utterance)
        self.advance(now)

    def item_done(self, item_id: str, now: float) -> None:
        if (utterance := self._by_item.get(item_id)) is not None:
            self._complete(utterance)
            self.advance(now)

    def response_done(self, now: float, *, whole: bool) -> None:
        """No more audio is coming. What has arrived plays out."""
        for utterance in self._pump.utterances:
            if whole and utterance.open:
                self._complete(utterance)
            # Services call an item done even when a failure is what ended it, so the latest is not whole either.
            elif not whole and (utterance.open or utterance is self._latest):
                utterance.close(whole=False)
        self._latest = None
        self.advance(now)

    def stopped_at_limit(self) -> None:
        """The model ran out of tokens. An utterance that ends where its words do is whole all the same."""
        for utterance in self._pump.utterances:
            if utterance.open and utterance.has_all_its_audio:
                self._complete(utterance)
                self._latest = None

    def play_sound(self, clip: Clip, now: float) -> None:
        """Play audio that is not an utterance: no event or entry tells of it, and any speech stops it."""
        self._pump.play_sound(clip, now)
        self.advance(now)

    def stop_sound(self) -> None:
        self._pump.stop_sound()

    def take_corrections(self) -> list[str]:
        """Notes for a session that cannot truncate, to say what the caller did not hear. Each is given once."""
        corrections = list(self._corrections)
        self._corrections.clear()
        return corrections

    def play(self, clip: Clip, text: str, now: float, origin: Origin = Origin.CLIP) -> Utterance:
        """Play audio that did not come from the session. ``text`` goes into the history, as far as it is heard."""
        utterance = Utterance(clip.format, None, origin)
        utterance.place(self._history.reserve(unknown_to_session=origin is not Origin.FILLER))
        utterance.add_audio(clip.audio)
        utterance.add_text(text)
        self._pump.enqueue(utterance)
        self._complete(utterance)
        self.advance(now)
        return utterance

    def stop_clip(self, utterance: Utterance, now: float) -> None:
        """Stop only this. An answer that waits behind it then plays."""
        if not utterance.over:
            for progress in self._pump.cut_one(utterance, now):
                utterance.cut("application")
                self._note(progress, now)
            self.advance(now)

    def cut(self, by: CutBy, now: float) -> list[tuple[Clip, str]]:
        """Stop at once, and record what was heard. Returns the audio and the words of what was not."""
        unheard = []
        for progress in self._pump.cut(now):
            utterance, heard = progress
            utterance.cut(by)
            if heard is not None and utterance.origin in (Origin.MODEL, Origin.CLIP) and _missed(utterance, heard):
                unheard.append(utterance.rest(heard))
            self._note(progress, now)
        return unheard

    def session_lost(self, now: float) -> None:
        for utterance in self._pump.utterances:
            utterance.session_lost()
        self._by_item.clear()
        self._corrections.clear()
        self.response_done(now, whole=False)

    def _play_due(self, now: float) -> float:
        for progress in self._pump.advance(now):
            self._note(progress, now)
        self.send_at = self._pump.send_at
        if self._reporter.wants_words and self._pump.playing:
            for utterance in self._pump.utterances:
                if utterance.started_at is not None:
                    self._show_words(utterance, utterance.split_text(self._pump.heard(utterance, now)).heard)
            return min(self._pump.deadline, now + _WORDS_EVERY)
        return self._pump.deadline

    def _show_words(self, utterance: Utterance, heard: str) -> None:
        if utterance.entry is not None and (words := utterance.new_words(heard)):
            self._reporter.emit_words(AgentWords(words, utterance.entry))

    def _cut_long_filler(self, now: float) -> None:
        for utterance in self._pump.utterances:
            if utterance.origin is Origin.FILLER and utterance.unsent > _LONGEST_WAIT_FOR_FILLER:
                self.stop_clip(utterance, now)

    def _note(self, progress: Progress, now: float) -> None:
        utterance, heard = progress
        assert utterance.entry is not None
        if utterance.origin is Origin.KEYS:
            if heard is not None:
                utterance.finish(heard)
                self._history.drop(utterance.entry)
                self._reporter.wake()
        elif heard is None and utterance.origin is Origin.FILLER:
            self._reporter.emit(AgentStarted(utterance.entry, None))
        elif heard is None:
            delay = None if self._asked_at is None else round(max(0.0, now - self._asked_at), 4)
            self._asked_at = None
            self._reporter.emit(AgentStarted(utterance.entry, delay))
        else:
            self._count_dropped(utterance.finish(heard))
            self.model_utterances_heard += bool(utterance.heard) and utterance.origin is Origin.MODEL
            self._record(utterance)

    def _utterance(self, item_id: str) -> Utterance:
        if (utterance := self._by_item.get(item_id)) is None:
            utterance = self._by_item[item_id] = Utterance(self._session.config.output_format, item_id)
            if (guardrail := self._agent.guardrail) is not None:
                utterance.screen(guardrail, text_first=self._session.capabilities.text_first)
                self.screened = True
        return utterance

    def _complete(self, utterance: Utterance) -> None:
        if not (utterance.over or utterance.whole):
            utterance.close(whole=True)
            self._announce_text(utterance)

    def _announce_text(self, utterance: Utterance) -> None:
        if utterance.text and utterance.entry is not None and utterance.allowed == len(utterance.text):
            self._reporter.emit(AgentDrafted(utterance.text.strip(), utterance.entry))

    def _record(self, utterance: Utterance) -> None:
        if utterance.entry is None:
            return
        heard = utterance.heard or 0.0
        text = utterance.text.strip()
        unheard = ""
        if utterance.interrupted:
            text, unheard, _ = utterance.split_text(heard)
            unheard = unheard[: max(0, len(unheard) - len(utterance.text[utterance.allowed :].rstrip()))].rstrip()
            self._truncate(utterance, text)
        if heard and utterance.started_at is not None:
            at = self._reporter.since_start(utterance.started_at)
            turn = AgentTurn(text, at, round(heard, 3), utterance.interrupted)
            self._history.put(utterance.entry, turn, tell_later=utterance.origin in (Origin.ASIDE, Origin.FILLER))
            if self._reporter.wants_words:
                self._show_words(utterance, text)
        else:
            self._history.drop(utterance.entry)
        stopped_by: CutBy = utterance.cut_by or ("guardrail" if utterance.refused else "provider")
        cut_by = stopped_by if utterance.interrupted else None
        if cut_by is not None:
            at = self._reporter.since_start(utterance.started_at or trio.current_time())
            self._reporter.add_cut(Cut(at=at, by=cut_by, unheard=unheard))
        self._reporter.emit(AgentSaid(text, utterance.entry, utterance.interrupted, unheard, cut_by))

    def _truncate(self, utterance: Utterance, text: str) -> None:
        heard = utterance.heard or 0.0
        if utterance.item_id is None:
            return
        can = self._session.capabilities
        if can.truncation:
            self._session.send(Truncate(utterance.item_id, heard, text))
        if (can.may_ignore_truncation or not can.truncation) and heard < utterance.generated - _TOO_SHORT_TO_MISS:
            self._corrections.append(_correction(text, heard))

    def _count_dropped(self, seconds: float) -> None:
        self._reporter.count("agent_audio_dropped_ms", round(seconds * 1000))


def _missed(utterance: Utterance, heard: float) -> bool:
    """The last moment of an utterance is not missed, unless that leaves the caller with no word of it."""
    if heard < utterance.generated - _TOO_SHORT_TO_MISS:
        return True
    return heard < utterance.generated - FRAME and bool(utterance.text) and not utterance.split_text(heard).heard


def _correction(text: str, seconds: float) -> str:
    part = f'only this much: "{text}"' if text else f"only its first {seconds:.1f} seconds" if seconds else "none of it"
    return f"Your last answer was cut off. The caller heard {part}. Do not reply to this note."
