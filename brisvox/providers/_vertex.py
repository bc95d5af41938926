"""Gemini Live on Google Cloud's Vertex AI."""

import os
import re

import attrs

from brisvox._types.provider import SessionConfig
from brisvox.errors import ConfigError, ProviderError
from brisvox.providers._access import KeyScheme
from brisvox.providers._codec import Codec, Json
from brisvox.providers._credentials import GoogleCredentials
from brisvox.providers._gemini import GeminiLive
from brisvox.providers._tokens import CredentialRefused, TokenSource

_PATH = "/ws/google.cloud.aiplatform.v1beta1.LlmBidiService/BidiGenerateContent"
_LOCATION = re.compile(r"[a-z]+(?:-[a-z\d]+)*")
_PROJECT = re.compile(r"[a-z\d][a-z\d.:-]*")
_FULL_NAME = re.compile(r"projects/([^/]+)/locations/([^/]+)/.+")


@attrs.define(eq=False, repr=False)
class VertexLive(GeminiLive):
    """Gemini Live on Vertex AI. One object serves any number of calls.

    It takes the options of ``GeminiLive``, and these:

      project: default ``GOOGLE_CLOUD_PROJECT``. It is needed unless there is an API key.
      location: default ``GOOGLE_CLOUD_LOCATION``, or else "us-central1".
      api_key: for express mode. Default ``VERTEX_API_KEY``. With no key, it signs in with ``GoogleCredentials()``.

    A ``model`` that begins with ``projects/`` names its own project and location.
    """

    name = "vertex"
    key_scheme = KeyScheme("VERTEX_API_KEY", "x-goog-api-key")

    project: str | None = attrs.field(default=None, kw_only=True)
    location: str | None = attrs.field(default=None, kw_only=True)

    def __attrs_post_init__(self) -> None:
        if named := _FULL_NAME.fullmatch(str(self.model)):
            self.project, self.location = named.groups()
        self.project = str(self.project or os.environ.get("GOOGLE_CLOUD_PROJECT", "")) or None
        usual = "us-central1" if self.project else "global"
        self.location = str(self.location or os.environ.get("GOOGLE_CLOUD_LOCATION") or usual)
        if not _LOCATION.fullmatch(self.location):  # it becomes part of the host that the token is sent to
            raise ConfigError("VertexLive.location (GOOGLE_CLOUD_LOCATION) must be a region, such as us-central1")
        if self.project and not _PROJECT.fullmatch(self.project):
            raise ConfigError("VertexLive.project (GOOGLE_CLOUD_PROJECT) must be the project's id, not its name")
        super().__attrs_post_init__()
        if self._tokens is not None and not self.project:
            raise ConfigError("Vertex AI needs a project: set GOOGLE_CLOUD_PROJECT, or pass project")

    def endpoint(self, url: str | None) -> str:
        """``url``, or that of the location."""
        if self.location == "global":
            host = "aiplatform.googleapis.com"
        elif self.location in ("us", "eu"):
            host = f"aiplatform.{self.location}.rep.googleapis.com"
        else:
            host = f"{self.location}-aiplatform.googleapis.com"
        return url or f"wss://{host}{_PATH}"

    def setup_message(self, config: SessionConfig) -> Json:
        """``GeminiLive``'s, with the model's name in full."""
        return {"setup": {**super().setup_message(config)["setup"], "model": self._full_name}}

    @property
    def _full_name(self) -> str:
        if self.model.startswith("projects/"):
            return self.model
        name = self.model
        if not name.startswith("publishers/"):
            name = f"publishers/google/models/{name.removeprefix('models/')}"
        return f"projects/{self.project}/locations/{self.location}/{name}" if self.project else name

    def _default_credentials(self) -> TokenSource:
        return GoogleCredentials()

    def _explain_close(self, codec: Codec, code: int, reason: str) -> ProviderError:
        closed = f"the connection closed with code {code}"
        words = reason.lower() if code in (1007, 1008) else ""
        if "authentication" in words or "api key" in words:
            if codec.ready:  # the token ran out, and the next session gets another
                return ProviderError(closed)
            return CredentialRefused(f"{closed}: the service refused {self._credential}")
        if codec.ready:
            return codec.explain_close(code, reason)
        if any(word in words for word in ("permission", "has not been used", "billing")):
            remedy = "enable the Vertex AI API and billing in the project, and grant the role roles/aiplatform.user"
        elif "publisher model" in words:
            remedy = f"the model is not offered in {self.location}; check its name and the location"
        else:
            return codec.explain_close(code, reason)
        return ProviderError(f"{closed}: {remedy}", permanent=True)
