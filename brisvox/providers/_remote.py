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
    """The base of providers whose service speaks JSON over a WebSocket.

    It checks the options, connects, pings, and sorts failures into permanent and transient. A subclass sets ``name``,
    ``model`` and ``key_scheme``, and implements ``capabilities``, ``endpoint``, ``setup_message`` and ``make_codec``.
    Its ``setup_message`` is what gives effect to the options from ``voice`` to ``extra_setup``.

    Every ``SocketProvider`` takes these options. All are keyword-only, and times are in seconds.

      api_key: by default, read from the environment. It appears in no log, error or ``repr``.
      url: replaces the vendor's. It must be ``wss://``, or ``ws://`` on loopback.
      allow_plaintext: allows ``ws://`` to other hosts, which sends the key and the call unencrypted. Default False.
      headers: more HTTP headers. If one of them is a credential, no key is needed.
      dial: the ``brisvox.net.Dialer`` that connects. Default ``open_websocket``.
      voice: the voice, unless ``Agent.voice`` names one. None, the default, leaves it to the service.
      end_silence, prefix_padding: the service's turn detection, each from 0 to 10. None leaves it to the service.
      languages, keywords: hints for transcribing the caller.
      extra_setup: JSON fields to merge, unchecked, into the session's setup.
      ping_after: ping the service after hearing nothing for this long. Default 4.
      pong_timeout: give the session up if nothing arrives for this long after a ping. Default 5.

    A missing key or an unusable option raises ``ConfigError`` at construction.
    """

    key_scheme: ClassVar[KeyScheme]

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
    extra_setup: Mapping[str, Any] = attrs.Factory(dict)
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
            dump(merged({}, self.extra_setup))
        except (AttributeError, TypeError, ValueError):
            raise ConfigError(f"{type(self).__name__}.extra_setup must be a mapping of JSON values") from None
        self._upgrade = self.endpoint(self._url), self.key_scheme.headers(self._api_key, self._headers or {})

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.model!r})"

    @abstractmethod
    def endpoint(self, url: str | None) -> str:
        """The URL to connect to. ``url`` is the user's, already checked, or None. Called once, at construction."""

    @abstractmethod
    def setup_message(self, config: SessionConfig) -> Json:
        """The JSON message that opens a session. The codec sets ``ready`` once the service accepts it."""

    @abstractmethod
    def make_codec(self, config: SessionConfig, secrets: Iterable[str]) -> Codec:
        """A new codec for one session. Pass ``secrets``, the credentials in use, on to ``Codec``."""

    async def prepare(self) -> None:
        """Load the TLS certificates in a thread, if the default dialer will need them. Repeats return at once."""
        if self.dial is open_websocket and self._upgrade[0].lower().startswith("wss:"):
            await load_tls_context()

    def check(self, config: SessionConfig) -> None:
        """Raise ``ConfigError`` if ``config`` has an audio format that ``capabilities`` does not allow."""
        capabilities = self.capabilities
        if capabilities.input_for(config.input_format) != config.input_format:
            raise ConfigError(f"{self!r} cannot take {config.input_format}: use {capabilities.input_formats[0]}")
        if config.output_format not in capabilities.output_formats:
            raise ConfigError(f"{self!r} cannot speak in {config.output_format}: use {capabilities.output_formats[0]}")

    async def run(self, config: SessionConfig, listener: SessionListener) -> NoReturn:
        """Connect, send the setup, and hold the session until cancelled. Cancellation closes it within a second.

        Raises ``ProviderError`` if the connection is refused, closes or goes silent. The listener's exceptions come out
        unchanged.
        """
        url, headers = self._upgrade
        codec = self.make_codec(config, (value.split()[-1] for value in headers.values()))
        try:
            async with self.dial(url, headers) as socket:
                socket.send(dump(self.setup_message(config)))
                loss = await SocketSession(socket, codec, listener).run(self.ping_after, self.pong_timeout)
        except ConnectFailed as failure:
            loss = self._explain_refusal(failure)
        raise loss  # outside the except block, so that it is not chained to an error that quotes the service

    def _explain_refusal(self, failure: ConnectFailed) -> ProviderError:
        status = failure.status
        if status is None:
            return ProviderError(str(failure), permanent=failure.permanent)
        refused = f"the service refused the connection with HTTP {status}"
        if is_retryable(status):
            return ProviderError(refused, retry_after=failure.retry_after)
        suspect = f"the key ({self.key_scheme.variable})" if status in (401, 403) else "the url and the model"
        return ProviderError(f"{refused}: check {suspect}", permanent=True)

    def _refuse_unless(self, usable: bool, needs: str, *options: str) -> None:
        """Refuse options that were set but would do nothing."""
        for option in options:
            if not usable and getattr(self, option) not in (None, ()):
                raise ConfigError(f"{type(self).__name__}.{option} needs {needs}: change that, or leave it out")
