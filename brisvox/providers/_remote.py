"""What every provider behind a WebSocket shares: its options, and the way a session is opened."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, NoReturn

import attrs

from brisvox._types.checks import Validator, between, positive
from brisvox._types.provider import Provider, SessionConfig, SessionListener
from brisvox.errors import ConfigError, ProviderError
from brisvox.net._checks import is_retryable
from brisvox.net._socket import ConnectFailed, Dialer
from brisvox.net._tls import load_tls_context
from brisvox.net._websocket import open_websocket
from brisvox.providers._access import KeyScheme, check_url
from brisvox.providers._codec import Codec, Json, dump, merged
from brisvox.providers._session import SocketSession


def one_of(*choices: object) -> Validator:
    def check(owner: Any, field: Any, value: Any) -> None:
        if value not in choices:
            raise ConfigError(f"{type(owner).__name__}.{field.name} must be one of {choices}, not {value!r}")

    return check


def _words(words: Iterable[str]) -> tuple[str, ...]:
    return (words,) if isinstance(words, str) else tuple(words)


@attrs.define(kw_only=True, eq=False, repr=False)
class SocketProvider(Provider):
    """Times are in seconds. ``docs/providers.md`` explains each option."""

    _scheme: ClassVar[KeyScheme]

    _api_key: str | None = None
    _url: str | None = None
    _headers: Mapping[str, str] | None = None
    allow_plaintext: bool = attrs.field(default=False, validator=one_of(False, True))
    dial: Dialer = open_websocket
    voice: str | None = None
    end_silence: float | None = attrs.field(default=None, validator=between(0, 10))
    prefix_padding: float | None = attrs.field(default=None, validator=between(0, 10))
    languages: tuple[str, ...] = attrs.field(default=(), converter=_words)
    keywords: tuple[str, ...] = attrs.field(default=(), converter=_words)
    _extra_setup: Mapping[str, Any] = attrs.Factory(dict)
    ping_after: float = attrs.field(default=4.0, validator=positive)
    pong_timeout: float = attrs.field(default=5.0, validator=positive)
    _upgrade: tuple[str, Mapping[str, str]] = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.model, str) or not self.model:
            raise ConfigError(f"{type(self).__name__}.model must be a model's name")
        if self.ping_after is None or self.pong_timeout is None:
            raise ConfigError(f"{type(self).__name__}.ping_after and pong_timeout must be numbers above 0")
        if self._url is not None:
            check_url(self._url, allow_plaintext=self.allow_plaintext)
        try:
            dump(merged({}, self._extra_setup))
        except (AttributeError, TypeError, ValueError):
            raise ConfigError(f"{type(self).__name__}.extra_setup must be a mapping of JSON values") from None
        self._upgrade = self._endpoint(self._url), self._scheme.headers(self._api_key, self._headers or {})

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.model!r})"

    @abstractmethod
    def _endpoint(self, url: str | None) -> str:
        """The URL to dial, given the user's."""

    @abstractmethod
    def _setup(self, config: SessionConfig) -> Json:
        """A session's first message."""

    @abstractmethod
    def _codec(self, config: SessionConfig, secrets: Iterable[str]) -> Codec: ...

    async def prepare(self) -> None:
        if self.dial is open_websocket and self._upgrade[0].lower().startswith("wss:"):
            await load_tls_context()

    def check(self, config: SessionConfig) -> None:
        can = self.capabilities
        if can.input_for(config.input_format) != config.input_format:
            raise ConfigError(f"{self!r} cannot take {config.input_format}: use {can.input_formats[0]}")
        if config.output_format not in can.output_formats:
            raise ConfigError(f"{self!r} cannot speak in {config.output_format}: use {can.output_formats[0]}")

    async def run(self, config: SessionConfig, listener: SessionListener) -> NoReturn:
        url, headers = self._upgrade
        codec = self._codec(config, (value.split()[-1] for value in headers.values()))
        try:
            async with self.dial(url, headers) as socket:
                socket.send(dump(self._setup(config)))
                loss = await SocketSession(socket, codec, listener).run(self.ping_after, self.pong_timeout)
        except ConnectFailed as failure:
            loss = self._explain_refusal(failure)
        raise loss  # out here it has no context that could hold the service's words

    def _explain_refusal(self, failure: ConnectFailed) -> ProviderError:
        status = failure.status
        if status is None:
            return ProviderError(str(failure), permanent=failure.permanent)
        refused = f"the service refused the connection with HTTP {status}"
        if is_retryable(status):
            return ProviderError(refused)
        suspect = f"the key ({self._scheme.variable})" if status in (401, 403) else "the url and the model"
        return ProviderError(f"{refused}: check {suspect}", permanent=True)

    def _refuse_unless(self, usable: bool, needs: str, *options: str) -> None:
        """Refuse options that were set but would do nothing."""
        for option in options:
            if not usable and getattr(self, option) not in (None, ()):
                raise ConfigError(f"{type(self).__name__}.{option} needs {needs}: change that, or leave it out")
