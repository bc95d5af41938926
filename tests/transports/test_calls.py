"""Whole calls through the engine, on every transport."""

from collections import deque
from contextlib import asynccontextmanager, suppress

import pytest
import trio

from brisvox import Agent, AgentTurn, CallerTurn, CallFailed, Clip, end_call, open_call
from brisvox._tasks import open_plain_nursery
from brisvox.testing import CallTool, Say, ScriptedProvider, speak, transcribe
from brisvox.transports import TelnyxAccount, TwilioAccount
from tests.transports.carrier_api import SECRET, carrier_api
from tests.transports.dialects import EVERY, OVER_WEBSOCKET, Telnyx, Twilio
from tests.transports.harness import answered, until

every_transport = pytest.mark.parametrize("kind", EVERY)
AGENT = Agent("Help.", [end_call])
STORY = "one two three four five six seven eight nine ten eleven twelve thirteen fourteen"


class Phone:
    """Every 20 ms it sends a frame, plays a frame, and echoes the marks that playback has reached."""

    def __init__(self, far, format):
        self.far, self.format = far, format
        self.played, self._speech, self._queued, self._marks = b"", b"", b"", deque()
        far.on_receive = self._receive

    @property
    def words(self):
        return transcribe(Clip(self.played, self.format))

    def say(self, words):
        self._speech += speak(words, self.format).audio

    async def run(self, piece_sizes):
        size, due = self.format.size(0.02), trio.current_time()
        while not self.far.closed:
            frame, self._speech = self._speech[:size].ljust(size, self.format.silence(1)), self._speech[size:]
            for piece in (*piece_sizes, size):
                self.far.send(self.far.dialect.audio(frame[:piece]))
                frame = frame[piece:]
            await trio.sleep_until(due := due + 0.02)
            self.played, self._queued = self.played + self._queued[:size], self._queued[size:]
            self._echo(len(self.played))

    def _receive(self, kind, value):
        if kind == "audio":
            self._queued += value
        elif kind == "mark":
            self._marks.append((len(self.played) + len(self._queued), value))
        elif kind == "clear":
            self._queued = b""
            self._echo(float("inf"))
        elif kind == "end":  # Asterisk has already forwarded every frame that it was given
            self.played, self._queued = self.played + self._queued, b""

    def _echo(self, position):
        while self._marks and self._marks[0][0] <= position:
            self.far.send(self.far.dialect.mark(self._marks.popleft()[1]))


@asynccontextmanager
async def phone_call(kind, provider, piece_sizes=(), **options):
    async with answered(kind(), **options) as (transport, far), open_plain_nursery() as nursery:
        phone = Phone(far, transport.capabilities.input_format)
        nursery.start_soon(phone.run, piece_sizes)
        async with open_call(transport, AGENT, provider) as call:
            yield phone, call
        nursery.cancel_scope.cancel()


@every_transport
async def test_a_barge_in_stops_the_answer_and_history_holds_what_was_heard(kind, autojump_clock):
    async with phone_call(kind, ScriptedProvider([STORY, "Fine."])) as (phone, call):
        phone.say("Count")
        await trio.sleep(3)
        phone.say("Stop")
        before = phone.words
        await trio.sleep(3)
        await phone.far.hang_up()
        await call.wait()

    question, cut, interruption, answer = call.report.transcript
    heard = phone.words.removesuffix("Fine.")
    assert (question.text, interruption.text, answer.text) == ("Count", "Stop", "Fine.")
    assert STORY.startswith(heard)
    assert 25 < len(before) <= len(heard) <= len(before) + 2
    assert cut.interrupted
    assert cut.seconds == pytest.approx(len(heard) * 0.06, abs=0.09)
    assert call.report.end_reason == "caller_left"


@every_transport
async def test_audio_cut_inside_samples_is_understood_both_ways(kind, autojump_clock):
    provider = ScriptedProvider([Say("Loud and clear.", chunk_sizes=[1, 479, 481])])
    async with phone_call(kind, provider, piece_sizes=(1, 78)) as (phone, call):
        phone.say("Hello there")
        await trio.sleep(4)

    assert [type(entry) for entry in call.report.transcript] == [CallerTurn, AgentTurn]
    assert (call.report.transcript[0].text, phone.words) == ("Hello there", "Loud and clear.")


@every_transport
async def test_the_goodbye_is_played_to_its_end_before_the_connection_closes(kind, autojump_clock):
    async with phone_call(kind, ScriptedProvider([(STORY, CallTool("end_call"))])) as (phone, call):
        phone.say("Bye")
        await call.wait()
        await until(lambda: phone.far.closed)

    assert (phone.words[: len(STORY)], call.report.end_reason) == (STORY, "hung_up")


@pytest.mark.parametrize(
    ("kind", "how"),
    [(kind, how) for kind in EVERY for how in ("goodbye", "close")] + [(k, "reset") for k in OVER_WEBSOCKET],
)
async def test_the_provider_session_ends_with_the_caller(kind, how, autojump_clock):
    provider = ScriptedProvider()
    with suppress(CallFailed):
        async with phone_call(kind, provider) as (phone, call):
            await trio.sleep(1)
            await (
                phone.far.hang_up() if how == "goodbye" else phone.far.socket.aclose(1006 if how == "reset" else 1000)
            )
            await call.wait()

    [session] = provider.sessions
    assert session.closed_at < 3
    assert call.report.end_reason == ("transport_failed" if how == "reset" else "caller_left")


@pytest.mark.parametrize(("kind", "account"), [(Twilio, TwilioAccount), (Telnyx, TelnyxAccount)])
async def test_a_transfer_that_ends_the_stream_is_reported_as_a_transfer(kind, account, monkeypatch):
    async def end_stream():
        await phone.far.hang_up()
        await trio.sleep(0.05)

    monkeypatch.setenv("no_proxy", "*")
    async with carrier_api() as api:
        api.before_answering = end_stream
        async with phone_call(kind, ScriptedProvider(), account=account(SECRET, api_url=api.url)) as (phone, call):
            assert await call.transfer("+15550100")

    assert (call.report.end_reason, api.actions) == ("transferred", [("transfer", "+15550100")])
