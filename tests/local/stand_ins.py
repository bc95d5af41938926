"""Stages that need no model, and a way to drive one session without the engine."""

from contextlib import asynccontextmanager

import trio
import trio.testing

from brisvox._tasks import open_plain_nursery
from brisvox._types import commands, signals
from brisvox._types.provider import SessionConfig
from brisvox.audio import PCM_16K
from brisvox.providers.local import ChatResult, LocalModels
from brisvox.testing import speak, transcribe


class Ears:
    def __init__(self, seconds=0.0):
        self.seconds, self.clips = seconds, []

    async def prepare(self):
        pass

    async def __call__(self, clip):
        self.clips.append(clip)
        await trio.sleep(self.seconds)
        return transcribe(clip)


class Voice:
    voice, format = "tones", PCM_16K

    def __init__(self):
        self.spoken = []

    async def prepare(self):
        pass

    async def __call__(self, text):
        self.spoken.append(text)
        await trio.lowlevel.checkpoint()
        return speak(f"{text} ", self.format)


class Talker:
    """Gives its answers in order: a text, a word every 20 ms; a result; or an exception."""

    model, calls_tools = "talker", True

    def __init__(self, *answers):
        self.answers, self.requests, self.words = list(answers), [], 0

    async def prepare(self):
        pass

    async def respond(self, request, write):
        self.requests.append(request)
        answer = self.answers.pop(0)
        if isinstance(answer, Exception):
            raise answer
        if isinstance(answer, ChatResult):
            return answer
        for word in answer.split():
            await trio.sleep(0.02)
            self.words += 1
            write(f" {word}")
        return ChatResult()


def local(chat, ears=None):
    return LocalModels(chat=chat, speech_to_text=ears or Ears(), text_to_speech=Voice())


def config(**changes):
    return SessionConfig(instructions="Be brief.", input_format=PCM_16K, output_format=PCM_16K, **changes)


class Driver:
    def __init__(self):
        self.signals, self._changed = [], trio.Event()

    def ready(self, session):
        self.session, self.send = session, session.send

    def signal(self, signal):
        self.signals.append(signal)
        self._changed.set()

    def commit(self, text):
        self.send(commands.StartTurn())
        self.session.send_audio(speak(text, PCM_16K, None if text else 0.2).audio)
        self.send(commands.CommitTurn())

    def got(self, kind):
        return [signal for signal in self.signals if isinstance(signal, kind)]

    async def next(self, kind):
        count = len(self.got(kind))
        with trio.fail_after(3600):
            while len(self.got(kind)) == count:
                self._changed = trio.Event()
                await self._changed.wait()
        return self.got(kind)[count]

    async def respond(self, **options):
        self.send(commands.RequestResponse(len(self.signals), **options))
        return await self.next(signals.ResponseDone)

    @property
    def text(self):
        return "".join(signal.text for signal in self.got(signals.AgentText))


@asynccontextmanager
async def session(provider, **changes):
    driver = Driver()
    async with open_plain_nursery() as nursery:
        nursery.start_soon(provider.run, config(**changes), driver)
        await trio.testing.wait_all_tasks_blocked()
        yield driver
        nursery.cancel_scope.cancel()
