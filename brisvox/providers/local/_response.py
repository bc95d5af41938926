"""One response: the chat model writes while the voice speaks what is ready."""

import secrets

import trio

from brisvox._tasks import open_plain_nursery
from brisvox._types import signals
from brisvox._types.commands import RequestResponse
from brisvox._types.entries import AgentTurn
from brisvox._types.provider import SessionListener
from brisvox._types.tools import ToolCall
from brisvox.providers.local._context import Context
from brisvox.providers.local._stages import ChatRequest, ChatResult, RateLimited, Stages, stage_errors

MAX_CHARACTERS = 16_000
LEAD_SECONDS = 5.0
"""The voice stays only this far ahead of playback, which leaves it free for other calls."""


class ResponseTask:
    """Makes one response, and signals its start, output and end."""

    def __init__(self, command: RequestResponse, stages: Stages, context: Context, listener: SessionListener) -> None:
        self._command = command
        self._stages = stages
        self._context = context
        self._signal = listener.signal
        self._id = f"response_{secrets.token_hex(6)}"
        self._scope = trio.CancelScope()
        self.active = True

    def start(self, nursery: trio.Nursery, *, after: trio.Event) -> None:
        self._signal(signals.ResponseStarted(self._id, self._command.request_id))
        nursery.start_soon(self._run, after)

    def cancel(self) -> None:
        """End at once, though a model may take a moment to stop."""
        self._scope.cancel()
        self._end("cancelled")

    def _end(self, status: signals.ResponseStatus, reason: str = "", retry_after: float | None = None) -> None:
        if self.active:
            self.active = False
            self._signal(signals.ResponseDone(self._id, status, reason, retry_after))

    async def _run(self, transcribed: trio.Event) -> None:
        with self._scope:
            await transcribed.wait()
            request = self._context.request(self._command)
            if request is None:
                self._end("completed")
                return
            try:
                self._finish(await self._answer(request))
            except RateLimited as limit:
                self._end("failed", "rate_limit_exceeded", limit.retry_after)

    async def _answer(self, request: ChatRequest) -> ChatResult:
        # A piece holds at least one character, so the limit on the answer keeps this from filling.
        send, pieces = trio.open_memory_channel[str](MAX_CHARACTERS)
        async with open_plain_nursery() as nursery:
            nursery.start_soon(self._speak, pieces)
            with send:
                result = await self._write(request, send)
            self._signal(signals.UsageReported(result.usage))
        return result

    async def _write(self, request: ChatRequest, pieces: trio.MemorySendChannel[str]) -> ChatResult:
        characters_left = MAX_CHARACTERS
        result = ChatResult(cut_short=True)

        def write(text: str) -> None:
            nonlocal characters_left
            characters_left -= len(text)
            if characters_left < 0:
                writing.cancel()
                return
            for piece in splitter.feed(text):
                pieces.send_nowait(piece)

        with stage_errors("chat"):
            splitter = self._stages.splitter()
            with trio.CancelScope() as writing:
                result = await self._stages.chat.respond(request, write)
            if not result.cut_short:  # better to stop a sentence early than in the middle of one
                for piece in splitter.flush():
                    pieces.send_nowait(piece)
        return result

    async def _speak(self, pieces: trio.MemoryReceiveChannel[str]) -> None:
        item_id = ""
        said = ""
        seconds = 0.0
        played_by = trio.current_time()
        async for piece in pieces:
            await trio.sleep_until(played_by - LEAD_SECONDS)
            with stage_errors("text to speech"):
                clip = await self._stages.text_to_speech(piece)
            await trio.lowlevel.checkpoint_if_cancelled()
            text = f" {piece}" if said else piece
            said += text
            item_id = item_id or self._context.add(AgentTurn(""))
            self._context.replace(item_id, AgentTurn(said))
            seconds += clip.seconds
            self._signal(signals.AgentText(self._id, item_id, text, ends_at=seconds))
            self._signal(signals.AgentAudio(self._id, item_id, clip.audio))
            played_by = max(played_by, trio.current_time()) + clip.seconds

    def _finish(self, result: ChatResult) -> None:
        if result.cut_short:
            self._end("incomplete", "max_output_tokens")
        elif self.active:
            # The ids are ours because some endpoints give none, or the same one in every response.
            for number, (name, arguments) in enumerate(result.tool_calls):
                self._signal(signals.ToolCalled(self._id, ToolCall(f"{self._id}_{number}", name, arguments)))
            self._end("completed")
