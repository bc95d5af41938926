"""The agent's side of the conversation: a provider's items become utterances, and what was heard becomes history."""

from collections.abc import Callable, Sequence

from brisvox._call.audio_out.pump import Pump, Tap
from brisvox._call.audio_out.utterance import Utterance
from brisvox._call.audio_out.words import split_heard
from brisvox._call.shared.current_session import Serving
from brisvox._call.shared.history import History
from brisvox._call.shared.reporter import Reporter
from brisvox._types.commands import Truncate
from brisvox._types.entries import AgentTurn
from brisvox._types.events import AgentDrafted, AgentSaid, AgentStarted
from brisvox._types.transport import Transport
from brisvox.audio import Clip

_MAX_ITEMS = 64
_MAX_TEXT = 32_000


class Voice:
    def __init__(
        self,
        transport: Transport,
        serving: Serving,
        history: History,
        reporter: Reporter,
        taps: Sequence[Tap],
        max_buffered: float,
        wake: Callable[[], None],
    ) -> None:
        self.pump = Pump(transport, self, taps)
        self.answering_since: float | None = None
        """When the caller finished the turn that has not been answered yet."""
        self.utterances_heard = 0
        self._serving, self._history, self._reporter = serving, history, reporter
        self._max_buffered, self._wake = max_buffered, wake
        self._items: dict[str, Utterance] = {}  # the serving session's latest, kept for their late audio and text
        self._latest: Utterance | None = None  # the active response's

    @property
    def ahead_of_session(self) -> bool:
        """Something is playing that the serving session will learn of only once it has been heard."""
        return any(utterance.item_id is None for utterance in self.pump.utterances)

    def audio(self, item_id: str, audio: bytes, now: float, *, wanted: bool) -> bool:
        """Play more of an item if it is ``wanted``. Returns False if there is no room for it."""
        utterance = self._item(item_id)
        seconds, is_new = utterance.format.seconds(len(audio)), not utterance.generated
        if utterance.heard is None:
            utterance.generated += seconds
        room = self.pump.buffered + seconds <= self._max_buffered
        room = room and not (is_new and len(self.pump.utterances) >= _MAX_ITEMS)
        if wanted and room and utterance.open:
            utterance.unsent += audio
            if is_new:
                utterance.entry = self._history.reserve()
                self.pump.enqueue(utterance)
                self._latest = utterance
            self.pump.nudge(now)
            return True
        self._reporter.count("agent_audio_dropped_ms", round(seconds * 1000))
        if is_new and utterance.heard is None:
            utterance.heard, utterance.open = 0.0, False
            self._truncate(utterance, "")
        return room or not wanted

    def text(self, item_id: str, text: str) -> None:
        utterance = self._item(item_id)
        if utterance.heard is not None and utterance.interrupted:
            return  # the cut is already on record, with the application and perhaps with a new session
        utterance.text = (utterance.text + text)[:_MAX_TEXT]
        if utterance.heard is not None:
            self._record(utterance)
        elif utterance.whole:
            self._draft(utterance)

    def item_done(self, item_id: str, now: float) -> None:
        if (utterance := self._items.get(item_id)) is not None:
            self._close(utterance, whole=True)
            self.pump.nudge(now)

    def response_done(self, now: float, *, whole: bool) -> None:
        """No more audio is coming. What has arrived plays out."""
        for utterance in self.pump.utterances:
            if utterance.open:
                self._close(utterance, whole=whole)
            elif utterance is self._latest and not whole:
                utterance.whole = False  # services call an item done even when a failure is what ended it
        self._latest = None
        self.pump.nudge(now)

    def play(self, clip: Clip, text: str, now: float) -> None:
        utterance = Utterance(clip.format, None, self._history.reserve(unknown=True), text, bytearray(clip.audio))
        utterance.generated = clip.seconds
        self.pump.enqueue(utterance)
        self._close(utterance, whole=True)
        self.pump.nudge(now)

    def session_lost(self, now: float) -> None:
        for utterance in self.pump.utterances:
            utterance.item_id = None
        self._items.clear()
        self.response_done(now, whole=False)

    def started(self, utterance: Utterance, now: float) -> None:
        delay = None if self.answering_since is None else round(max(0.0, now - self.answering_since), 4)
        self.answering_since = None
        self._reporter.emit(AgentStarted(utterance.entry, delay))
        self._wake()

    def finished(self, utterance: Utterance) -> None:
        if unplayed := utterance.format.seconds(len(utterance.unsent)) + utterance.sent - (utterance.heard or 0.0):
            self._reporter.count("agent_audio_dropped_ms", max(0, round(unplayed * 1000)))
        self.utterances_heard += bool(utterance.heard)
        self._record(utterance)
        self._wake()

    def _item(self, item_id: str) -> Utterance:
        if (utterance := self._items.get(item_id)) is None:
            utterance = self._items[item_id] = Utterance(self._serving.config.output_format, item_id)
            if len(self._items) > 2 * _MAX_ITEMS:
                del self._items[next(iter(self._items))]
        return utterance

    def _close(self, utterance: Utterance, *, whole: bool) -> None:
        if utterance.heard is None and not utterance.whole:
            utterance.open, utterance.whole = False, whole
            if whole:
                self._draft(utterance)

    def _draft(self, utterance: Utterance) -> None:
        if utterance.text and utterance.entry >= 0:
            self._reporter.emit(AgentDrafted(utterance.text.strip(), utterance.entry))

    def _record(self, utterance: Utterance) -> None:
        heard, text, unheard = utterance.heard or 0.0, utterance.text.strip(), ""
        if utterance.interrupted:
            text, unheard = split_heard(text, heard, utterance.generated, whole=utterance.whole)
            self._truncate(utterance, text)
        if heard and utterance.started_at is not None:
            at = self._reporter.since_start(utterance.started_at)
            self._history.put(utterance.entry, AgentTurn(text, at, round(heard, 3), utterance.interrupted))
        else:
            self._history.drop(utterance.entry)
        self._reporter.emit(AgentSaid(text, utterance.entry, utterance.interrupted, unheard))

    def _truncate(self, utterance: Utterance, text: str) -> None:
        if utterance.item_id is not None and self._serving.capabilities.truncation:
            self._serving.send(Truncate(utterance.item_id, utterance.heard or 0.0, text))
