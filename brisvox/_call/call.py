"""The application's handle on a call. It checks each request, and hands it to the engine as an input."""

from collections.abc import AsyncIterator, Iterable

import attrs
import trio

from brisvox._call import inputs
from brisvox._call.engine import MAX_TEXT, Engine
from brisvox._call.parts import Parts
from brisvox._call.requests import Collection, Heard, Prompt
from brisvox._call.setup import check_agent
from brisvox._call.shared.current_agent import AgentChange
from brisvox._types.agent import Agent
from brisvox._types.caller import CallerInfo, checked_number
from brisvox._types.events import CallEvent
from brisvox._types.report import CallReport
from brisvox._types.tools import Tool
from brisvox._types.transport import Transport
from brisvox.audio import Clip
from brisvox.errors import BrisvoxError, ConfigError

_MAX_PROMPTS = 32
_MAX_DIGITS = 256


class Controls:
    """The requests that a tool can make too. Implements ``CallControls``."""

    def __init__(self, engine: Engine, parts: Parts, transport: Transport) -> None:
        self._engine = engine
        self._state = parts.state
        self._agent = parts.agent
        self._sessions = parts.sessions
        self._capabilities = transport.capabilities

    def hang_up(self, goodbye: str | None = None) -> None:
        self._engine.dispatch(inputs.HangUp("hung_up", goodbye and _checked_text(goodbye)))

    def transfer(self, number: str, announcement: str | None = None) -> None:
        request = inputs.Transfer(checked_number(number), announcement and _checked_text(announcement))
        if self._state.over:
            return
        if not self._capabilities.transfer:
            raise ConfigError("this transport cannot transfer calls: use a carrier's, with its account")
        if self._state.transfer_tried:
            raise ConfigError("a call can be transferred only once, because a failed attempt may still take effect")
        self._engine.dispatch(request)

    def hand_off(self, agent: Agent, *, announce: bool = True) -> None:
        if not self._state.over:
            check_agent(agent, self._sessions.providers, self._capabilities)
            self._engine.dispatch(AgentChange(agent, self._agent.state_for(agent), announce))

    def note(self, text: str) -> None:
        self._engine.dispatch(inputs.AddNote(_checked_text(text)))

    async def collect_digits(self, length: int | None = None, *, wait: float = 20.0, by_tool: bool = True) -> str:
        if length is not None and length not in range(1, _MAX_DIGITS + 1):
            raise ConfigError(f"collect from 1 to {_MAX_DIGITS} digits")
        if self._state.over:
            await trio.lowlevel.checkpoint()
            return ""
        if not self._capabilities.keypad:
            raise ConfigError("this transport has no keypad")
        collection = Collection(length and int(length), trio.current_time() + wait, by_tool)
        self._engine.dispatch(inputs.StartCollecting(collection))
        try:
            await collection.done.wait()
        finally:
            self._engine.dispatch(inputs.StopCollecting(collection))
        return collection.digits


