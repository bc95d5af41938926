"""Has the HTTP client connect as the WebSocket dialers do.

httpx2 has no public way to choose how its pools connect, so this module uses private names. It imports the library
late, because that is slow and its users do it in a thread.
"""

from math import inf
from typing import TYPE_CHECKING, Any

import trio

from brisvox.net._tcp import open_tcp

if TYPE_CHECKING:
    import httpcore2
    import httpx2


def with_own_lookups(client: "httpx2.AsyncClient") -> "httpx2.AsyncClient":
    """``client``, changed to reach every host and proxy through ``open_tcp``."""
    transports: list[Any] = [client._transport, *client._mounts.values()]
    for transport in filter(None, transports):
        transport._pool._network_backend = _Backend()
    return client


class _Backend:
    """As much of ``httpcore2.AsyncNetworkBackend`` as a client without retries or socket options uses."""

    async def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,  # noqa: ASYNC109 - the library's signature
        **_: object,
    ) -> "httpcore2.AsyncNetworkStream":
        import httpcore2
        from httpcore2._backends.trio import TrioStream

        try:
            with trio.fail_after(inf if timeout is None else timeout):
                return TrioStream(await open_tcp(host, port))
        except trio.TooSlowError as error:
            raise httpcore2.ConnectTimeout from error
        except OSError as error:
            raise httpcore2.ConnectError(str(error)) from error
