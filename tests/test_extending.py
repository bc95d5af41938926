"""A transport, providers, local stages and a VAD, written from exported names alone, each hold a whole call."""

import ast
import base64
import inspect
import json
from collections import deque
from contextlib import aclosing, asynccontextmanager
from importlib import import_module
from pathlib import Path

import pytest
import trio

from brisvox import (
    PCM_16K,
    Agent,
    AgentTurn,
    CallerInfo,
    CallerTurn,
    Clip,
    ProviderError,
    ToolCall,
    ToolUse,
    Transport,
    TransportCapabilities,
    open_call,
    tool,
)
from brisvox.listening import Listening
from brisvox.net import socket_pair
from brisvox.providers import (
    AgentAudio,
    AgentText,
    AnswerTools,
    CallerText,
    Codec,
    CommitTurn,
    KeyScheme,
    Provider,
    ProviderCapabilities,
    RequestResponse,
    ResponseDone,
    ResponseStarted,
    SocketProvider,
    StartTurn,
    ToolCalled,
    TurnCommitted,
)
from brisvox.providers.local import ChatResult, LocalModels
from brisvox.testing import speak, transcribe

FRAME_SECONDS = 0.02
FRAME_SIZE = PCM_16K.size(FRAME_SECONDS)
STORY = "Once upon a time there was a story that went on for far too long."
FORECAST_CALL = ("forecast", '{"city": "Oslo"}')
CAPABILITIES = ProviderCapabilities(input_formats=(PCM_16K,), output_formats=(PCM_16K,), server_vad=False)


def answer_to(text):
    """Every model here answers the same way: with words, or with None to call the tool."""
    if text == "story":
        return STORY
    return None if text == "weather" else f"It is {json.loads(text)}."


class Intercom(Transport):
    """A microphone and a loudspeaker, each of which moves one frame every 20 ms."""

    def __init__(self):
        capabilities = TransportCapabilities(input_format=PCM_16K, output_format=PCM_16K)
        super().__init__(capabilities, CallerInfo(transport="intercom"))
        self.played = bytearray()
        self.closed = False
        self._microphone = bytearray()
        self._queued = bytearray()
        self._marks = deque()  # each with the length that ``played`` must reach

    def say(self, text):
        self._microphone += speak(text, PCM_16K).audio

    async def run(self, listener):
        while True:
            await trio.sleep(FRAME_SECONDS)
            self.played += self._queued[:FRAME_SIZE]
            del self._queued[:FRAME_SIZE]
            while self._marks and self._marks[0][0] <= len(self.played):
                listener.mark(self._marks.popleft()[1])
            listener.audio(bytes(self._microphone[:FRAME_SIZE]).ljust(FRAME_SIZE, b"\0"))
            del self._microphone[:FRAME_SIZE]

    def send_audio(self, audio, mark=None):
        self._queued += audio
        if mark is not None:
            self._marks.append((len(self.played) + len(self._queued), mark))

    def clear(self):
        self._queued.clear()
        self._marks.clear()

    async def aclose(self):
        self.closed = True


def response_signals(request_id, words):
    response_id = f"response-{request_id}"
    yield ResponseStarted(response_id, request_id)
    if words is None:
        yield ToolCalled(response_id, ToolCall(f"call-{request_id}", *FORECAST_CALL))
    else:
        yield AgentText(response_id, f"item-{request_id}", words)
        yield AgentAudio(response_id, f"item-{request_id}", speak(words, PCM_16K).audio)
    yield ResponseDone(response_id)


class RuleSession:
    congested = False

    def __init__(self, outbox):
        self._outbox = outbox
        self._audio = bytearray()
        self._turns = 0
        self._latest = ""

    def send_audio(self, audio):
        self._audio += audio

    def send(self, command):
        match command:
            case StartTurn():
                self._audio.clear()
            case CommitTurn():
                self._turns += 1
                self._latest = transcribe(Clip(bytes(self._audio), PCM_16K))
                self._outbox.send_nowait(TurnCommitted(f"turn-{self._turns}"))
                self._outbox.send_nowait(CallerText(f"turn-{self._turns}", self._latest))
            case AnswerTools(answers):
                self._latest = answers[-1].output
            case RequestResponse(request_id):
                for signal in response_signals(request_id, answer_to(self._latest)):
                    self._outbox.send_nowait(signal)


class RuleProvider(Provider):
    name = "rules"
    model = "rules-1"
    capabilities = CAPABILITIES

    async def run(self, config, listener):
        outbox, signals = trio.open_memory_channel(64)
        listener.ready(RuleSession(outbox))
        async for signal in signals:
            listener.signal(signal)


class AcmeCodec(Codec):
    def encode_audio(self, audio):
        return b'{"audio": "%b"}' % base64.b64encode(audio)

    def encode(self, command):
        match command:
            case CommitTurn():
                return [{"commit": True}]
            case AnswerTools(answers):
                return [{"result": answers[-1].output}]
            case RequestResponse(request_id):
                return [{"respond": request_id}]
        return []

    def decode(self, message):
        match json.loads(message):
            case {"accepted": True}:
                self.ready = True
            case {"turn": turn, "heard": text}:
                self.signals.extend([TurnCommitted(turn), CallerText(turn, text)])
            case {"request": request_id, "words": words}:
                self.signals.extend(response_signals(request_id, words))

    def explain_close(self, code, reason):
        return ProviderError(f"closed with {code}: {self.safe_code(reason)}")


class Acme(SocketProvider):
    name = "acme"
    model = "acme-1"
    key_scheme = KeyScheme("ACME_API_KEY", "Authorization", "Bearer ")
    capabilities = CAPABILITIES

    def endpoint(self, url):
        return url or "ws://127.0.0.1/acme"

    def setup_message(self, config):
        return {"instructions": config.instructions}

    def make_codec(self, config, secrets):
        return AcmeCodec(secrets)


