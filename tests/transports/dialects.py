"""What each kind of far end sends, and what it would accept from us. A message is (bytes, whether binary)."""

import base64
import json
import struct
import uuid
from itertools import count

from brisvox.transports import AudioSocketTransport, BrowserTransport, TelnyxTransport, TwilioTransport

ACCOUNT_SID, CALL_SID, STREAM_SID = "AC" + "1" * 32, "CA" + "2" * 32, "MZ" + "3" * 32
CALL_CONTROL_ID = "v3:MdI91X4lWFEs7IgbBEOT9M4Aigo-Y08M0_WWZFISt1Yw"
USER_ID = "3e6f995f-0000-4705-9741-53b116d28237"
CALL_UUID = uuid.UUID(int=7)


def text(**members):
    return json.dumps(members).encode(), False


class Carrier:
    def __init__(self, **start):
        self.start, self.chunks = start, count(1)

    def event(self, name, body):
        return text(event=name, **{name: body}, **self.names)

    def opening(self):
        return [text(event="connected", version="1.0.0"), self.event("start", {**self.usual_start, **self.start})]

    def audio(self, audio, **media):
        payload, chunk = base64.b64encode(audio).decode(), str(next(self.chunks))
        return self.event("media", {"track": "inbound", "chunk": chunk, "timestamp": "20", "payload": payload, **media})

    def digit(self, digit):
        return self.event("dtmf", {"digit": digit})

    def mark(self, name):
        return self.event("mark", {"name": name})

    def goodbye(self):
        return self.event("stop", {})

    def unknown(self):
        return text(event="novelty")

    def junk(self):
        return [
            (b'{"event":"media","media":', False),
            (b"\xff\xfe", True),
            (b'{"event":"mark","mark":{"name":"\xff"}}', True),
            (b'{"event":"mark","deep":' + b"[" * 3000, False),
            text(event="media"),
            self.event("media", {"payload": "not base64!"}),
            self.event("media", {"payload": "é"}),
            self.event("media", {"payload": 5}),
            self.digit("55"),
            self.digit(""),
        ]

    def understand(self, data, binary):
        assert not binary
        message = json.loads(data)
        event = message.pop("event")
        body = message.pop(event, None)
        assert message == self.address
        if event == "media":
            assert body.keys() == {"payload"}
            audio = base64.b64decode(body["payload"], validate=True)
            assert len(audio) >= self.shortest
            return "audio", audio
        assert (event, body and body.keys()) in [("mark", {"name"}), ("clear", None)]
        return event, body and body["name"]


class Twilio(Carrier):
    name, transport, shortest = "twilio", TwilioTransport, 1
    names = address = {"streamSid": STREAM_SID}  # noqa: RUF012

    @property
    def usual_start(self):
        media_format = {"encoding": "audio/x-mulaw", "sampleRate": 8000, "channels": 1}
        return {"accountSid": ACCOUNT_SID, "callSid": CALL_SID, "mediaFormat": media_format, **self.names}


class Telnyx(Carrier):
    name, transport, shortest = "telnyx", TelnyxTransport, 160
    names, address = {"stream_id": "s1"}, {}

    @property
    def usual_start(self):
        media_format = {"encoding": "PCMU", "sample_rate": 8000, "channels": 1}
        return {"user_id": USER_ID, "call_control_id": CALL_CONTROL_ID, "media_format": media_format}


class Browser:
    name, transport = "browser", BrowserTransport

    def __init__(self, **hello):
        self.hello = hello

    def opening(self):
        return [text(type="hello", **self.hello)]

    def audio(self, audio):
        return audio, True

    def digit(self, digit):
        return text(type="digit", digit=digit)

    def mark(self, name):
        return text(type="mark", name=name)

    def goodbye(self):
        return None

    def unknown(self):
        return text(type="novelty")

    def junk(self):
        broken = [(b"{", False), (b"[]", False), (b'{"type":"mark","deep":' + b"[" * 3000, False), text(type="mark")]
        return [*broken, self.digit("x"), text(type="text", text=" "), text(type="text", text="x" * 2001)]

    def understand(self, data, binary):
        if binary:
            assert len(data) % 2 == 0
            return "audio", data
        message = json.loads(data)
        return (message["type"], message.get("name")) if message["type"] in ("mark", "clear") else ("event", message)


def frame(kind, payload=b""):
    return struct.pack(">BH", kind, len(payload)) + payload, True


class AudioSocket:
    name, transport = "audiosocket", AudioSocketTransport

    def opening(self):
        return [frame(0x01, CALL_UUID.bytes)]

    def audio(self, audio):
        return frame(0x10, audio)

    def digit(self, digit):
        return frame(0x03, digit.encode())

    def goodbye(self):
        return frame(0x00)

    def unknown(self):
        return frame(0x42)

    def junk(self):
        return [frame(0x42, b"??"), frame(0x10), frame(0x03, b"\xff"), self.digit("12"), *self.opening()]

    def understand(self, data, binary):
        if data == b"\0\0\0":
            return "end", None
        assert (data[:3], len(data)) == (b"\x10\x01\x40", 323)
        return "audio", data[3:]


OVER_WEBSOCKET = [Twilio, Telnyx, Browser]
EVERY = [*OVER_WEBSOCKET, AudioSocket]
