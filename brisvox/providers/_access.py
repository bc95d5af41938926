"""Where a service is and how we prove who we are. No error here quotes a key, a header's value or a URL."""

import ipaddress
import os
import re
from collections.abc import Mapping
from urllib.parse import urlsplit

import attrs

from brisvox.errors import ConfigError

_CREDENTIAL_HEADERS = frozenset({"authorization", "api-key", "x-api-key", "x-goog-api-key"})
_VISIBLE = re.compile(r"[!-~]+")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[!-~]([ -~]*[!-~])?")


@attrs.frozen
class KeyScheme:
    """A vendor's environment variable, and the header in which its key travels."""

    variable: str
    header: str
    prefix: str = ""

    def headers(self, api_key: str | None, custom: Mapping[str, str]) -> dict[str, str]:
        """The upgrade's headers. The environment's key is left alone if ``custom`` holds a credential."""
        for name, value in custom.items():
            if not _matches(_HEADER_NAME, name) or not _matches(_HEADER_VALUE, value):
                raise ConfigError("headers must be strings of printable ASCII, with no line break or outer spaces")
        names = {name.lower() for name in custom}
        if self.header.lower() in names or (api_key is None and names & _CREDENTIAL_HEADERS):
            return dict(custom)
        return {self.header: self.prefix + self._key(api_key), **custom}

    def _key(self, given: str | None) -> str:
        key = os.environ.get(self.variable) if given is None else given
        if not key:
            raise ConfigError(f"there is no API key: set {self.variable}, or pass api_key")
        if not _matches(_VISIBLE, key):
            source = self.variable if given is None else f"api_key (given in place of {self.variable})"
            raise ConfigError(f"{source} must be ASCII text with no spaces or line breaks: copy the key again")
        return key


def check_url(url: str, *, allow_plaintext: bool) -> None:
    """Refuse what is not a WebSocket URL, or would carry the key over a network in the clear."""
    try:
        parts = urlsplit(url if _matches(_VISIBLE, url) else "")
        usable = parts.scheme in ("ws", "wss") and parts.hostname and parts.port != 0 and not parts.fragment
    except ValueError:
        usable = False
    if not usable:
        raise ConfigError("the provider's url must look like wss://host/path")
    if parts.username is not None:
        raise ConfigError("the provider's url must not hold a user or password: pass them in headers")
    if parts.scheme == "ws" and not allow_plaintext and not _is_loopback(parts.hostname or ""):
        raise ConfigError(
            f"ws:// would send the key and the call to {parts.hostname} unencrypted: "
            "use wss://, or allow it with allow_plaintext=True or --allow-plaintext"
        )


def _matches(pattern: re.Pattern[str], text: object) -> bool:
    return isinstance(text, str) and pattern.fullmatch(text) is not None


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
