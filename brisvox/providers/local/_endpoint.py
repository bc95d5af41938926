"""The chat stage for any OpenAI-compatible endpoint: Ollama, llama.cpp, vLLM, or a hosted one."""

import os
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import trio

from brisvox._tasks import offload
from brisvox.errors import ConfigError, ProviderError
from brisvox.net._checks import is_retryable, is_visible_ascii, split_url
from brisvox.net._http_client import with_own_lookups
from brisvox.net._tls import tls_context
from brisvox.providers.local._completion import Completion, encode_request
from brisvox.providers.local._stages import ChatRequest, ChatResult

if TYPE_CHECKING:
    import httpx2

CONNECT_TIMEOUT = 5.0
ANSWER_TIMEOUT = 120.0
MAX_ANSWER_BYTES = 8 * 1024 * 1024
KEY_VARIABLE = "BRISVOX_CHAT_API_KEY"

_REMEDIES = {
    400: "check that the model is named and, if the agent has tools, that it can call them",
    401: f"set {KEY_VARIABLE} to a key that it accepts",
    402: "check the account's credit",
    403: f"check that the key in {KEY_VARIABLE} may use this model",
    404: "check the model's name, and the URL, which usually ends in /v1",
}


@cache
def _load_http_client() -> None:
    """Do the client's slow imports and build its TLS context, which would stall every call if left to a request."""
    import httpx2

    httpx2.AsyncHTTPTransport(verify=tls_context("https"))  # imports httpcore2


def _completions_url(url: str) -> str:
    parts = split_url(url, "http", "https")
    if parts is None:
        raise ConfigError("a chat endpoint's URL must be http:// or https://, such as http://localhost:11434/v1")
    base = parts.path.rstrip("/").removesuffix("/chat/completions") if parts.path.strip("/") else "/v1"
    return parts._replace(path=f"{base}/chat/completions").geturl()


class ChatEndpoint:
    """A ``Chat`` stage for any server that streams OpenAI's chat completions.

    ``url`` is the API's base, such as ``http://localhost:11434/v1``. A server of one model may need no ``model``.
    ``api_key`` defaults to ``BRISVOX_CHAT_API_KEY``; ``OPENAI_API_KEY`` is never read, since this server may not be
    OpenAI's. A malformed URL or key raises ``ConfigError``.
    """

    calls_tools = True

    def __init__(self, url: str, model: str | None = None, *, api_key: str | None = None) -> None:
        self._url = _completions_url(url)
        self._model = model
        self.model = model or "default"
        self._label = f"the chat endpoint at {urlsplit(url).netloc.rpartition('@')[2]}"
        key = (os.environ.get(KEY_VARIABLE, "") if api_key is None else api_key).strip()
        if key and not is_visible_ascii(key):
            raise ConfigError("the chat endpoint's key holds characters that no key has: copy it again")
        self._headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})

    async def prepare(self) -> None:
        """Load the HTTP client in a thread. The server is not contacted."""
        await offload(_load_http_client)

    async def respond(self, request: ChatRequest, write: Callable[[str], None]) -> ChatResult:
        """Make one request, and pass its text to ``write`` as it comes. Cancellation closes the connection.

        It has 5 s to connect and 120 s in all. Any failure raises ``ProviderError``, which is permanent if a retry
        would be refused too, and which never quotes the server.
        """
        import httpx2

        client = httpx2.AsyncClient(
            headers=self._headers,
            verify=tls_context("https"),
            timeout=httpx2.Timeout(None, connect=CONNECT_TIMEOUT),
            trust_env=self._url.startswith("https:"),  # plain HTTP is nearby, and not for a proxy to read
        )
        try:
            with trio.fail_after(ANSWER_TIMEOUT):
                async with (
                    with_own_lookups(client),
                    client.sse(self._url, method="POST", content=encode_request(request, self._model)) as events,
                ):
                    self._check(events.response)
                    return await self._read(events, write)
        except trio.TooSlowError:
            raise ProviderError(f"{self._label} did not finish its answer in {ANSWER_TIMEOUT:g} s") from None
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            raise ProviderError(f"cannot connect to {self._label}: check that it is running, and its URL") from error
        except httpx2.HTTPError as error:
            raise ProviderError(f"{self._label} failed during its answer ({type(error).__name__})") from error

    def _check(self, response: "httpx2.Response") -> None:
        # A refusal's body is left unread, since it may quote the key or the conversation.
        status = response.status_code
        if status != 200:
            transient = is_retryable(status)
            remedy = _REMEDIES.get(status, "see its log" if transient else "check the URL, and see its log")
            raise ProviderError(f"{self._label} answered HTTP {status}: {remedy}", permanent=not transient)
        if not response.headers.get("content-type", "").lower().startswith("text/event-stream"):
            raise ProviderError(f"{self._label} does not stream chat completions: check the URL", permanent=True)

    async def _read(self, events: "httpx2.EventSource", write: Callable[[str], None]) -> ChatResult:
        completion = Completion()
        with trio.CancelScope() as reading:
            async for event in events:
                if events.response.num_bytes_downloaded > MAX_ANSWER_BYTES:
                    raise ProviderError(f"{self._label} sent an answer of over {MAX_ANSWER_BYTES >> 20} MB")
                write(completion.feed(event.data))
                if completion.done:
                    reading.cancel()  # a break would leave httpx2's nested generators to the garbage collector
        return completion.result()
