"""``open_call`` and the ``Call`` that it gives to the application."""

from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from os import PathLike

import attrs
import trio

from brisvox._call.conversation.prompts import Heard, Speech
from brisvox._call.conversation.steering import checked_text
from brisvox._call.engine import Engine
from brisvox._call.recording import Recorder
from brisvox._call.setup import as_list, check_call
from brisvox._tasks import open_plain_nursery
from brisvox._types.agent import Agent
from brisvox._types.caller import CallerInfo
from brisvox._types.entries import Entry
from brisvox._types.events import CallEvent
from brisvox._types.options import CallOptions
from brisvox._types.provider import Provider
from brisvox._types.report import CallFailed, CallReport
from brisvox._types.tools import Tool
from brisvox._types.transport import Transport
from brisvox.audio import Clip
from brisvox.errors import ConfigError

_DEFAULTS = CallOptions()


class Call:
    """A running call. Once it has ended, requests do nothing and waits return at once."""

    def __init__(self, engine: Engine, transport: Transport) -> None:
        self._engine, self._control = engine, engine.control
        self.id: str = transport.call_id
        self.caller: CallerInfo = transport.caller

    @property
    def report(self) -> CallReport:
        """The call so far. It is complete after the ``async with`` block, however that was left."""
        return self._engine.report

    @property
    def agent(self) -> Agent:
        return self._control.agent

    def events(self) -> AsyncIterator[CallEvent]:
        """The events since the start of the call, ending with ``CallEnded``. Each goes to one reader, once."""
        return self._engine.reporter.events

    async def wait(self) -> None:
        """Return when the call has ended."""
        await self._engine.finished.wait()

    async def wait_idle(self) -> None:
        """Return when nobody is speaking and the agent has nothing more to say or do, or when the call has ended."""
        if self._engine.finished.is_set():
            await trio.lowlevel.checkpoint()
        else:
            self._engine.wake()
            await self._engine.settled.park()

    async def reply(self, instructions: str, *, protect: bool = False) -> Heard:
        """Have the agent speak once the floor is free. Returns "heard", "cut", or "unspoken" if nothing played.

        With ``protect``, the caller is not heard meanwhile. Cancelling withdraws a reply that has not begun.
        """
        return await self._say(Speech(checked_text(instructions), protected=protect))

    async def play(self, audio: Clip, *, text: str = "", protect: bool = False) -> Heard:
        """Like ``reply``, for exact audio. Its ``text`` goes into the history, as far as it was heard."""
        if not isinstance(audio, Clip) or not audio.audio:
            raise ConfigError("play needs a Clip with audio in it, such as read_clip('notice.wav')")
        return await self._say(Speech(text, audio, protected=protect))

    def note(self, text: str) -> None:
        """Tell the model something, without making it speak."""
        self._control.note(text)

    def send_text(self, text: str) -> None:
        """Add a typed turn of the caller's. It interrupts the agent and gets an answer."""
        self._control.typed(checked_text(text))

    def update(self, *, instructions: str | None = None, tools: Iterable[Tool] | None = None) -> None:
        """Change the agent from its next response on."""
        agent = self._control.latest_agent
        instructions = agent.instructions if instructions is None else instructions
        changed = attrs.evolve(agent, instructions=instructions, tools=agent.tools if tools is None else tools)
        self._control.hand_off(changed, announce=False)

    def hand_off(self, agent: Agent) -> None:
        """Let another agent take over, with the history, once no response is under way. It gives its greeting."""
        self._control.hand_off(agent)

    async def collect_digits(self, length: int | None = None, *, wait: float = 20.0) -> str:
        """The next group of keypad digits, kept from the model and the report. Empty if no key comes in ``wait``."""
        return await self._control.collect_digits(length, wait=wait)

    async def hang_up(self, goodbye: str | None = None) -> None:
        """End the call after what the agent is saying and, if there are instructions for one, a ``goodbye``."""
        self._control.hang_up(goodbye=goodbye and checked_text(goodbye))
        await self.wait()

    async def transfer(self, number: str, announcement: str | None = None) -> bool:
        """Send the caller to ``number`` after the agent has spoken. On False the call goes on, unless it had ended."""
        self._control.transfer(number, announcement and checked_text(announcement))
        while not self._engine.finished.is_set() and self._control.winding_down:
            await self._engine.settled.park()
        return self.report.end_reason == "transferred"

    def stop(self) -> None:
        """End the call now, even during a goodbye."""
        self._engine.end("closed")

    async def _say(self, speech: Speech) -> Heard:
        self._control.speeches.check_room()
        self._control.say(speech)
        try:
            await speech.done.wait()
        finally:
            self._control.speeches.withdraw(speech)
        return speech.outcome


@asynccontextmanager
async def open_call(
    transport: Transport,
    agent: Agent,
    provider: Provider | Sequence[Provider],
    *,
    options: CallOptions = _DEFAULTS,
    history: Iterable[Entry] = (),
    state: object = None,
    record: str | PathLike[str] | None = None,
) -> AsyncIterator[Call]:
    """Run a call on ``transport``, which it closes. Several providers are a fail-over order.

    Leaving the block by any route ends the call, gives running side effects their grace, and completes the report.
    The block's own exception comes out unchanged. Otherwise a call that failed raises ``CallFailed``, and one that
    could not start raises ``ConfigError``.
    """
    try:
        providers, history = as_list(provider), tuple(history)
        if not all(isinstance(entry, Entry) for entry in history):
            raise ConfigError("history must be entries: an earlier report's transcript, or what load_history returns")
        listening = await check_call(agent, providers, transport.capabilities)
        if state is None and agent.state is not None:
            state = agent.state()
        recorder = None if record is None else Recorder(record, transport.capabilities)
        engine = Engine(transport, agent, providers, listening, options, history, state, recorder)
        if recorder is not None:
            await recorder.open()
    except BaseException:
        with trio.CancelScope(shield=True):
            await transport.aclose()
        raise
    own_error = None
    async with open_plain_nursery() as nursery:
        nursery.start_soon(engine.run)
        try:
            yield Call(engine, transport)
        except BaseException as error:  # noqa: BLE001  # raised below; a nursery would wrap or copy it
            own_error = error
        engine.end("closed")
    if own_error is not None:
        raise own_error
    if (report := engine.report).error is not None:
        raise CallFailed(report) from engine.cause
