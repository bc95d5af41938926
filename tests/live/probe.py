"""One provider session, driven without the engine, whose recovery would hide what the service really does."""

from collections.abc import Awaitable, Callable
from contextlib import asynccontextmanager

import attrs
import trio

from brisvox._tasks import open_plain_nursery
from brisvox._types import signals
from brisvox._types.commands import AddHistory, RequestResponse
from brisvox._types.provider import Provider, SessionConfig
from brisvox.audio import MULAW, Clip
from brisvox.audio._convert import convert_clip

INSTRUCTIONS = "You answer the phone for a restaurant. Always reply, in English, briefly unless asked for more."
PATIENCE = 30.0


@attrs.frozen
class Answer:
    started: signals.ResponseStarted
    done: signals.ResponseDone
    audio: bytes
    text: str
    calls: list


@attrs.frozen
class Service:
    """A vendor or its fake: how to build its provider, and how to make speech that it understands."""

    provider: Callable[..., Provider]
    speak: Callable[[str], Awaitable[Clip]]

    @asynccontextmanager
    async def session(self, *, tools=(), history=(), **options):
        provider = self.provider(**options)
        await provider.prepare()
        can = provider.capabilities
        formats = {"input_format": can.input_for(MULAW), "output_format": can.output_for(MULAW)}
        probe = Probe(
            self, provider, SessionConfig(instructions=INSTRUCTIONS, tools=tools, seeded=bool(history), **formats)
        )
        async with open_plain_nursery() as nursery:
            nursery.start_soon(provider.run, probe.config, probe)
            await probe.until(lambda: probe.session)
            if history:
                probe.send(AddHistory(history))
            yield probe
            nursery.cancel_scope.cancel()
        assert probe.seen(signals.ProviderWarning) == []


class Probe:
    def __init__(self, service, provider, config):
        self.provider, self.config, self.session = provider, config, None
        self._service, self._signals, self._changed = service, [], trio.Event()
        self._answers = self._requests = 0

    def ready(self, session):
        self.session = session
        self._changed.set()

    def signal(self, signal):
        self._signals.append(signal)
        self._changed.set()

    def seen(self, kind):
        return [signal for signal in self._signals if isinstance(signal, kind)]

    async def until(self, condition, within=PATIENCE):
        with trio.fail_after(within):
            while not (result := condition()):
                self._changed = trio.Event()
                await self._changed.wait()
        return result

    def send(self, *commands):
        for command in commands:
            self.session.send(command)

    def request(self, instructions=""):
        self._requests += 1
        self.send(RequestResponse(self._requests, instructions))
        return self._requests

    async def say(self, words, then_silence=2.0):
        """Speak in real time, as a phone would."""
        format = self.config.input_format
        audio = convert_clip(await self._service.speak(words), format).audio + format.silence(format.size(then_silence))
        start, step = trio.current_time(), format.size(0.1)
        for offset in range(0, len(audio), step):
            await trio.sleep_until(start + format.seconds(offset))
            self.session.send_audio(audio[offset : offset + step])

    async def answer(self):
        """The next response that has not been returned yet, once it is over."""
        done = (await self.until(lambda: self.seen(signals.ResponseDone)[self._answers :]))[0]
        self._answers += 1
        await trio.sleep(1)  # its transcript may trail

        def own(kind):
            return [signal for signal in self.seen(kind) if signal.response_id == done.response_id]

        return Answer(
            own(signals.ResponseStarted)[0],
            done,
            b"".join(signal.audio for signal in own(signals.AgentAudio)),
            "".join(signal.text for signal in own(signals.AgentText)).lower(),
            [signal.call for signal in own(signals.ToolCalled)],
        )

    async def expect_speech(self, words="", request=None):
        answer = await self.answer()
        assert (answer.done.status, answer.started.request_id) == ("completed", request)
        assert answer.audio
        assert words in answer.text
        return answer

    async def expect_quiet(self, seconds=5):
        await trio.sleep(seconds)
        assert len(self.seen(signals.ResponseStarted)) == self._answers
