"""OpenAI's Realtime models, deployed on Azure."""

import os
import re
from urllib.parse import urlsplit

import attrs

from brisvox._types.checks import positive
from brisvox.errors import ConfigError
from brisvox.providers._access import KeyScheme, check_url
from brisvox.providers._credentials import EntraCredentials
from brisvox.providers._openai import OpenAIRealtime
from brisvox.providers._tokens import TokenSource

_PATH = "/openai/v1/realtime"
_BASE_PATHS = ("", "/openai", "/openai/v1")
_OLD_PATHS = ("/openai/realtime", "/voice-live/realtime")


@attrs.define(eq=False, repr=False)
class AzureRealtime(OpenAIRealtime):
    """A Realtime model on Azure OpenAI. One object serves any number of calls.

    It takes the options of ``OpenAIRealtime``, with these differences:

      model, transcription: the names of your deployments.
      url: the resource's endpoint, such as "https://contoso.openai.azure.com". Default ``AZURE_OPENAI_ENDPOINT``.
      api_key: default ``AZURE_OPENAI_API_KEY``. With no key, it signs in with ``EntraCredentials()``.
      session_limit: default 1800.
    """

    name = "azure"
    key_scheme = KeyScheme("AZURE_OPENAI_API_KEY", "api-key")

    session_limit: float | None = attrs.field(default=1800.0, kw_only=True, validator=positive)

    def _address(self) -> str | None:
        url = self._url or os.environ.get("AZURE_OPENAI_ENDPOINT")
        if not url:
            raise ConfigError("Azure needs your resource's endpoint: set AZURE_OPENAI_ENDPOINT, or give it as the url")
        url = re.sub("^http", "ws", url)
        check_url(url, allow_plaintext=self.allow_plaintext)
        parts = urlsplit(url)
        path = parts.path.rstrip("/")
        if path in _OLD_PATHS:
            raise ConfigError(f"Azure's {path} speaks an older protocol: give only the endpoint, with no path or query")
        return parts._replace(path=_PATH).geturl() if path in _BASE_PATHS else url

    def _default_credentials(self) -> TokenSource:
        return EntraCredentials()
