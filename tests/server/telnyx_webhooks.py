"""Webhooks as Telnyx signs them, with the library that its SDK uses."""

import base64
import time
from urllib.parse import urlencode

from nacl.signing import SigningKey

from tests.server.clients import CALL, fetch

KEY = SigningKey(bytes(range(32)))
PUBLIC_KEY = base64.b64encode(bytes(KEY.verify_key)).decode()
BODY = urlencode(CALL)


def signed(body=BODY, age=0, key=KEY):
    timestamp = str(int(time.time()) - age)
    signature = key.sign(f"{timestamp}|{body}".encode()).signature
    return {"telnyx-timestamp": timestamp, "telnyx-signature-ed25519": base64.b64encode(signature).decode()}


async def telnyx_webhook(port, body=BODY, query="", age=0):
    return await fetch(port, f"/telnyx/voice{query}", signed(body, age), body=body)
