"""Whole calls in which every hop is a real socket."""

from functools import partial

import trio

from brisvox import Agent, CallOptions, open_call, serve
from brisvox.audio import MULAW, PCM_24K
from brisvox.testing import FakeGemini, FakeRealtime, ScriptedCaller, dial_twilio
from tests.call.kit import words


async def test_a_phone_call_moves_from_openai_to_gemini_with_its_history():
    openai, gemini, caller = FakeRealtime(["Hi Ada"]), FakeGemini(["Ada"]), ScriptedCaller()
    async with openai.listen() as openai_url, gemini.listen() as gemini_url, trio.open_nursery() as nursery:

        async def answer(transport):
            providers = [openai.provider(url=openai_url), gemini.provider(url=gemini_url)]
            options = CallOptions(reconnect_backoff=0.01)
            async with open_call(transport, Agent("You remember names."), providers, options=options) as call:
                await call.wait()

        server = await nursery.start(partial(serve, answer, port=0, auth=False))
        async with dial_twilio(f"ws://127.0.0.1:{server.port}/twilio", caller):
            await caller.say("I am Ada")
            assert await caller.hear() == "Hi Ada"
            openai.refuse_connects(100)
            openai.session.abort()
            await caller.say("Who am I?")
            assert await caller.hear() == "Ada"
        nursery.cancel_scope.cancel()

    assert words(gemini.session.conversation) == ["I am Ada", "Hi Ada", "Who am I?", "Ada"]
    assert (openai.session.model.output_format, gemini.session.model.output_format) == (MULAW, PCM_24K)
    assert not gemini.refusals
