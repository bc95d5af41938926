"""A fake of a Realtime deployment on Azure."""

from collections.abc import Collection, Mapping
from typing import Any, cast
from urllib.parse import parse_qs, urlsplit

from brisvox._types.provider import Provider
from brisvox.providers import AzureRealtime
from brisvox.testing._realtime import FakeRealtime, RealtimeSession
from brisvox.testing._script import Script
from brisvox.testing._service import TurnDetection
from brisvox.testing._tokens import FakeTokens


class _AzureSession(RealtimeSession):
    def _handle_upgrade(self) -> None:
        self._greet()

    def _transcript(self, item_id: str, text: str) -> None:
        transcriber = self._transcriber
        if not transcriber or transcriber.get("model") in cast(FakeAzure, self._service).deployments:
            super()._transcript(item_id, text)
            return
        error = {"type": "server_error", "code": "DeploymentNotFound", "message": f"No transcript of '{item_id}'."}
        self._event("conversation.item.input_audio_transcription.failed", item_id=item_id, content_index=0, error=error)


class FakeAzure(FakeRealtime):
    """A fake of Azure OpenAI, for testing through the real ``AzureRealtime`` provider.

    It turns a client away at the upgrade, with an HTTP status. A session lasts 1800 s. Besides what ``FakeRealtime``
    has, ``deployments`` names the models that exist, and ``tokens`` is the ``FakeTokens`` that stands for Entra.
    """

    session_limit = 1800.0
    deployments: Collection[str] = ("gpt-realtime-2.1", "gpt-transcribe")
    _session_type = _AzureSession
    _path = "/openai/v1/realtime"

    def __init__(self, script: Script = ()) -> None:
        super().__init__(script)
        self.tokens = FakeTokens()

    def provider(self, *, turn_detection: TurnDetection = "server", **options: Any) -> Provider:
        """An ``AzureRealtime`` with these options, connected in memory unless they hold a ``url``."""
        return AzureRealtime(turn_detection=turn_detection, **self._as_at_vendor(options))

    def _upgrade_status(self, url: str, headers: Mapping[str, str]) -> int | None:
        known = self._takes_key(headers.get("api-key", "")) or self.tokens.accepts(headers.get("authorization", ""))
        if not known or self.account_fault:
            return 403 if self.account_fault == "quota" else 401
        parts = urlsplit(url)
        deployment = parse_qs(parts.query).get("model", [""])[0]
        return None if parts.path == self._path and deployment in self.deployments else 404
