"""Where xAI's dialect needs more than the Realtime codec's tolerance."""

from brisvox._types import commands, signals
from brisvox.providers._codec import Json
from brisvox.providers._openai import outbound
from brisvox.providers._openai.codec import RealtimeCodec


class XaiCodec(RealtimeCodec):
    _narrowed = False  # the session's tools have been cut down for one response

    def encode(self, command: commands.Command) -> list[Json]:
        messages = super().encode(command)
        if isinstance(command, commands.CancelResponse):
            self._end_unspoken("client_cancelled")
            messages += self._restore_tools()
        return messages

    def _reconfigure(self) -> Json:
        self._narrowed = False
        return {"type": "session.update", "session": outbound.agent_settings(self._instructions, self._tools)}

    def _request(self, request: commands.RequestResponse, *, again: bool = False) -> list[Json]:
        # A response has no tools or tool choice of its own here, so the session's stand in until it is over.
        plain = commands.RequestResponse(request.request_id, request.instructions)
        create = super()._request(plain, again=again)
        offered = outbound.offered_tools(request, self._tools) if request.tools else ()
        if offered == self._tools:
            return [*self._restore_tools(), *create]
        self._narrowed = True
        return [{"type": "session.update", "session": outbound.agent_settings(self._instructions, offered)}, *create]

    def _restore_tools(self) -> list[Json]:
        return [self._reconfigure()] if self._narrowed else []

    def _caller_interrupted(self) -> None:
        self._end_unspoken("turn_detected")
        self._response_over()

    def _response_over(self) -> None:
        for message in self._restore_tools():
            self.reply(message)

    def _end_unspoken(self, reason: str) -> None:
        """A response that is interrupted before it speaks may never get its ``response.done``."""
        if self._active is not None and not self._has_words:
            self.signals.append(signals.ResponseDone(self._active, "cancelled", reason))
            self._active = None
