"""A fake of Gemini Live on Vertex AI."""

import re
from collections.abc import Collection
from typing import Any, cast

from brisvox._types.provider import Provider
from brisvox.providers import VertexLive
from brisvox.testing._gemini import FakeGemini, GeminiSession
from brisvox.testing._script import Script
from brisvox.testing._service import TurnDetection
from brisvox.testing._shapes import Json, MessageRefused
from brisvox.testing._tokens import FakeTokens

_MODEL = re.compile(r"(?:projects/([^/]+)/locations/([^/]+)/)?publishers/google/models/[^/]+")
_LONGEST_REASON = 123
_USAGE_NAMES = {"responseTokenCount": "candidatesTokenCount", "responseTokensDetails": "candidatesTokensDetails"}


class _VertexSession(GeminiSession):
    @property
    def _vertex(self) -> "FakeVertex":
        return cast(FakeVertex, self._service)

    def _handle_upgrade(self) -> None:
        if "x-goog-api-key" in self.headers or self._vertex.account_fault == "quota":
            super()._handle_upgrade()
        elif self._vertex.account_fault or not self._vertex.tokens.accepts(self.headers.get("authorization", "")):
            self._turn_away("unauthenticated", 1008, "Request had invalid authentication credentials.")

    def _handle(self, message: Json) -> None:
        if "setup" not in message or self._may_use(message["setup"]["model"]):
            super()._handle(message)

    def _may_use(self, model: str) -> bool:
        name = _MODEL.fullmatch(model)
        if name is None or not (name[1] or "x-goog-api-key" in self.headers):
            self._turn_away("invalid_value", 1007, "Invalid resource field value in the request.")
        elif name[1] not in (None, self._vertex.project):
            self._turn_away("permission_denied", 1008, f"Permission 'aiplatform.endpoints.predict' denied on {model}")
        elif name[2] not in (None, *self._vertex.locations):
            self._turn_away("model_not_found", 1008, f"Publisher Model `{model}` was not found.")
        else:
            return True
        return False

    def _turn_away(self, code: str, close_code: int, reason: str) -> None:
        self._note_refusal(MessageRefused(code, "the connection was turned away"))
        self.drop(close_code, reason[:_LONGEST_REASON])

    def _send(self, message: Any, *, repeatable: bool = True) -> None:
        if isinstance(message, dict):
            message = self._in_dialect(message)
        super()._send(message, repeatable=repeatable)

    def _in_dialect(self, message: Json) -> Json:
        content = message.get("serverContent", {})
        for part in content.get("modelTurn", {}).get("parts", ()):
            if "inlineData" in part:
                part["inlineData"]["mimeType"] = "audio/pcm"
        if content.get("generationComplete"):
            super()._send({"serverContent": {"outputTranscription": {"finished": True}}})
        if "toolCall" in message:
            super()._send({"serverContent": {"outputTranscription": {}}})
        if usage := message.get("usageMetadata"):
            return message | {"usageMetadata": {_USAGE_NAMES.get(name, name): usage[name] for name in usage}}
        return message


class FakeVertex(FakeGemini):
    """A fake of Gemini Live on Vertex AI, for testing through the real ``VertexLive`` provider.

    Besides what ``FakeGemini`` has, ``tokens`` is the ``FakeTokens`` that stands for Google's sign-in, ``project`` is
    the one project that a client may use, and ``locations`` are those in which the model is offered.
    """

    project = "test-project"
    locations: Collection[str] = ("us-central1",)
    _session_type = _VertexSession
    _path = "/ws/google.cloud.aiplatform.v1beta1.LlmBidiService/BidiGenerateContent"

    def __init__(self, script: Script = ()) -> None:
        super().__init__(script)
        self.tokens = FakeTokens()

    def provider(self, *, turn_detection: TurnDetection = "server", **options: Any) -> Provider:
        """A ``VertexLive`` with this fake's tokens and these options, in memory unless they hold a ``url``."""
        access = {} if "api_key" in options else {"credentials": self.tokens.fetch}
        defaults = {"project": self.project, "location": "us-central1", **access}
        return VertexLive(turn_detection=turn_detection, **self._connection(defaults | options))
