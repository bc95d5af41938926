"""Plays the service's side of a recording to a whole call, and has the call do what the recorded client did."""

import json
from contextlib import asynccontextmanager, suppress

import attrs
import trio

from brisvox import Agent, AgentTurn, CallerTurn, CallReport, Problem, open_call, providers, tool_from_schema
from brisvox._tasks import open_plain_nursery
from brisvox.audio import PCM_24K
from brisvox.net._memory import socket_pair
from brisvox.net._socket import SocketClosed
from brisvox.testing import ScriptedCaller, speak
from tests.recordings import live_protocol, realtime_protocol
from tests.recordings.recording import Used

_PIECE = 0.12  # the seconds of sound that stand for each recorded piece of audio
_SOUND = speak("ah", PCM_24K, _PIECE).audio
_PAUSE = 0.01  # between messages whose times were not recorded
_PATIENCE = 5.0
_PROVIDERS = {
    "openai": providers.OpenAIRealtime,
    "azure": providers.AzureRealtime,
    "xai": providers.XaiRealtime,
    "gemini": providers.GeminiLive,
    "vertex": providers.VertexLive,
}


def protocol_of(recording):
    return live_protocol if recording.service in ("gemini", "vertex") else realtime_protocol


@attrs.frozen
class Outcome:
    report: CallReport
    problems: list[Problem]
    sent: list[dict]
    unplayed: float
    """The seconds of the service's audio that the caller did not get."""


async def replay(recording):
    """Run this on the mock clock. Raises ``AssertionError`` if the call does not do what the recording needs next."""
    player = _Player(recording)
    provider = _PROVIDERS[recording.service](recording.model, api_key="key", url="wss://127.0.0.1", dial=player.dial)
    agent = Agent("Help the caller.", player.tools())
    async with open_call(player.caller, agent, provider, history=player.history()) as call:
        await player.play(call)
    problems = [event async for event in call.events() if isinstance(event, Problem)]
    played = player.caller.played.seconds - sum(player.caller.gaps)
    return Outcome(call.report, problems, player.sent, player.seconds_sent - played)


class _Player:
    def __init__(self, recording):
        self.caller = ScriptedCaller(PCM_24K, frame=0.1)
        self.sent = []
        self.seconds_sent = 0.0
        self._recording = recording
        self._protocol = protocol_of(recording)
        self._actions = self._protocol.actions(recording.sent)
        self._socket = None
        self._expected = {"setup": 0, "ask": 0}
        self._played_at = 0.0
        self._last_at = 0.0
        self._tools_may_return = trio.Event()
        self._typed = []

    def history(self):
        """All the text before the client's first question."""
        texts = []
        for message, action in zip(self._recording.sent, self._actions, strict=True):
            texts += self._protocol.texts(message)
            if action == "ask":
                break
        return [(AgentTurn if speaker == "agent" else CallerTurn)(text) for speaker, text in texts[:-1]]

    def tools(self):
        entries, _ = self._protocol.conversation(self._recording)
        outputs = {entry.name: entry.output for entry in entries if isinstance(entry, Used)}

        def make(declared):
            async def handler(context, arguments):
                await self._tools_may_return.wait()
                return outputs[declared["name"]]

            parameters = self._protocol.json_schema(declared["parameters"])
            description = declared.get("description", "")
            return tool_from_schema(
                handler, name=declared["name"], description=description, parameters=parameters, read_only=True
            )

        return [make(declared) for declared in self._protocol.declarations(self._recording.sent[0])]

    @asynccontextmanager
    async def dial(self, url, headers):
        near, self._socket = socket_pair()
        async with open_plain_nursery() as nursery:
            nursery.start_soon(self._listen, self._socket)
            yield near
            nursery.cancel_scope.cancel()

    async def play(self, call):
        actions = iter(self._actions)
        for kind, message, at in self._recording.steps:
            await self._until(lambda: self._socket, "connect")
            if kind == "received":
                await self._send(message, at)
            elif kind == "sent":
                await self._act(call, message, next(actions))
            else:
                await self._let_it_play()
                socket, self._socket = self._socket, None
                await socket.aclose(message["code"], message["reason"])
        await self._let_it_play()
        await trio.sleep(1)  # for anything more that the call has to say

    async def _listen(self, socket):
        with suppress(SocketClosed):
            await socket.read_into(lambda raw, binary: self.sent.append(json.loads(raw)))

    async def _send(self, message, at):
        if self._protocol.begins_speech(message):
            await self._let_it_play()  # our sound is not as long as the real audio, so this would be a false barge-in
        await trio.sleep(_PAUSE if at is None else at - self._last_at)
        self._last_at = at or self._last_at
        messages, pieces = self._protocol.with_sound(message, _SOUND)
        self._socket.send(*(json.dumps(each).encode() for each in messages))
        if pieces:
            self.seconds_sent += pieces * _PIECE
            self._played_at = max(self._played_at, trio.current_time()) + pieces * _PIECE

    async def _act(self, call, message, action):
        self._typed += self._protocol.texts(message)
        if action == "setup":
            await self._expect("setup")
        elif action == "ask":
            await (self._type(call) if self._typed else self._return_from_tools())
            await self._expect("ask")

    async def _type(self, call):
        await self._let_it_play()
        call.send_text(self._typed[-1].text)
        self._typed.clear()

    async def _return_from_tools(self):
        await trio.sleep(_PAUSE)
        self._tools_may_return.set()
        self._tools_may_return = trio.Event()

    async def _expect(self, action):
        self._expected[action] += 1
        await self._until(lambda: self._protocol.actions(self.sent).count(action) >= self._expected[action], action)

    async def _let_it_play(self):
        await trio.sleep(_PAUSE)
        if self._played_at:
            await trio.sleep_until(self._played_at + 0.5)

    async def _until(self, condition, what):
        deadline = trio.current_time() + _PATIENCE
        while not condition():
            assert trio.current_time() < deadline, f"the call did not {what} where the recorded client did"
            await trio.sleep(_PAUSE)
