"""Answer Twilio's media streams from a trio-websocket server of your own.

    export OPENAI_API_KEY=... TWILIO_AUTH_TOKEN=...
    python examples/embed_trio_websocket.py wss://voice.example.com/media

The argument is the public URL that your TwiML's <Stream> names; a proxy passes it on to port 8080 here. A fixed URL
has a fixed signature, which anyone who has seen it can replay. `brisvox serve` closes that gap with a token per call.
"""

import logging
import os
import sys
from functools import partial

import trio
from trio_websocket import WebSocketRequest

from brisvox import Agent, CallEnded, CallerStarted, Provider, open_call
from brisvox.net.trio_ws import serve_trio_websocket
from brisvox.providers import OpenAIRealtime
from brisvox.transports import TwilioTransport
from brisvox.transports.twilio import valid_signature

agent = Agent(instructions="You answer a bakery's phone. Be brief.", greeting="Welcome the caller.")


async def answer(request: WebSocketRequest, *, provider: Provider, url: str, auth_token: str) -> None:
    signature = dict(request.headers).get(b"x-twilio-signature", b"").decode("latin-1")
    if not valid_signature(auth_token, url, [], signature):
        await request.reject(403, body=b"The signature is missing or wrong.\n")
        return
    try:
        transport = await TwilioTransport.accept(await request.accept())
        async with open_call(transport, agent, provider) as call:
            async for event in call.events():
                match event:
                    case CallerStarted(barge_in=True):
                        print(f"{call.id}: interrupted")
                    case CallEnded(reason, report):
                        print(f"{call.id}: {reason} after {report.seconds:.0f} s")
    except Exception:  # one that escaped would stop the server, and every other call with it
        logging.getLogger(__name__).exception("a call failed")


async def main(url: str, auth_token: str) -> None:
    handler = partial(answer, provider=OpenAIRealtime(), url=url, auth_token=auth_token)
    # This is trio_websocket.serve_websocket, hardened so that no peer can end more than its own connection.
    await serve_trio_websocket(handler, "127.0.0.1", 8080)


if __name__ == "__main__":
    if len(sys.argv) != 2 or not (os.environ.get("TWILIO_AUTH_TOKEN") and os.environ.get("OPENAI_API_KEY")):
        sys.exit(__doc__)
    trio.run(main, sys.argv[1], os.environ["TWILIO_AUTH_TOKEN"])
