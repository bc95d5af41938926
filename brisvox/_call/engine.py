"""One call's tasks, from start to finish. They turn I/O into inputs for the conversation, and decide nothing."""

from collections.abc import Awaitable, Callable
from functools import partial
from math import inf

import attrs
import trio

from brisvox._call import inputs
from brisvox._call.audio_in.key_tones import KeyToneFilter
from brisvox._call.conversation.responder import AgentOutput
from brisvox._call.conversation.state import Callee
from brisvox._call.jobs import check_sentence, voice_prompt
from brisvox._call.parts import Parts
from brisvox._call.session.attempt import Attempt
from brisvox._tasks import first_in, open_plain_nursery
from brisvox._types.controls import CallControls
from brisvox._types.events import CallEnded
from brisvox._types.provider import Session
from brisvox._types.report import CallReport, EndReason
from brisvox._types.signals import Signal
from brisvox._types.speech import IN_ITS_LANGUAGE, MAX_TEXT
from brisvox._types.transfer import Transfer
from brisvox._types.transport import Transport, Verdict
from brisvox.audio import Converter
from brisvox.errors import ProviderError, TransportError

_MUST_GO = (
    "The call has to end now, for technical reasons. In one sentence, apologise and ask the caller to call again."
) + IN_ITS_LANGUAGE


