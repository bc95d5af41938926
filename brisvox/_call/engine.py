"""One call: its parts wired together, and its tasks from start to finish."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from math import inf

import trio

from brisvox._alarm import Alarm
from brisvox._call.audio_in.caller_turns import Hearing
from brisvox._call.audio_in.ignored_speech import CHECK_EVERY, Deafness
from brisvox._call.audio_in.uplink import Uplink
from brisvox._call.audio_out.agent_speech import Voice
from brisvox._call.conversation.responses import Responses
from brisvox._call.conversation.steering import MAX_TEXT, Control
from brisvox._call.conversation.tool_bridge import Desk
from brisvox._call.conversation.turn_taking import Turns
from brisvox._call.recording import Recorder
from brisvox._call.session.manager import Link
from brisvox._call.setup import session_config
from brisvox._call.shared.current_session import Serving
from brisvox._call.shared.history import History
from brisvox._call.shared.reporter import Reporter
from brisvox._tasks import open_plain_nursery
from brisvox._types.agent import Agent
from brisvox._types.entries import Entry
from brisvox._types.events import CallEnded
from brisvox._types.listening import ListeningSetup
from brisvox._types.options import CallOptions
from brisvox._types.provider import Provider, SessionConfig
from brisvox._types.report import CallReport, EndReason
from brisvox._types.signals import Signal, TurnCommitted
from brisvox._types.transport import Transport
from brisvox.audio import Converter
from brisvox.errors import TransportError
from brisvox.tools._runner import ToolRunner

_QUIET_LINE, _QUIET_FLOOR = 0.7, 0.3  # how long each must have been so before a session is rotated


class Engine:
    """Listens to the transport, the link and the turn detector, and passes on what each says."""

    def __init__(
        self,
        transport: Transport,
        agent: Agent,
        providers: Sequence[Provider],
        listening: ListeningSetup | None,
        options: CallOptions,
        history: Iterable[Entry],
        state: object,
        recorder: Recorder | None,
    ) -> None:
        line = transport.capabilities
        self._transport, self._recorder = transport, recorder
        self._watchdog, self._live = Alarm(), trio.CancelScope()
        wake = self._watchdog.ring
        self.reporter = reporter = Reporter(transport, options)
        self._serving = serving = Serving(providers[0].capabilities, session_config(agent, providers[0], line))
        self._history = History(history, serving, reporter)
        self._whole_samples = Converter(line.input_format, line.input_format) if line.input_format.width > 1 else None
        echo = None if listening is None else listening.echo_filter(line.input_format, line.output_format)
        listens = listening is not None and not all(provider.capabilities.server_vad for provider in providers)
        self._detector = listening.detector(line.input_format, self) if listening and listens else None
        self._uplink = Uplink(line.input_format, serving, reporter, options, echo, self._watchdog.ring_by)
        self._link = link = Link(providers, serving, self._history, reporter, options, self, wake)
        self._deafness = Deafness(self._uplink.line)
        taps = [tap for tap in (echo, recorder) if tap is not None]
        responses = Responses()
        self._turns = Turns(
            serving,
            responses,
            Voice(transport, serving, self._history, reporter, taps, options.max_buffered_audio, wake),
            Hearing(self._uplink, self._history, reporter),
            self._uplink,
            desk := Desk(serving, self._history, responses, reporter, wake),
            reporter,
            options,
            wake,
            link.session_works,
            link.give_up_session,
        )
        self._pump = self._turns.voice.pump
        self.control = Control(agent, transport, self._turns, link, self.end)
        desk.runner = ToolRunner(
            desk,
            limits=options.tools,
            controls=self.control,
            call_id=transport.call_id,
            caller=transport.caller,
            state=state,
        )
        if recorder is not None:
            recorder.line_delay = lambda: self._pump.line_delay
        self._choose_vad()
        self._ended: tuple[float, EndReason, str | None] | None = None
        self.cause: BaseException | None = None
        self.finished = trio.Event()
        self.settled = trio.lowlevel.ParkingLot()
        """Its tasks are woken whenever the call is found idle, and at its end."""

    @property
    def report(self) -> CallReport:
        return self.reporter.report(self._history.entries, *(self._ended or (trio.current_time(), None, None)))

    def end(self, reason: EndReason, error: str | None = None) -> None:
        if self._ended is None or (reason == "transferred" and self._ended[1] in ("caller_left", "transport_failed")):
            self._ended = trio.current_time(), reason, error
        self._link.close()
        self._live.cancel()

    def wake(self) -> None:
        self._watchdog.ring()

    async def run(self) -> None:
        """Runs until ``end``, whatever is cancelled around it. Every step after that has its own deadline."""
        try:
            with trio.CancelScope(shield=True):
                async with open_plain_nursery() as nursery:
                    nursery.start_soon(self._turns.desk.runner.run)
                    if self._recorder is not None:
                        nursery.start_soon(self._recorder.run, self.reporter)
                    await self._converse()
        except Exception as error:  # noqa: BLE001
            self._crashed(error)
        finally:
            self.end("closed")
            self._turns.desk.deliver(trio.current_time())
            self.reporter.emit(CallEnded((report := self.report).end_reason or "closed", report))
            self.finished.set()
            self.settled.unpark_all()

    async def _converse(self) -> None:
        try:
            with self._live:
                async with open_plain_nursery() as nursery:
                    nursery.start_soon(self._hold_line)
                    nursery.start_soon(self._pump.run)
                    if self._detector is not None:
                        nursery.start_soon(self._detector.run)
                    try:
                        await self._watchdog.run(partial(self._advance, nursery))
                    finally:
                        self._stop_conversation()
        except Exception as error:  # noqa: BLE001  # contained here, so that running side effects still get their grace
            self._crashed(error)

    def _crashed(self, error: Exception) -> None:
        self.cause = error
        self.reporter.log.error("the call failed unexpectedly", exc_info=error)
        self.end("internal_error", f"unexpected {type(error).__name__}")

    async def _hold_line(self) -> None:
        try:
            await self._transport.run(self)
            self.end("caller_left")
        except TransportError as error:
            self.end("transport_failed", str(error))
        finally:
            with trio.CancelScope(shield=True):
                await self._transport.aclose()

    def _stop_conversation(self) -> None:
        now, turns = trio.current_time(), self._turns
        try:
            self._link.close()
            self._pump.cut(now)
            self.control.close()
            turns.session_lost(now)
            turns.hearing.answered()
            self._uplink.tape.forget(self._uplink.tape.end)
        finally:
            turns.desk.runner.close()
            if self._recorder is not None:
                self._recorder.stop()

    def _advance(self, nursery: trio.Nursery, now: float) -> float:
        due = min(
            self._uplink.advance(now),
            self._turns.advance(now),
            self.control.advance(nursery, now),
            self._watch_hearing(now),
            self._link.advance(nursery, now),
        )
        if self.control.idle_since <= now:
            self.settled.unpark_all()
        return due

    def _watch_hearing(self, now: float) -> float:
        if not (self._turns.idle and self._serving.session and self._serving.capabilities.server_vad):
            self._deafness.excuse()
            return inf
        if self._deafness.suspected(now, self._turns.response_timeout):
            self.reporter.count("sounds_ignored")
            self._link.rotate_soon(now)
        return now + CHECK_EVERY

    def _choose_vad(self) -> None:
        self._uplink.use(None if self._serving.capabilities.server_vad else self._detector)

    # TransportListener

    def audio(self, audio: bytes) -> None:
        if self._whole_samples is not None:
            audio = self._whole_samples.convert(audio)
        if audio:
            now = trio.current_time()
            if self._recorder is not None:
                self._recorder.caller(audio, now)
            self._uplink.audio(audio, now)
            if now >= self._pump.due:
                self._pump.nudge(now)

    def mark(self, name: str) -> None:
        self._pump.echoed(name, trio.current_time())

    def digit(self, digit: str) -> None:
        self.control.keys.press(digit, trio.current_time())

    def text(self, text: str) -> None:
        if text.strip():
            self.control.typed(text[:MAX_TEXT])

    # TurnListener

    @property
    def agent_busy(self) -> bool:
        return self._turns.agent_busy

    def speech_started(self, ago: float) -> None:
        if not self._serving.capabilities.server_vad and self._ended is None:
            now = trio.current_time()
            self._turns.caller_started(now - ago, now)
            self._uplink.start_turn(ago)

    def speech_stopped(self, ago: float) -> None:
        if not self._serving.capabilities.server_vad and self._turns.speaking_since is not None:
            now = trio.current_time()
            self._uplink.commit_turn()
            self._turns.caller_stopped(now - ago, now)

    def count(self, counter: str, amount: int = 1) -> None:
        self.reporter.count(counter, amount)

    # LinkListener

    def config_for(self, provider: Provider) -> SessionConfig:
        return session_config(self.control.agent, provider, self._transport.capabilities)

    def signal(self, signal: Signal, now: float) -> None:
        if isinstance(signal, TurnCommitted):
            self._deafness.speech_reported()
        self._turns.signal(signal, now)

    def session_lost(self, now: float) -> None:
        self._turns.session_lost(now)

    def session_changed(self, attach: Callable[[], None], now: float) -> None:
        self._choose_vad()
        attach()
        self._turns.session_changed(now)
        self.wake()

    def can_switch(self, now: float, *, pressed: bool) -> bool:
        if self._turns.generating:
            return False
        # A provider may not report speech, so the line's own level counts too.
        silent = now - self._uplink.line.loud_at >= _QUIET_LINE
        return pressed or (silent and now - self.control.idle_since >= _QUIET_FLOOR)

    def providers_spent(self, cause: str) -> None:
        self.end("provider_failed", cause)
