"""Drivers: tests for those of the docs' examples that define functions and have no test of their own.

A driver gets the example's module as ``example``. It may also name ``monkeypatch`` and ``autojump_clock``.
"""

import json
from types import SimpleNamespace
from urllib.parse import urlsplit
from xml.etree import ElementTree

import attrs
import pytest
import trio
from twilio.request_validator import RequestValidator

from brisvox import PCM_16K, Agent, load_report, open_call, serve
from brisvox.net.trio_ws import serve_trio_websocket
from brisvox.providers import LocalModels
from brisvox.testing import CallTool, FakeRealtime, ScriptedCaller, ScriptedProvider, dial_twilio, speak, transcribe
from tests.server.clients import HOST, connect, until

DRIVERS = {}
"""By page, and the name of a function that the example defines."""


def drives(page, function):
    def register(driver):
        DRIVERS[page, function] = driver
        return driver

    return register


def fake_the_provider(example, monkeypatch, script):
    """Connect the example's own ``OpenAIRealtime`` to a fake service in memory."""
    fake = FakeRealtime(script)
    monkeypatch.setattr(example, "provider", attrs.evolve(example.provider, dial=fake.dial))
    return fake


async def use_tools(agent, *tool_calls):
    """Have the model make these tool calls, one after another, and return the call's record of them."""
    caller = ScriptedCaller()
    provider = ScriptedProvider([*tool_calls, "Done."])
    async with open_call(caller, attrs.evolve(agent, greeting=None), provider) as call:
        await caller.say("Hello")
        assert await caller.hear() == "Done."
    return call.report.tools


@drives("README.md", "get_weather")
async def both_tools_answer(example, autojump_clock):
    weather, booking = await use_tools(
        example.agent, CallTool("get_weather", {"city": "Oslo"}), CallTool("book", {"name": "Ada", "guests": 2})
    )

    assert "Sunny" in weather.output
    assert "Booked as " in booking.output


@drives("calls.md", "answer")
async def a_call_is_printed_and_saved(example, monkeypatch, autojump_clock):
    fake_the_provider(example, monkeypatch, ["Welcome.", "Booked."])
    printed = []
    example.print = printed.append
    caller = ScriptedCaller()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(example.answer, caller)
        await caller.hear()
        await caller.say("A table")
        await caller.hear()
        caller.hang_up()

    assert printed == ["Welcome.", "A table", "Booked."]
    saved = await trio.Path(f"{caller.call_id}.json").read_text("utf-8")
    assert load_report(saved).end_reason == "caller_left"


class _ReadsTestSpeech:
    async def prepare(self):
        pass

    async def __call__(self, clip):
        return transcribe(clip)


class _MakesTestSpeech:
    voice = "tones"
    format = PCM_16K

    async def prepare(self):
        pass

    async def __call__(self, text):
        return speak(text, self.format)


@drives("local.md", "respond")
async def the_parrot_repeats_the_caller(example, autojump_clock):
    provider = LocalModels(speech_to_text=_ReadsTestSpeech(), chat=example.Parrot(), text_to_speech=_MakesTestSpeech())
    caller = ScriptedCaller()

    async with open_call(caller, Agent("You repeat."), provider):
        caller.type("Hello")
        assert await caller.hear() == "You said: Hello"


@drives("providers.md", "azure")
async def azure_gets_its_key_and_deployments(example, autojump_clock):
    fake = FakeRealtime(["Yes."])
    provider = attrs.evolve(example.azure("contoso", "azure-key"), dial=fake.dial)
    caller = ScriptedCaller()

    async with open_call(caller, Agent("You agree."), provider):
        await caller.say("Hello")
        assert await caller.hear() == "Yes."

    session = fake.session
    assert session.url == "wss://contoso.openai.azure.com/openai/v1/realtime?model=my-realtime-deployment"
    assert session.headers["api-key"] == "azure-key"
    assert "authorization" not in session.headers
    assert session.setup["audio"]["input"]["transcription"]["model"] == "my-transcribe-deployment"


