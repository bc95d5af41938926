import json
from contextlib import asynccontextmanager

import pytest
import trio

from brisvox._tasks import open_plain_nursery, threads_inline
from brisvox.audio import MULAW, PCM_16K, PCM_24K, Clip, level_meter
from brisvox.errors import TransportError
from brisvox.net._memory import socket_pair
from brisvox.testing import Echo, ScriptedCaller, TwilioStream, speak, transcribe


class Listener:
    def __init__(self):
        self.frames, self.marks, self.keys = [], [], []

    def audio(self, audio):
        self.frames.append((trio.current_time(), audio))

    def mark(self, name):
        self.marks.append((name, pytest.approx(trio.current_time())))

    def digit(self, digit):
        self.keys.append(digit)

    text = digit

    def clip(self, format=MULAW):
        return Clip(b"".join(audio for _, audio in self.frames), format)


@asynccontextmanager
async def line(caller):
    listener = Listener()
    async with open_plain_nursery() as nursery:
        nursery.start_soon(caller.run, listener)
        yield listener
        await caller.aclose()


async def test_frames_follow_an_absolute_clock_and_carry_the_words(autojump_clock):
    caller = ScriptedCaller(PCM_16K)
    async with line(caller) as listener:
        await caller.say("One ")
        await caller.say(speak("two", PCM_24K))
        await trio.sleep_until(10.001)
    assert [at for at, _ in listener.frames] == pytest.approx([0.02 * n for n in range(1, 501)])
    assert transcribe(listener.clip(PCM_16K)) == transcribe(caller.recording()[0]) == "One two"
    assert threads_inline.get()


async def test_threads_stay_real_on_the_real_clock():
    ScriptedCaller()
    assert not threads_inline.get()


async def test_marks_return_as_playback_reaches_them_and_all_at_a_clear(autojump_clock):
    caller = ScriptedCaller(playout_delay=0.1, frame=1)
    async with line(caller) as listener:
        for word in ("One ", "two ", "three"):
            caller.send_audio(speak(word).audio, word)
        await trio.sleep(0.46)
        assert caller.heard == ["One tw"]
        caller.clear()
        assert await caller.hear() == "One tw"
        await trio.sleep(1)
    assert listener.marks == [("One ", 0.34), ("two ", 0.46), ("three", 0.46)]
    assert (caller.clears, caller.played.seconds, caller.stretches[0].cut) == ([0.46], 0.36, True)
    assert [chunk.due for chunk in caller.chunks] == pytest.approx([0.1, 0.34, 0.58])


async def test_marks_can_be_late_or_lost(autojump_clock):
    caller = ScriptedCaller()
    async with line(caller) as listener:
        caller.mark_delay = 1
        caller.send_audio(b"", "late")
        await trio.sleep(2)
        caller.lose_marks = True
        caller.send_audio(b"", "lost")
        await trio.sleep(2)
    assert listener.marks == [("late", 1)]


async def test_a_short_silence_is_a_gap_and_a_long_one_ends_the_stretch(autojump_clock):
    caller = ScriptedCaller()
    async with line(caller):
        for word, wait in (("One ", 0.34), ("two", 1), ("three", 0)):
            caller.send_audio(speak(word).audio)
            await trio.sleep(wait)
        assert [await caller.hear(), await caller.hear()] == ["One two", "three"]
    assert caller.gaps == pytest.approx([0.1])


async def test_audio_cleared_before_it_starts_is_never_heard(autojump_clock):
    caller = ScriptedCaller(playout_delay=0.2)
    async with line(caller):
        caller.send_audio(speak("Stale").audio)
        await trio.sleep(0.1)
        caller.clear()
        caller.send_audio(speak("Fresh").audio)
        assert await caller.hear() == "Fresh"


