"""One call's session with the local stages."""

from contextlib import aclosing
from typing import NoReturn

import attrs
import trio

from brisvox._tasks import open_plain_nursery
from brisvox._types import commands, signals
from brisvox._types.entries import AgentTurn, CallerTurn, ToolUse
from brisvox._types.provider import SessionConfig, SessionListener
from brisvox.audio import Clip
from brisvox.errors import ProviderError
from brisvox.providers.local._context import Context
from brisvox.providers.local._response import ResponseTask
from brisvox.providers.local._stages import Stages, stage_errors

MAX_TURN_SECONDS = 120
MAX_WAITING_TURNS = 16
MAX_WAITING_COMMANDS = 256


@attrs.frozen
class _CommittedAudio:
    """A ``CommitTurn`` with its audio."""

    clip: Clip
    overlong: bool


class _Transcriber:
    """Transcribes committed turns in order, whatever becomes of their responses."""

    def __init__(self, stages: Stages, context: Context, listener: SessionListener) -> None:
        self._stages = stages
        self._context = context
        self._listener = listener
        self._send, self._waiting = trio.open_memory_channel[tuple[str, Clip, trio.Event]](MAX_WAITING_TURNS)
        self.caught_up = trio.Event()
        """Set once the turns that have been added so far are in the context."""
        self.caught_up.set()

    def add(self, turn: _CommittedAudio) -> None:
        item_id = self._context.add(CallerTurn(""))
        self.caught_up = trio.Event()
        try:
            self._send.send_nowait((item_id, turn.clip, self.caught_up))
        except trio.WouldBlock:
            raise ProviderError("speech to text is not keeping up with the caller") from None
        self._listener.signal(signals.TurnCommitted(item_id))
        if turn.overlong:
            self._listener.signal(signals.ProviderWarning("turn_too_long"))

    async def run(self) -> None:
        async for item_id, clip, done in self._waiting:
            with stage_errors("speech to text"):
                text = (await self._stages.speech_to_text(clip)).strip()
            self._context.replace(item_id, CallerTurn(text))
            self._listener.signal(signals.CallerText(item_id, text))
            done.set()


class LocalSession:
    """Commands are queued, and carried out by ``run``, since ``send`` may not call the listener."""

    congested = False

    def __init__(self, stages: Stages, config: SessionConfig, listener: SessionListener) -> None:
        self._stages = stages
        self._format = config.input_format
        self._listener = listener
        self._context = Context(config.instructions, config.tools)
        self._transcriber = _Transcriber(stages, self._context, listener)
        self._send, self._commands = trio.open_memory_channel[commands.Command | _CommittedAudio](MAX_WAITING_COMMANDS)
        self._audio = bytearray()
        self._response: ResponseTask | None = None

    def send_audio(self, audio: bytes) -> None:
        self._audio += audio
        del self._audio[: -self._format.size(MAX_TURN_SECONDS)]

    def send(self, command: commands.Command) -> None:
        if isinstance(command, commands.StartTurn):
            self._audio.clear()
        elif isinstance(command, commands.CommitTurn):
            clip = Clip(bytes(self._audio), self._format)
            self._audio.clear()
            self._queue(_CommittedAudio(clip, overlong=clip.seconds >= MAX_TURN_SECONDS))
        else:
            self._queue(command)

    def _queue(self, command: commands.Command | _CommittedAudio) -> None:
        try:
            self._send.send_nowait(command)
        except (trio.WouldBlock, trio.ClosedResourceError):
            self._send.close()  # no command may be skipped, so the session ends

    async def run(self) -> NoReturn:
        self._listener.ready(self)
        async with aclosing(self._context.kept), open_plain_nursery() as nursery:
            nursery.start_soon(self._transcriber.run)
            async for command in self._commands:
                self._carry_out(command, nursery)
            nursery.cancel_scope.cancel()
        raise ProviderError("the local session was sent commands faster than it could obey them")

    def _carry_out(self, command: commands.Command | _CommittedAudio, nursery: trio.Nursery) -> None:
        match command:
            case _CommittedAudio():
                self._transcriber.add(command)
            case commands.RequestResponse() if self._response and self._response.active:
                self._listener.signal(signals.RequestRefused(command.request_id))
            case commands.RequestResponse():
                self._response = ResponseTask(command, self._stages, self._context, self._listener)
                self._response.start(nursery, after=self._transcriber.caught_up)
            case commands.CancelResponse() if self._response:
                self._response.cancel()
            case commands.Truncate(item_id, _, text):
                self._context.replace(item_id, AgentTurn(text, interrupted=True))
            case commands.AddHistory(entries):
                for entry in entries:
                    self._context.add(entry)
            case commands.AnswerTools(answers):
                for answer in answers:
                    self._context.add(ToolUse(answer.call.name, answer.call.arguments, answer.output))
            case commands.Reconfigure(instructions, tools):
                self._context.instructions = instructions
                self._context.tools = tools
