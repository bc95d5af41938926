"""Where a service is and how we prove who we are. No error here quotes a key, a header's value or a URL."""

import os
from collections.abc import Iterator, Mapping
from urllib.parse import parse_qsl, urlsplit

import attrs

from brisvox.errors import ConfigError
from brisvox.net._checks import is_header_name, is_header_value, is_private, is_visible_ascii, split_url

_CREDENTIAL_HEADERS = frozenset({"authorization", "api-key", "x-api-key", "x-goog-api-key"})


@attrs.frozen
class KeyScheme:
    """How a ``SocketProvider`` finds and sends its API key.

    ``variable`` is the environment variable that holds the key, unless the user passes ``api_key``. The key is sent in
    the HTTP header named ``header``, after ``prefix``: for example ``KeyScheme("ACME_KEY", "Authorization", "Bearer
    ")``.
    """

    variable: str
    header: str
    prefix: str = ""

    def headers(self, api_key: str | None, custom: Mapping[str, str]) -> dict[str, str]:
        """The headers to connect with: the key's, and ``custom``.

        The environment's key is not sent if ``custom`` already holds a credential. Raises ``ConfigError`` if there is
        no key, or if the key or a header has characters that HTTP does not allow.
        """
        check_headers(custom)
        if self.header.lower() in map(str.lower, custom) or (api_key is None and self.is_among(custom)):
            return dict(custom)
        return {self.header: self.prefix + self._key(api_key), **custom}

    def is_among(self, headers: Mapping[str, str]) -> bool:
        """Whether ``headers`` hold a credential."""
        return any(name.lower() in (self.header.lower(), *_CREDENTIAL_HEADERS) for name in headers)

    def _key(self, given: str | None) -> str:
        key = os.environ.get(self.variable) if given is None else given
        if not key:
            raise ConfigError(f"there is no API key: set {self.variable}, or pass api_key")
        if not is_visible_ascii(key):
            source = self.variable if given is None else f"api_key (given in place of {self.variable})"
            raise ConfigError(f"{source} must be ASCII text with no spaces or line breaks: copy the key again")
        return key


def check_headers(headers: Mapping[str, str]) -> None:
    for name, value in headers.items():
        if not is_header_name(name) or not is_header_value(value):
            raise ConfigError("headers must be strings of printable ASCII, with no line break or outer spaces")


def is_loopback(url: str) -> bool:
    return is_private(urlsplit(url)._replace(scheme="ws"))  # in the clear, only loopback is private


def secrets_in(url: str, headers: Mapping[str, str]) -> Iterator[str]:
    """All that a request holds which may be a credential."""
    yield from (word for value in headers.values() for word in str(value).split()[-1:])
    yield from (value for name, value in parse_qsl(urlsplit(url).query) if name != "model")


def check_url(url: str, *, allow_plaintext: bool) -> None:
    """Refuse what is not a WebSocket URL, or would carry the key over a network in the clear."""
    parts = split_url(url, "ws", "wss")
    if parts is None:
        raise ConfigError("the provider's url must look like wss://host/path")
    if parts.username is not None:
        raise ConfigError("the provider's url must not hold a user or password: pass them in headers")
    if not allow_plaintext and not is_private(parts):
        raise ConfigError(
            f"ws:// would send the key and the call to {parts.hostname} unencrypted: "
            "use wss://, or allow it with allow_plaintext=True or --allow-plaintext"
        )
