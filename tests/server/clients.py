"""Plain clients for a server on loopback, and a handler that needs no provider."""

import base64
import json
from contextlib import asynccontextmanager
from functools import partial
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit
from xml.etree import ElementTree

import trio
from trio_websocket import open_websocket_url
from twilio.request_validator import RequestValidator

from brisvox import serve
from brisvox.server import Credentials

HOST = "127.0.0.1"
PUBLIC = "https://voice.example.com"
TWILIO_TOKEN, TELNYX_TOKEN, BROWSER_TOKEN = "twilio-auth-token", "telnyx-shared-token", "browser-link-token"
CREDENTIALS = Credentials(
    twilio_auth_token=TWILIO_TOKEN,
    telnyx_token=TELNYX_TOKEN,
    browser_token=BROWSER_TOKEN,
    telnyx_api_key=None,
    telnyx_public_key=None,
)
CALL = {"CallSid": "CA1", "From": "+15550100", "To": "+15550199"}
UPGRADE = {
    "Upgrade": "websocket",
    "Connection": "Upgrade",
    "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ==",
    "Sec-WebSocket-Version": "13",
}


class Echo:
    """A handler that plays each caller's audio back."""

    def __init__(self):
        self.transports = []

    async def __call__(self, transport):
        self.transports.append(transport)
        await transport.run(type("Listener", (), {"audio": staticmethod(transport.send_audio)})())


async def start(nursery, handler=None, *, credentials=CREDENTIALS, **options):
    # A crowded test machine must not count as overload.
    options = {"port": 0, "public_url": PUBLIC, "max_lag": 60, **options}
    return await nursery.start(partial(serve, handler or Echo(), credentials=credentials, **options))


async def until(condition, seconds=20):
    with trio.fail_after(seconds):
        while not condition():  # noqa: ASYNC110
            await trio.sleep(0.01)


class Reply(NamedTuple):
    status: int
    headers: dict
    text: str


async def read_reply(stream):
    data = b""
    with trio.fail_after(20):
        while not data.startswith(b"HTTP/1.1 101") and (more := await stream.receive_some()):
            data += more
    head, _, body = data.decode(errors="replace").partition("\r\n\r\n")
    status, *lines = head.split("\r\n")
    return Reply(int(status.split()[1]), {k.lower(): v for k, v in (line.split(": ", 1) for line in lines)}, body)


async def send(port, data):
    async with await trio.open_tcp_stream(HOST, port) as stream:
        await stream.send_all(data)
        return await read_reply(stream)


async def fetch(port, target, headers=(), *, body=None, method=None):
    headers = {"Host": f"{HOST}:{port}", **dict(headers)} | ({} if body is None else {"Content-Length": len(body)})
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    method = method or ("GET" if body is None else "POST")
    return await send(port, f"{method} {target} HTTP/1.1\r\n{lines}\r\n{body or ''}".encode())


async def upgrade(port, target, headers=()):
    return await fetch(port, target, UPGRADE | dict(headers))


def signed(url, fields=(), token=TWILIO_TOKEN):
    """The header as Twilio's own library computes it."""
    return {"X-Twilio-Signature": RequestValidator(token).compute_signature(url, dict(fields))}


async def webhook(port, call=CALL):
    return await fetch(port, "/twilio/voice", signed(f"{PUBLIC}/twilio/voice", call), body=urlencode(call))


def stream_of(reply):
    assert reply.status == 200, reply
    return ElementTree.fromstring(reply.text).find("Connect/Stream")


def stream_path(reply):
    return urlsplit(stream_of(reply).get("url")).path


@asynccontextmanager
async def connect(port, path, opening, headers=()):
    async with open_websocket_url(f"ws://{HOST}:{port}{path}", extra_headers=list(dict(headers).items())) as socket:
        await socket.send_message(json.dumps(opening))
        yield socket


def twilio_stream(port, path="/twilio", call=CALL, headers=()):
    parameters = {"from": call["From"], "to": call["To"]}
    start = {"streamSid": "MZ1", "accountSid": "AC1", "callSid": call["CallSid"], "customParameters": parameters}
    return connect(port, path, {"event": "start", "start": start}, headers)


def telnyx_stream(port, path, headers=()):
    start = {"call_control_id": "v3:abc", "from": CALL["From"], "media_format": {"encoding": "PCMU"}}
    return connect(port, path, {"event": "start", "start": start}, headers)


async def echoes(socket):
    payload = base64.b64encode(bytes(range(160))).decode()
    await socket.send_message(json.dumps({"event": "media", "media": {"payload": payload}}))
    with trio.fail_after(20):
        return json.loads(await socket.get_message())["media"]["payload"] == payload