async def test_hearing_ends_at_the_clear_and_forgetting_keeps_what_is_unheard(autojump_clock):
    caller = ScriptedCaller(playout_delay=0.1)

    async def interrupt():
        await trio.sleep(1.10009)  # between two samples
        caller.clear()
        caller.send_audio(speak("Next").audio)

    async with line(caller), trio.open_nursery() as nursery:
        caller.send_audio(speak("abcdefghij", seconds=10).audio)
        nursery.start_soon(interrupt)
        assert await caller.hear() == "a"
        assert trio.current_time() == pytest.approx(1.1, abs=0.001)
        assert caller.chunks[-1].due == pytest.approx(1.2, abs=0.001)
        caller.forget()
        assert await caller.hear() == "Next"
    assert (caller.heard, caller.chunks, caller.clears) == (["Next"], [], [])


async def test_waits_that_cannot_succeed_say_why(autojump_clock):
    caller = ScriptedCaller(frame=1)
    with pytest.raises(AssertionError, match="nothing is listening"):
        await caller.say("Hello")
    async with line(caller):
        with pytest.raises(AssertionError, match="said nothing in 5 s"):
            await caller.hear(within=5)
        with pytest.raises(AssertionError, match="still open"):
            await caller.wait_closed()
        caller.send_audio(speak("Goodbye").audio)
        await trio.sleep(0.24)
    assert await caller.hear() == "Good"
    with pytest.raises(AssertionError, match=r"before the call ended.*Good"):
        await caller.hear()


async def test_echo_returns_the_agent_later_and_quieter(autojump_clock):
    caller = ScriptedCaller(echo=Echo(delay=0.2, gain=0.1), noise=0.001)
    async with line(caller) as listener:
        caller.send_audio(speak("Hello").audio)
        await trio.sleep(1)
    levels = [level_meter(MULAW)(audio) for _, audio in listener.frames]
    assert 0 < max(levels[:10]) < 50
    assert levels[10:25] == pytest.approx([310] * 15, rel=0.15)
    assert transcribe(listener.clip()) == "Hello"


async def test_a_stall_ends_in_a_burst_and_frames_can_be_cut_anywhere(autojump_clock):
    caller = ScriptedCaller(PCM_24K)
    caller.chunk_sizes = (1, 479, 481)
    async with line(caller) as listener:
        caller.stall(1)
        caller.press("1#")
        caller.type("Hi")
        await caller.say("Hello")
        assert listener.frames == listener.keys == []
        await trio.sleep(1)
    assert [(at, len(audio)) for at, audio in listener.frames[:3]] == [(1, 1), (1, 479), (1, 480)]
    assert (transcribe(listener.clip(PCM_24K)), listener.keys) == ("Hello", ["1", "#", "Hi"])


async def test_hanging_up_returns_and_dropping_raises(autojump_clock):
    leaving, dropping = ScriptedCaller(), ScriptedCaller()
    leaving.hang_up()
    await leaving.run(Listener())
    dropping.drop()
    with pytest.raises(TransportError):
        await dropping.run(Listener())
    assert leaving.ended_at == dropping.ended_at == 0


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ({"event": "clear", "streamSid": "MZ0"}, "streamSid"),
        ({"event": "clear", "track": "outbound"}, "unknown field 'track'"),
        ({"event": "media", "media": {"payload": "AAAA", "chunk": "1"}}, "unknown field 'media.chunk'"),
        ({"event": "media", "media": {"payload": "?"}}, "base64"),
        ({"event": "mark", "mark": {"name": 1}}, "mark.name"),
        ({"event": "stop"}, "'event' must be"),
    ],
)
async def test_twilio_refuses_what_it_does_not_document(autojump_clock, message, cause):
    caller, (server, client) = ScriptedCaller(), socket_pair()
    stream = TwilioStream(client, caller)
    async with open_plain_nursery() as nursery:
        nursery.start_soon(stream.run)
        server.send(json.dumps({"streamSid": stream.stream_sid} | message).encode())
        await trio.sleep(0.1)
        await server.aclose()
    [refusal] = caller.refusals
    assert cause in refusal
    assert (caller.clears, caller.chunks, caller.closed) == ([], [], True)
