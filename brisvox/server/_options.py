"""What a server is told: options, which may be written down, and credentials, which may not."""

import os
import re
from typing import Any

import attrs

from brisvox._types.checks import between, positive
from brisvox.errors import ConfigError
from brisvox.transports import _rest as rest, telnyx, twilio

_ORIGIN = r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?"
_port = between(0, 65535)


def _check_public_url(_: object, __: object, url: str | None) -> None:
    if url is not None and not re.fullmatch(_ORIGIN + r"(/[\w.~%/-]*)?", url, re.ASCII):
        raise ConfigError("public_url must be an address such as https://voice.example.com, with no query")


def _check_origins(_: object, __: object, origins: tuple[str, ...]) -> None:
    if not all(re.fullmatch(_ORIGIN, origin, re.ASCII) for origin in origins):
        raise ConfigError('origins must be a list such as ["https://app.example.com"], with no paths')


@attrs.frozen(kw_only=True)
class ServerOptions:
    """Times are in seconds, and limits are per process. ``docs/settings.md`` explains each."""

    host: str = "127.0.0.1"
    port: int = attrs.field(default=8080, validator=_port)
    public_url: str | None = attrs.field(default=None, validator=_check_public_url)
    auth: bool = True
    browser: bool = True
    origins: tuple[str, ...] = attrs.field(default=(), validator=_check_origins)
    twilio_fixed_url: bool = False
    twilio_api_url: str = attrs.field(default=twilio.API_URL, validator=rest.check_api_url)
    telnyx_api_url: str = attrs.field(default=telnyx.API_URL, validator=rest.check_api_url)
    token_lifetime: float = attrs.field(default=60.0, validator=between(0.001, 3600))
    max_calls: int = attrs.field(default=1000, validator=positive)
    max_lag: float = attrs.field(default=0.05, validator=positive)
    max_handshakes: int = attrs.field(default=256, validator=positive)
    handshake_timeout: float = attrs.field(default=5.0, validator=positive)
    drain_timeout: float = attrs.field(default=600.0, validator=between(0, 86400))
    audiosocket_host: str = "127.0.0.1"
    audiosocket_port: int | None = attrs.field(default=None, validator=_port)
    metrics_host: str = "127.0.0.1"
    metrics_port: int | None = attrs.field(default=None, validator=_port)
    tracing: bool = False

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.auth, bool):  # an unset value must not open the server
            raise ConfigError("auth must be True or False")


def _check_token(_: object, field: "attrs.Attribute[str | None]", token: str | None) -> None:
    if token is not None and not re.fullmatch(r"[\w.~-]{16,}", token, re.ASCII):
        raise ConfigError(
            f"{field.metadata['variable']} must be at least 16 letters, digits or any of _.~- "
            "(make one with: openssl rand -hex 24)"
        )


def _secret(variable: str, validator: Any = None) -> Any:
    return attrs.field(
        factory=lambda: os.environ.get(variable, "").strip() or None,
        validator=validator,
        metadata={"variable": variable},
        repr=False,
    )


@attrs.frozen(kw_only=True)
class Credentials:
    """Each that is not given is read from the environment."""

    browser_token: str | None = _secret("BRISVOX_BROWSER_TOKEN", _check_token)
    twilio_auth_token: str | None = _secret("TWILIO_AUTH_TOKEN")
    telnyx_token: str | None = _secret("BRISVOX_TELNYX_TOKEN", _check_token)
    telnyx_api_key: str | None = _secret("TELNYX_API_KEY")
