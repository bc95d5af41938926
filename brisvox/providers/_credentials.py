"""Tokens from the vendors' own credential libraries, which are imported in the thread that first needs them."""

import time
from datetime import UTC
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from brisvox.errors import missing_extra
from brisvox.providers._tokens import AccessToken, fetch_failed

_REQUEST_TIMEOUT = 10.0
_GOOGLE_SCOPE = "https://www.googleapis.com/auth/cloud-platform"


def _require(feature: str, extra: str, *modules: str) -> None:
    try:
        installed = all(find_spec(module) for module in modules)
    except ModuleNotFoundError:  # its parent package is missing too
        installed = False
    if not installed:
        raise missing_extra(feature, extra)


class GoogleCredentials:
    """A provider's ``credentials``, from ``google-auth``. It needs the ``vertex`` extra.

    ``credentials`` is any credentials object of that library. None means Application Default Credentials.
    """

    def __init__(self, credentials: Any = None) -> None:
        _require("Signing in to Google Cloud", "vertex", "google.auth", "requests")
        self._credentials = credentials

    def __call__(self) -> AccessToken:
        """Get a new token. It blocks, and raises ``ProviderError`` if Google refuses or cannot be reached."""
        errors = import_module("google.auth.exceptions")
        try:
            credentials = self._refreshed()
        except errors.GoogleAuthError as error:
            if isinstance(error, errors.TransportError) or error.retryable:
                raise fetch_failed(error, "Google's token service did not answer") from None
            remedy = "check GOOGLE_APPLICATION_CREDENTIALS, or run gcloud auth application-default login"
            raise fetch_failed(error, remedy, permanent=True) from None
        expiry = credentials.expiry
        project = credentials.quota_project_id
        return AccessToken(
            credentials.token,
            expiry.replace(tzinfo=UTC).timestamp() - time.time() if expiry else 0.0,
            {"x-goog-user-project": project} if project else {},
        )

    def _refreshed(self) -> Any:
        if self._credentials is None:
            self._credentials = import_module("google.auth").default(scopes=[_GOOGLE_SCOPE])[0]
        scoped = import_module("google.auth.credentials").with_scopes_if_required
        self._credentials = scoped(self._credentials, [_GOOGLE_SCOPE])
        with import_module("requests").Session() as http:
            request = import_module("google.auth.transport.requests").Request(http)
            self._credentials.refresh(partial(request, timeout=_REQUEST_TIMEOUT))
        return self._credentials


class EntraCredentials:
    """A provider's ``credentials``, from Microsoft Entra ID.

    ``credential`` is any blocking credential of ``azure-identity``. None means its ``DefaultAzureCredential``, which
    needs the ``azure`` extra. ``scope`` differs in the sovereign clouds.
    """

    def __init__(self, credential: Any = None, *, scope: str = "https://ai.azure.com/.default") -> None:
        if credential is None:
            _require("Signing in to Azure without AZURE_OPENAI_API_KEY", "azure", "azure.identity")
        self._credential = credential
        self._scope = scope

    def __call__(self) -> AccessToken:
        """Get a token. It blocks, and raises ``ProviderError`` if Entra refuses or cannot be reached."""
        try:
            if self._credential is None:
                self._credential = import_module("azure.identity").DefaultAzureCredential(
                    connection_timeout=_REQUEST_TIMEOUT, read_timeout=_REQUEST_TIMEOUT
                )
            token = self._credential.get_token(self._scope)
        except Exception as error:  # noqa: BLE001 - the library reports a refusal and an outage as the same error
            raise fetch_failed(error, "check the Azure identity, run az login, or set AZURE_OPENAI_API_KEY") from None
        return AccessToken(token.token, token.expires_on - time.time())