class Call:
    """A running call, as given by ``open_call``.

    The synchronous methods record a request and return. Once the call has ended, every request does nothing and every
    wait returns at once. A text for the model must have 1 to 4,000 characters, or ``ConfigError`` is raised. A tool
    uses its ``ToolContext`` instead, because the agent says nothing new while it waits for a tool.
    """

    id: str
    """Unique to this call. It is also in log records, and in each tool's idempotency key."""
    caller: CallerInfo

    def __init__(self, engine: Engine, controls: Controls, parts: Parts, transport: Transport) -> None:
        self.id = transport.call_id
        self.caller = transport.caller
        self._engine = engine
        self._controls = controls
        self._state = parts.state
        self._activity = parts.activity
        self._agent = parts.agent
        self._prompts = parts.prompts
        self._events = parts.events

    @property
    def report(self) -> CallReport:
        """The call so far. It is complete after the ``async with`` block, however that was left."""
        return self._engine.report

    @property
    def agent(self) -> Agent:
        """The agent that serves the call now. A hand-off or an update shows here once it has taken effect."""
        return self._agent.agent

    def events(self) -> AsyncIterator[CallEvent]:
        """The call's events from its start, ending with ``CallEnded``.

        Every reader gets every event, and a task's second loop carries on where its first stopped. The latest 256
        are kept: a reader that falls further behind gets ``EventsLost``, and never holds up the call.
        """
        return self._events.reader()

    async def wait(self) -> None:
        """Return when the call has ended, its side effects have finished, and its report is complete."""
        await self._engine.wait()

    async def wait_idle(self) -> None:
        """Return when nobody is speaking and the agent has nothing more to say or do, or when the call has ended."""
        await self._engine.wait_until(lambda: self._activity.idle)

    async def reply(self, instructions: str, *, protect: bool = False) -> Heard:
        """Have the agent speak, once the caller is quiet and has been answered.

        Returns "heard" when it has played, "cut" if the caller interrupted it, or "unspoken" if nothing played. With
        ``protect``, the caller is not heard meanwhile. Cancelling withdraws a reply that has not begun. At most 32 may
        wait; one more raises ``BrisvoxError``.
        """
        return await self._say(Prompt(_checked_text(instructions), protected=protect, awaited=True))

    async def play(self, audio: Clip, *, text: str = "", protect: bool = False) -> Heard:
        """Like ``reply``, for exact audio. Its ``text`` goes into the history, as far as it was heard."""
        if not isinstance(audio, Clip) or not audio.audio:
            raise ConfigError("play needs a Clip with audio in it, such as read_clip('notice.wav')")
        return await self._say(Prompt(text, audio, protected=protect, awaited=True))

    def note(self, text: str) -> None:
        """Tell the model something, without making it speak. A response that is under way finishes first."""
        self._controls.note(text)

    def send_text(self, text: str) -> None:
        """Add a typed turn of the caller's. It interrupts the agent, where speech would, and gets an answer."""
        self._engine.dispatch(inputs.TextTyped(_checked_text(text)))

    def update(self, *, instructions: str | None = None, tools: Iterable[Tool] | None = None) -> None:
        """Change the agent from its next response on. ``ConfigError`` if this call cannot honour the change."""
        agent = self._agent.latest
        changed = attrs.evolve(
            agent,
            instructions=agent.instructions if instructions is None else instructions,
            tools=agent.tools if tools is None else tools,
        )
        self._controls.hand_off(changed, announce=False)

    def hand_off(self, agent: Agent) -> None:
        """Let another agent take over, with the history, once no response is under way.

        It gives its greeting, unless the caller is speaking. ``ConfigError`` if this call cannot honour its options.
        """
        self._controls.hand_off(agent)

    async def collect_digits(self, length: int | None = None, *, wait: float = 20.0) -> str:
        """The next group of keypad digits, which is kept from the model, the events and the report.

        The group ends as the agent's ``Keypad`` says, or at ``length`` digits. Digits that were typed while a
        ``reply`` or a ``play`` was under way count. It is empty if no key comes in ``wait``
        seconds, if the call ends, or if a later ``collect_digits`` takes over.
        """
        return await self._controls.collect_digits(length, wait=wait, by_tool=False)

    async def hang_up(self, goodbye: str | None = None) -> None:
        """End the call after what the agent is saying and, if there are instructions for one, a ``goodbye``.

        Returns when the call has ended. During a transfer, this takes effect if the transfer fails. Cancelling the
        wait does not withdraw the request.
        """
        self._controls.hang_up(goodbye)
        await self.wait()

    async def transfer(self, number: str, announcement: str | None = None) -> bool:
        """Send the caller to ``number``, in E.164 form, after the agent has spoken. Returns whether that happened.

        If it fails, the model is told and the call goes on. ``ConfigError`` if the transport cannot transfer, or if a
        transfer has been tried already.
        """
        had_ended = self._state.over
        self._controls.transfer(number, announcement)
        await self._engine.wait_until(lambda: not self._state.transferring)
        return not had_ended and self.report.end_reason == "transferred"

    def stop(self) -> None:
        """End the call now, even during a goodbye."""
        self._engine.end("closed")

    async def _say(self, prompt: Prompt) -> Heard:
        if self._state.over:
            await trio.lowlevel.checkpoint()
            return "unspoken"
        if self._prompts.waiting >= _MAX_PROMPTS:
            raise BrisvoxError(f"{_MAX_PROMPTS} replies are already waiting: await one before asking for the next")
        self._engine.dispatch(inputs.AddPrompt(prompt))
        try:
            await prompt.done.wait()
        finally:
            self._engine.dispatch(inputs.WithdrawPrompt(prompt))
        return prompt.outcome


def _checked_text(text: str) -> str:
    if not isinstance(text, str) or not text.strip() or len(text) > MAX_TEXT:
        raise ConfigError(f"text for the model must be a string of 1 to {MAX_TEXT} characters")
    return text
