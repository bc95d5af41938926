"""The HTTP client of a chat endpoint. ``httpx2`` is imported late, because that is slow."""

from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING

import trio

from brisvox.errors import ProviderError
from brisvox.net._http_client import with_own_lookups
from brisvox.net._tls import tls_context

if TYPE_CHECKING:
    import httpx2

CONNECT_TIMEOUT = 5.0
_IDLE_TIMEOUT = 60.0  # longer than most turns, and shorter than routers remember a quiet connection
_MAX_BODY = 1024 * 1024
_BODY_TIMEOUT = 2.0


@cache
def load_client() -> None:
    """Do the client's slow imports and build its TLS context, which would stall every call if left to a request."""
    import httpx2

    httpx2.AsyncHTTPTransport(verify=tls_context("https"))  # imports httpcore2


def new_client(url: str, headers: Mapping[str, str]) -> "httpx2.AsyncClient":
    import httpx2

    try:
        client = httpx2.AsyncClient(
            headers=headers,
            verify=tls_context("https"),
            timeout=httpx2.Timeout(None, connect=CONNECT_TIMEOUT),
            limits=httpx2.Limits(keepalive_expiry=_IDLE_TIMEOUT),
            trust_env=url.startswith("https:"),  # plain HTTP is nearby, and not for a proxy to read
        )
    except (ImportError, ValueError, httpx2.InvalidURL):
        problem = "the proxy named in the environment cannot be used to reach the chat endpoint"
        raise ProviderError(problem, permanent=True) from None
    return with_own_lookups(client)


async def read_some(response: "httpx2.Response") -> bytes:
    """As much of a body as comes in two seconds, up to about a megabyte."""
    body = bytearray()
    with trio.move_on_after(_BODY_TIMEOUT) as reading:
        async for part in response.aiter_bytes():
            if len(body) < _MAX_BODY:
                body += part
            else:
                reading.cancel()  # a break would leave httpx2's nested generators to the garbage collector
    return bytes(body)