@drives("server.md", "main")
async def the_printed_link_takes_a_call_and_stop_drains(example, monkeypatch):
    async def serve_on_a_free_port(handler, *, port, task_status):
        await serve(handler, port=0, max_lag=60, task_status=task_status)

    fake_the_provider(example, monkeypatch, ["Yes."])
    monkeypatch.setattr(example, "serve", serve_on_a_free_port)
    printed = []
    example.print = printed.append
    stop = trio.Event()

    with trio.fail_after(30):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(example.main, stop)
            await until(lambda: printed)
            link = urlsplit(printed[0])
            origin = {"Origin": f"http://{link.netloc}"}
            async with connect(link.port, f"/browser?{link.fragment}", {"type": "hello"}, origin) as socket:
                assert json.loads(await socket.get_message())["type"] == "ready"
                stop.set()  # a call that is running goes on
                await socket.send_message(json.dumps({"type": "text", "text": "Hello"}))
                assert await _drafted_text(socket) == "Yes."


async def _drafted_text(socket):
    while True:
        message = await socket.get_message()
        if isinstance(message, str) and json.loads(message)["type"] == "agent_drafted":
            return json.loads(message)["text"]


@drives("tools.md", "opening_hours")
async def the_restaurant_tools_answer_and_refuse(example, autojump_clock):
    monday, tuesday, booked, too_many = await use_tools(
        example.agent,
        CallTool("opening_hours", {"day": "2030-01-07"}),
        CallTool("opening_hours", {"day": "2030-01-08"}),
        CallTool("book", {"day": "2030-01-08"}),
        CallTool("book", {"day": "2030-01-08", "guests": 9}),
    )

    assert "closed" in monday.output
    assert "12:00 to 22:00" in tuesday.output
    assert booked.outcome == "succeeded"
    assert "2030-01-08" in booked.output
    assert too_many.outcome == "failed"
    assert "front desk" in too_many.output


@drives("tools.md", "find")
async def an_order_is_found(example, autojump_clock):
    agent = Agent("You track orders.", tools=[example.find_order])

    [record] = await use_tools(agent, CallTool("find_order", {"order": 7}))

    assert json.loads(record.output) == {"order": 7, "status": "shipped"}


@drives("tools.md", "check_pin")
async def only_the_right_pin_passes(example, autojump_clock):
    agent = Agent("You check PINs.", tools=[example.check_pin], state=lambda: SimpleNamespace(pin="1234"))

    for keys, output in ("1234", "true"), ("4321", "false"):
        caller = ScriptedCaller()
        async with open_call(caller, agent, ScriptedProvider([CallTool("check_pin"), "Done."])) as call:
            await caller.say("Hello")
            await trio.sleep(2)
            caller.press(keys)
            assert await caller.hear() == "Done."
        assert [record.output for record in call.report.tools] == [output]


@drives("transports.md", "answer")
async def a_twilio_stream_is_answered(example, monkeypatch):
    async def accept(request):
        await example.answer(await request.accept())

    fake_the_provider(example, monkeypatch, ["Yes"])
    caller = ScriptedCaller()

    async with trio.open_nursery() as nursery:
        server = await nursery.start(serve_trio_websocket, accept, HOST, 0)
        async with dial_twilio(f"ws://{HOST}:{server.port}/", caller):
            await caller.say("Hi")
            assert await caller.hear(within=20) == "Yes"
        nursery.cancel_scope.cancel()


@drives("transports.md", "webhook")
def only_a_signed_webhook_gets_a_stream(example):
    form = {"From": "+15550100", "To": "+15550199"}
    signature = RequestValidator("token").compute_signature("https://voice.example.com/voice", form)

    stream = ElementTree.fromstring(example.webhook("token", list(form.items()), signature)).find("Connect/Stream")

    assert stream.get("url") == "wss://voice.example.com/media"
    assert {each.get("name"): each.get("value") for each in stream} == {"from": form["From"], "to": form["To"]}
    with pytest.raises(PermissionError):
        example.webhook("another token", list(form.items()), signature)


@drives("extending.md", "dial_with_token")
async def each_session_gets_a_fresh_token(example):
    async def fetch_token():
        return "fresh"

    fake = FakeRealtime()
    async with fake.listen() as url:
        provider = fake.provider(url=url, dial=example.dial_with_token(fetch_token))
        async with open_call(ScriptedCaller(), Agent("You agree."), provider):
            session = await fake.wait_for_session()

    assert session.headers["authorization"] == "Bearer fresh"