class Engine:
    """The outer nursery holds the watchdog, the tools, the recorder and a transfer. The inner one holds what needs the
    caller or a provider, and is cancelled when the call ends, so that sockets can close while a side effect finishes.
    """

    __slots__ = (
        "_activity", "_clock", "_closes_transport", "_conversation", "_downlink", "_finished", "_gaps", "_history",
        "_keys", "_live", "_live_tasks", "_outer_tasks", "_parts", "_queue", "_recorder", "_report_file", "_reporter",
        "_runner", "_speech", "_state", "_tones", "_transfer", "_transport", "_uplink", "_waiters", "_waiters_released",
        "_watchdog", "_whole_samples", "cause", "released", "stopped",
    )  # fmt: skip

    def __init__(self, transport: Transport, parts: Parts) -> None:
        self.cause: BaseException | None = None
        """The unexpected exception that ended the call, if one did."""
        self.released = trio.Event()
        """Set when the engine has stopped reading the transport."""
        self.stopped = trio.Event()
        """Set when the application wants everything to end now."""
        self._transport = transport
        self._closes_transport = True
        self._transfer: Callable[[Transfer], Awaitable[None]] | None = None
        self._outer_tasks: trio.Nursery | None = None
        self._parts = parts
        self._conversation = parts.conversation
        self._state = parts.state
        self._queue = parts.queue
        self._watchdog = parts.watchdog
        self._activity = parts.activity
        self._uplink = parts.uplink
        self._downlink = parts.downlink
        self._gaps = parts.gaps
        self._keys = parts.keys
        self._speech = parts.speech
        self._runner = parts.runner
        self._recorder = parts.recorder
        self._report_file = parts.report_file
        self._history = parts.history
        self._reporter = parts.reporter
        format = transport.capabilities.input_format
        self._whole_samples = Converter(format, format) if format.width > 1 else None
        self._tones = KeyToneFilter(format)
        self._clock = trio.lowlevel.current_clock()  # asked directly, for each frame
        self._live = trio.CancelScope()
        self._live_tasks: trio.Nursery | None = None
        self._finished = trio.Event()
        self._waiters: dict[trio.Event, Callable[[], bool]] = {}
        self._waiters_released = False

    @property
    def report(self) -> CallReport:
        transcript = self._history.entries, self._history.earlier
        if (ending := self._state.ending) is None:
            return self._reporter.report(*transcript, trio.current_time(), None, None)
        return self._reporter.report(*transcript, ending.at, ending.reason, ending.error)

    def dispatch(self, input: inputs.Input) -> None:
        """Run an input to completion. This never raises, and does nothing once the call is over."""
        if not self._finished.is_set():
            self._step(partial(self._conversation.handle, input))

    def end(self, reason: EndReason, error: str | None = None) -> None:
        self.dispatch(inputs.End(reason, error))

    def stop(self) -> None:
        self.end("closed")
        self.stopped.set()

    def leave_transport_open(self) -> None:
        """Whoever calls this closes the transport, once it is ``released``."""
        self._closes_transport = False

    def release_waiters(self) -> None:
        """Nothing more will happen in the conversation, so ``wait_until`` returns from now on."""
        self._waiters_released = True
        for met in self._waiters:
            met.set()

    async def wait(self) -> None:
        await self._finished.wait()

    async def wait_until(self, condition: Callable[[], bool]) -> None:
        """Return when ``condition`` holds with no rule left to apply, or when the call is over."""
        if self._waiters_released:
            return await trio.lowlevel.checkpoint()
        met = trio.Event()
        self._waiters[met] = condition
        self._watchdog.ring()
        try:
            await met.wait()
        finally:
            del self._waiters[met]

    async def run(self, controls: CallControls, transfer: Callable[[Transfer], Awaitable[None]]) -> None:
        """Runs until the call ends, whatever is cancelled around it. Every step after that has its own deadline."""
        self._transfer = transfer
        try:
            with trio.CancelScope(shield=True):
                async with open_plain_nursery() as nursery:
                    nursery.start_soon(self._watchdog.run, self._advance)
                    if self._report_file is not None:
                        nursery.start_soon(self._report_file.run, lambda: self.report)
                    await self._run_to_the_end(controls)
                    nursery.cancel_scope.cancel()
        except Exception as error:  # noqa: BLE001
            self._crashed(error)
        finally:
            await self._finish()

    async def _run_to_the_end(self, controls: CallControls) -> None:
        async with open_plain_nursery() as nursery:
            self._outer_tasks = nursery
            nursery.start_soon(self._runner.run, controls)
            if self._recorder is not None:
                nursery.start_soon(self._recorder.run, self._reporter)
            try:
                await self._run_live()
            except Exception as error:  # noqa: BLE001  # contained here, so that running side effects get their grace
                self._crashed(error)
            finally:
                self.end("closed")
                if self._recorder is not None:
                    self._recorder.stop()

    async def _run_live(self) -> None:
        with self._live:
            async with open_plain_nursery() as self._live_tasks:
                self._live_tasks.start_soon(self._run_transport)
                self._live_tasks.start_soon(self._gaps.run)
                if (detector := self._parts.detector) is not None:
                    self._live_tasks.start_soon(detector.run)
                self._transport.on_goodbye_request(partial(self.dispatch, inputs.HangUp("closed", _MUST_GO)))
                await self._speech.run()

    async def _finish(self) -> None:
        self._transport.on_goodbye_request(None)
        self._transfer = self._outer_tasks = None
        self.end("closed")
        self._step(self._conversation.advance)
        if self._report_file is not None:
            await self._report_file.finish(self.report)  # before CallEnded, whose report counts a failure to write
        report = self.report
        self._reporter.emit(CallEnded(report.end_reason or "closed", report))
        self._finished.set()
        self._reporter.publish()
        self.release_waiters()

    def _step(self, work: Callable[[float], object]) -> None:
        try:
            work(trio.current_time())
        except Exception as error:  # noqa: BLE001  # a fault of ours ends this call, and reaches no other code
            self._crashed(error)
        if self._state.ended:
            self._live.cancel()
        self._watchdog.ring()
        self._reporter.publish()

    def _crashed(self, error: Exception, how: type[inputs.End | inputs.Failed] = inputs.End) -> None:
        if self.cause is None:
            self.cause = error
            self._reporter.crashed(error)
        if not self._state.ended:
            self.dispatch(how("internal_error", f"unexpected {type(error).__name__}"))

    def _advance(self, now: float) -> float:
        """The watchdog's function."""
        try:
            deadline = self._conversation.advance(now)
        except Exception as error:  # noqa: BLE001
            self._crashed(error)
            return inf
        self._watchdog.move_to(inf)  # the rules have already seen whatever rang it while they ran
        if self._state.ended:
            self._live.cancel()
        else:
            self._start_tasks()
            for met, condition in self._waiters.items():
                if condition():
                    met.set()
        self._reporter.publish()
        return deadline

    def _start_tasks(self) -> None:
        assert self._live_tasks is not None
        to_connect = self._parts.to_connect
        while to_connect:
            self._live_tasks.start_soon(self._run_session, to_connect.pop(0))
        to_dial = self._parts.to_dial
        while to_dial:
            assert self._outer_tasks is not None
            self._outer_tasks.start_soon(self._run_transfer, to_dial.pop(0))
        to_voice = self._parts.to_voice
        while to_voice:
            stage = self._parts.agent.voice_stage
            format = self._transport.capabilities.output_format
            job = partial(voice_prompt, to_voice.pop(0), stage, format, self._reporter)
            self._live_tasks.start_soon(self._run_job, job)
        to_check = self._parts.to_check
        while to_check:
            self._live_tasks.start_soon(self._run_job, partial(check_sentence, to_check.pop(0)))

    async def _run_job(self, job: Callable[[], Awaitable[inputs.Input]]) -> None:
        self.dispatch(await job())

    async def _run_transport(self) -> None:
        try:
            await self._transport.run(self)
            self.end("unanswered" if self._state.callee is Callee.RINGING else "caller_left")
        except TransportError as error:
            self.end("transport_failed", str(error))
        finally:
            self.released.set()
            if self._closes_transport:
                with trio.CancelScope(shield=True):
                    await self._transport.aclose()

    async def _run_session(self, attempt: Attempt) -> None:
        try:
            await self._hold_session(attempt)
        except Exception as error:  # noqa: BLE001  # a provider's bug; the engine can still tell the caller
            self._crashed(error, inputs.Failed)
        finally:
            attempt.ended()

    async def _hold_session(self, attempt: Attempt) -> None:
        with attempt.scope:
            try:
                await attempt.provider.run(attempt.config, _SessionListener(self, attempt))
            except* ProviderError as group:  # one that fails just as it is dropped also raises the cancellation
                self.dispatch(inputs.SessionFailed(attempt, first_in(group)))

    async def _run_transfer(self, request: Transfer) -> None:
        assert self._transfer is not None
        try:
            await self._transfer(request)
        except Exception as error:  # noqa: BLE001  # contained here, so that running side effects get their grace
            self._crashed(error)

    def signal(self, attempt: Attempt, signal: Signal) -> None:
        if not isinstance(signal, AgentOutput):
            self.dispatch(inputs.SignalReceived(attempt, signal))
            return
        now = self._clock.current_time()
        if self._conversation.agent_output(attempt, signal, now):
            self._watchdog.ring()
        if self._downlink is not None:
            self._downlink.output_arrived(now)

    # TransportListener

    def audio(self, audio: bytes) -> None:
        if self._whole_samples is not None:
            audio = self._whole_samples.convert(audio)
        if not audio:
            return
        now = self._clock.current_time()
        self._gaps.arrived(len(audio), now)
        if now < self._keys.hide_tones_until:
            audio = self._tones.filter(audio)
            if not audio:
                return
        elif self._tones.holding:
            audio = self._tones.flush() + audio
        if self._queue:  # a detector's "seconds ago" counts from the audio that it has had
            self._step(self._conversation.handle_queued)
        if self._recorder is not None:
            self._recorder.caller(audio, now)
        self._uplink.audio(audio, now, self._activity.muted)
        if self._queue:  # the detector found speech in this frame
            self._step(self._conversation.handle_queued)
        if now >= self._speech.send_at:
            self._speech.advance(now)

    def mark(self, name: str) -> None:
        self._speech.mark_echoed(name, self._clock.current_time())

    def digit(self, digit: str) -> None:
        self.dispatch(inputs.KeyPressed(digit))

    def text(self, text: str) -> None:
        if text.strip():
            self.dispatch(inputs.TextTyped(text[:MAX_TEXT]))

    def typing(self) -> None:
        self.dispatch(inputs.Typing())

    def answered(self) -> None:
        self.dispatch(inputs.PickedUp())

    def answered_by(self, verdict: Verdict) -> None:
        self.dispatch(inputs.CarrierJudged(verdict))

    def held(self, held: bool) -> None:
        self.dispatch(inputs.Held(held))


class OutboundEngine(Engine):
    """Also listens for who has picked up, which an inbound call's frames must not pay for."""

    def audio(self, audio: bytes) -> None:
        super().audio(audio)
        pickup = self._parts.pickup
        if pickup.listening and pickup.hear(audio, self._clock.current_time()):
            self._watchdog.ring()


@attrs.frozen
class _SessionListener:
    _engine: Engine
    _attempt: Attempt

    def ready(self, session: Session) -> None:
        self._engine.dispatch(inputs.SessionReady(self._attempt, session))

    def signal(self, signal: Signal) -> None:
        self._engine.signal(self._attempt, signal)
