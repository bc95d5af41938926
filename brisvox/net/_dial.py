"""What both dialers do alike: check the request, reach the host directly or by proxy, and word each failure."""

import ssl
import urllib.request
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import asynccontextmanager

import trio
from websockets.exceptions import InvalidProxy, InvalidURI, SecurityError
from websockets.http11 import Response
from websockets.proxy import Proxy, parse_proxy, prepare_connect_request
from websockets.streams import StreamReader
from websockets.uri import WebSocketURI, parse_uri

from brisvox.net._checks import is_header_name, is_header_value, retry_after, split_url
from brisvox.net._socket import ConnectFailed
from brisvox.net._tcp import open_tcp

MAX_MESSAGE = 16 * 2**20
OPEN_TIMEOUT = 30.0

# URLs and headers hold keys, and the libraries quote them. So no error here repeats or chains a library's.


def check_request(url: str, headers: Mapping[str, str]) -> WebSocketURI:
    for name, value in headers.items():
        if not is_header_name(name):
            raise ConnectFailed("a header's name has a character that HTTP does not allow", permanent=True)
        if not is_header_value(value):
            problem = f"the {name} header must be printable ASCII and not empty: look for a stray space or line break"
            raise ConnectFailed(problem, permanent=True)
    try:
        uri = parse_uri(url)
        uri.host.encode("idna")
    except (InvalidURI, ValueError):
        uri = None
    if uri is None or split_url(url, "ws", "wss") is None:
        raise ConnectFailed("the URL must look like wss://host/path or ws://host:port/path", permanent=True)
    if uri.user_info:
        raise ConnectFailed("the URL holds a user name: send credentials in a header instead", permanent=True)
    return uri


@asynccontextmanager
async def connecting(uri: WebSocketURI) -> AsyncIterator[trio.SocketStream]:
    """A TCP stream to the host, for the block to shake hands on.

    If the block fails or takes too long, the stream is closed, and a fault of the network becomes ``ConnectFailed``.
    """
    proxy = _proxy_for(uri)
    route = f"{uri.host}:{uri.port}" + (f" through the proxy {proxy.host}:{proxy.port}" if proxy else "")
    try:
        with trio.fail_after(OPEN_TIMEOUT):
            stream = await open_tcp((proxy or uri).host, (proxy or uri).port)
            try:
                if proxy:
                    await _tunnel(stream, proxy, uri)
                yield stream
            except BaseException:
                await trio.aclose_forcefully(stream)
                raise
    except (OSError, trio.BrokenResourceError, trio.TooSlowError) as error:
        raise _failure(route, error) from None


async def read_response(receive: Callable[[], Awaitable[bytes | bytearray]]) -> tuple[Response, bytes]:
    """The head of an HTTP response, and the bytes behind it."""
    reader = StreamReader()
    parser = Response.parse(reader.read_line, reader.read_exact, reader.read_to_eof, proxy=True)  # that is: no body
    while data := await receive():
        reader.feed_data(data)
        try:
            next(parser)
        except StopIteration as parsed:
            return parsed.value, bytes(reader.buffer)
        except (ValueError, EOFError, SecurityError):
            break
    raise ConnectionError("no valid HTTP response came")


def not_upgraded(
    uri: WebSocketURI, status: int | None = None, headers: Iterable[tuple[str, str]] = ()
) -> ConnectFailed:
    wait = max((retry_after(value) for name, value in headers if name.lower() == "retry-after"), default=0.0)
    answer = "no valid WebSocket handshake" if status is None else f"HTTP {status} instead of a WebSocket"
    return ConnectFailed(f"{uri.host}:{uri.port} answered with {answer}", status=status, retry_after=wait)


def _proxy_for(uri: WebSocketURI) -> Proxy | None:
    address = urllib.request.getproxies_environment().get("https") if uri.secure else None
    if not address or urllib.request.proxy_bypass(f"{uri.host}:{uri.port}"):
        return None
    try:
        proxy = parse_proxy(address if "://" in address else f"http://{address}")
        proxy.host.encode("idna")
    except (InvalidProxy, ValueError):
        proxy = None
    if proxy is None or proxy.scheme != "http":
        raise ConnectFailed("HTTPS_PROXY must look like http://[user:password@]host:port", permanent=True)
    return proxy


async def _tunnel(stream: trio.SocketStream, proxy: Proxy, uri: WebSocketURI) -> None:
    await stream.send_all(prepare_connect_request(proxy, uri, user_agent_header=None))
    response, _ = await read_response(stream.receive_some)  # no bytes follow it, as the client begins TLS
    status = response.status_code
    if not 200 <= status < 300:
        # Not given as ``status``: a proxy's 403 says nothing about the key.
        problem = f"the proxy {proxy.host}:{proxy.port} refused a tunnel to {uri.host}:{uri.port} with HTTP {status}"
        raise ConnectFailed(f"{problem}: check HTTPS_PROXY and NO_PROXY", permanent=status in (403, 407))


def _failure(route: str, error: BaseException) -> ConnectFailed:
    if isinstance(error, trio.TooSlowError):
        return ConnectFailed(f"could not connect to {route}: no answer in {OPEN_TIMEOUT:g} s")
    while cause := error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__:
        error = cause  # Trio wraps what the system said
    if isinstance(error, ssl.SSLCertVerificationError):
        problem = f"the certificate of {route} is not trusted ({error.verify_message.rstrip('.')})"
        return ConnectFailed(f"{problem}: check the URL, or name its authority in SSL_CERT_FILE", permanent=True)
    if isinstance(error, ssl.SSLError):
        return ConnectFailed(f"could not connect to {route}: TLS failed ({error.reason})")
    return ConnectFailed(f"could not connect to {route}: {error}")
