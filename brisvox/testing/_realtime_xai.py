"""A fake of xAI's voice API."""

from collections.abc import Mapping
from typing import Any

from brisvox._types import signals
from brisvox._types.provider import Provider
from brisvox.providers import XaiRealtime
from brisvox.testing._realtime import FakeRealtime, RealtimeSession
from brisvox.testing._realtime_shapes import XAI_CLIENT_EVENT
from brisvox.testing._service import TurnDetection
from brisvox.testing._shapes import Json, MessageRefused

_TRANSCRIPTION = "conversation.item.input_audio_transcription"
_NEVER_SENT = ("conversation.item.done", "rate_limits.updated", f"{_TRANSCRIPTION}.delta")
_WORDS = {
    "conversation_already_has_active_response": "Conversation already has an active response",
    "item_truncate_invalid_item_id": "Truncation failed: no such item",
}


class _XaiSession(RealtimeSession):
    _client_event = staticmethod(XAI_CLIENT_EVENT)
    _spoke = False

    def _handle_upgrade(self) -> None:
        self._greet()
        self._event("conversation.created", conversation={"id": "conv_1", "object": "realtime.conversation"})
        self._event("ping", timestamp=0)

    def _detection(self) -> Json | None:
        detection: Json | None = self._config.get("turn_detection")  # at the top, and off until it is set
        return detection

    def _withheld(self, options: Json) -> set[str]:
        return {tool["name"] for tool in (self.setup or {}).get("tools", [])} - set(self.tools)

    def _refuse(self, refusal: MessageRefused, message: Json) -> None:
        self._error("invalid_request_error", _WORDS.get(refusal.code, refusal.detail))

    def _event(self, kind: str, **fields: Any) -> None:
        if kind in _NEVER_SENT:
            return
        if kind in ("response.created", "response.done"):
            response = dict(fields["response"])
            if kind == "response.done" and response["status"] == "cancelled" and not self._spoke:
                return
            del response["metadata"]
            fields = {"response": response | {"usage": {}}, "usage": response["usage"]}
            if response["status"] != "failed":
                fields["response"]["status_details"] = "unimplemented"
        super()._event(kind, **fields)

    def _translate(self, signal: signals.Signal) -> None:
        if isinstance(signal, signals.ResponseStarted | signals.AgentAudio):
            self._spoke = isinstance(signal, signals.AgentAudio)
        super()._translate(signal)
        if isinstance(signal, signals.SpeechStarted):
            self._so_far(self.model.input_buffer.item_id, "Um?")  # a first guess, long before the turn is committed

    def _transcript(self, item_id: str, text: str) -> None:
        self._so_far(item_id, text[: len(text) // 2])
        if self._transcriber:
            self._event(f"{_TRANSCRIPTION}.completed", item_id=item_id, transcript=text, status="completed")

    def _so_far(self, item_id: str, text: str) -> None:
        if self._transcriber:
            self._event(f"{_TRANSCRIPTION}.updated", item_id=item_id, transcript=text)
            self._event(f"{_TRANSCRIPTION}.completed", item_id=item_id, transcript=text, status="in_progress")


class FakeXai(FakeRealtime):
    """A fake of xAI's voice API, for testing through the real ``XaiRealtime`` provider.

    It takes xAI's setup and not OpenAI's. It corrects transcripts as they grow, echoes no metadata, gives its errors no
    codes of their own, and never ends a response that was interrupted before it spoke. A session lasts 1800 s.
    """

    session_limit = 1800.0
    _session_type = _XaiSession

    def provider(self, *, turn_detection: TurnDetection = "server", **options: Any) -> Provider:
        """An ``XaiRealtime`` with these options, connected in memory unless they hold a ``url``."""
        return XaiRealtime(turn_detection=turn_detection, **self._as_at_vendor({"truncation": False, **options}))

    def _upgrade_status(self, url: str, headers: Mapping[str, str]) -> int | None:
        if self.account_fault == "quota":
            return 403
        key = headers.get("authorization", "").partition("Bearer ")[2]
        return None if self._takes_key(key) and not self.account_fault else 401