async def serve_acme(socket):
    audio = bytearray()
    latest = ""
    while True:
        message, _ = await socket.receive()
        match json.loads(message):
            case {"instructions": _}:
                socket.send(b'{"accepted": true}')
            case {"audio": data}:
                audio += base64.b64decode(data)
            case {"commit": True}:
                latest = transcribe(Clip(bytes(audio), PCM_16K))
                audio.clear()
                socket.send(json.dumps({"turn": f"turn-{latest}", "heard": latest}).encode())
            case {"result": output}:
                latest = output
            case {"respond": request_id}:
                socket.send(json.dumps({"request": request_id, "words": answer_to(latest)}).encode())


@asynccontextmanager
async def dial_acme(url, headers):
    assert headers == {"Authorization": "Bearer acme-key"}
    near, far = socket_pair()
    async with aclosing(near), trio.open_nursery() as nursery:
        nursery.start_soon(serve_acme, far)
        yield near
        nursery.cancel_scope.cancel()


class NeedsNoLoading:
    async def prepare(self):
        pass


class ToneReader(NeedsNoLoading):
    async def __call__(self, clip):
        return transcribe(clip)


class RuleChat(NeedsNoLoading):
    model = "rules-1"
    calls_tools = True

    async def respond(self, request, write):
        latest = request.entries[-1]
        words = answer_to(latest.output if isinstance(latest, ToolUse) else latest.text)
        if words is None:
            return ChatResult(tool_calls=(FORECAST_CALL,))
        write(words)
        return ChatResult()


class WholeAnswer:
    def __init__(self):
        self._text = ""

    def feed(self, text):
        self._text += text
        return []

    def flush(self):
        return [self._text] if self._text else []


class ToneVoice(NeedsNoLoading):
    voice = "tones"
    format = PCM_16K

    async def __call__(self, text):
        return speak(text, PCM_16K)


class AnySound(NeedsNoLoading):
    """A VAD for PCM, to which all but digital silence is speech."""

    def stream(self, format, on_frame, count):
        return AnySoundStream(format, on_frame)


class AnySoundStream:
    def __init__(self, format, on_frame):
        self._format = format
        self._on_frame = on_frame
        self._size = 0

    def feed(self, audio):
        start = self._format.seconds(self._size)
        self._size += len(audio)
        self._on_frame(start, self._format.seconds(self._size), any(audio))

    async def run(self):
        pass


PROVIDERS = {
    "provider": RuleProvider,
    "socket provider": lambda: Acme(api_key="acme-key", dial=dial_acme),
    "local stages": lambda: LocalModels(
        speech_to_text=ToneReader(), chat=RuleChat(), splitter=WholeAnswer, text_to_speech=ToneVoice()
    ),
}


@pytest.mark.parametrize("kind", PROVIDERS)
async def test_a_call_with_a_barge_in_and_a_tool_round(kind, autojump_clock):
    cities = []

    @tool(read_only=True)
    async def forecast(city: str) -> str:
        """Today's weather in a city."""
        cities.append(city)
        return "sunny"

    intercom = Intercom()
    agent = Agent("Be brief.", tools=[forecast], listening=Listening(vad=AnySound()))
    async with open_call(intercom, agent, PROVIDERS[kind]()) as call:
        intercom.say("story")
        await trio.sleep(2.5)
        intercom.say("weather")
        await trio.sleep(5)

    first, story, second, lookup, answer = call.report.transcript
    assert [type(entry) for entry in call.report.transcript] == [CallerTurn, AgentTurn, CallerTurn, ToolUse, AgentTurn]
    assert (first.text, second.text) == ("story", "weather")
    assert story.interrupted
    assert story.text.startswith("Once upon a time")
    assert (cities, lookup.output) == (["Oslo"], '"sunny"')
    assert (answer.text, answer.interrupted) == ("It is sunny.", False)

    heard = transcribe(Clip(bytes(intercom.played), PCM_16K))
    assert heard.startswith(story.text)
    assert heard.endswith("It is sunny.")
    assert len(heard) <= len(f"{story.text} there It is sunny.")
    assert intercom.closed


def test_this_file_uses_only_exported_names():
    nodes = list(ast.walk(ast.parse(Path(__file__).read_text("utf-8"))))
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom) and node.module.startswith("brisvox")]

    assert [name for name in modules if name.startswith("brisvox")] == []
    assert imports
    for node in imports:
        assert "._" not in node.module
        assert {alias.name for alias in node.names} <= set(import_module(node.module).__all__)


@pytest.mark.parametrize(
    "package",
    [
        "audio",
        "listening",
        "net",
        "net.trio_ws",
        "providers",
        "providers.local",
        "transports",
        "transports.telnyx",
        "transports.twilio",
    ],
)
def test_what_a_package_defines_and_exports_has_docstrings(package):
    module = import_module(f"brisvox.{package}")
    public = {name: getattr(module, name) for name in module.__all__}
    prefix = f"brisvox.{package.partition('.')[0]}."
    for name, value in list(public.items()):
        if inspect.isclass(value):
            members = inspect.getmembers(value)
            public |= {f"{name}.{key}": getattr(item, "fget", item) for key, item in members if key[0] != "_"}
    defined_here = {
        name: value
        for name, value in public.items()
        if (inspect.isclass(value) or inspect.isfunction(value)) and value.__module__.startswith(prefix)
    }

    assert defined_here
    assert [name for name, value in defined_here.items() if not value.__doc__] == []
