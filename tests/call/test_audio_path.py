"""Audio arrives whole, on time and unchanged, in both directions."""

import random

import pytest
import trio

from brisvox import CallOptions, Problem, ProviderLost, _alarm as alarm
from brisvox._call.shared.current_session import CurrentSession
from brisvox._types import commands
from brisvox.audio import ALAW, MULAW, PCM_8K, PCM_16K, PCM_24K, pcm16
from brisvox.net._load import loop_load
from brisvox.testing import FakeRealtime, Say, ScriptedCaller, ScriptedProvider, speak
from tests.call.kit import LONG, ask, calling, seen, words


@pytest.mark.parametrize("format", [MULAW, ALAW, PCM_8K, PCM_16K, PCM_24K, pcm16(44100), pcm16(48000)])
async def test_words_survive_every_format(autojump_clock, service, format):
    async with calling(service(["Loud and clear."]), caller=ScriptedCaller(format)) as call:
        assert await ask(call, "Can you hear me?") == "Loud and clear."

    assert call.report.transcript[0].text == "Can you hear me?"


@pytest.mark.parametrize("format", [MULAW, ALAW])
async def test_g711_passes_through_untouched(autojump_clock, format):
    fake = FakeRealtime(["Hello there."])
    async with calling(fake, caller=ScriptedCaller(format)) as call:
        await ask(call, "Hi")

    assert speak("Hi", format).audio in fake.session.audio.audio
    assert call.line.played.audio == speak("Hello there.", format).audio


@pytest.mark.parametrize("format", [MULAW, PCM_16K, PCM_24K])
async def test_uneven_and_odd_chunks_change_no_sample(autojump_clock, format):
    results = []
    for sizes in [(), (1, 479, 481)]:
        caller = ScriptedCaller(format)
        caller.chunk_sizes = sizes
        reply = Say("Hello there.", chunk_sizes=sizes)
        fake = ScriptedProvider([reply], input_formats=(PCM_24K,), output_formats=(PCM_24K,))
        async with calling(fake, caller=caller) as call:
            await ask(call, "Hi")
        results.append((caller.played.audio, fake.session.audio.audio.strip(b"\0")))

    assert results[0] == results[1]
    assert caller.played.seconds == speak("Hello there.", PCM_24K).seconds


async def test_half_a_sample_is_discarded_at_a_barge_in(autojump_clock):
    fake = ScriptedProvider([Say(LONG, speed=1.5, chunk_sizes=(4801,)), "Clean again."], output_formats=(PCM_24K,))
    async with calling(fake, caller=ScriptedCaller(PCM_24K)) as call:
        await call.line.say("Go")
        await call.line.wait_for_speech()
        await ask(call, "Stop")

        assert await call.line.hear() == "Clean again."


async def test_late_timers_cause_no_drift_and_no_gap(autojump_clock, monkeypatch):
    move_to, chance = alarm.Alarm.move_to, random.Random(1)
    monkeypatch.setattr(
        alarm.Alarm, "move_to", lambda self, due: move_to(self, due + (0.1 if chance.random() < 0.02 else 0.003))
    )
    caller = ScriptedCaller(frame=1)  # or its frames would stand in for the timers
    async with calling(ScriptedProvider([Say(LONG, seconds=60)]), caller=caller) as call:
        assert await ask(call, "Go") == LONG

    [stretch] = call.line.stretches
    assert not call.line.gaps
    assert stretch.end - stretch.start == pytest.approx(60, abs=0.02)


async def test_a_line_that_cannot_clear_gets_one_frame_at_a_time(autojump_clock):
    async with calling(ScriptedProvider([LONG]), caller=ScriptedCaller(clear=False, marks=False)) as call:
        assert await ask(call, "Go") == LONG

    assert max(chunk.seconds for chunk in call.line.chunks) <= 0.021
    assert max(chunk.due - chunk.at for chunk in call.line.chunks) <= 0.021
    assert not call.line.gaps


async def test_a_congested_line_is_sent_nothing_and_loses_nothing(autojump_clock):
    async with calling(ScriptedProvider([LONG])) as call:
        await call.line.say("Go")
        await call.line.wait_for_speech()
        call.line.congested, sent = True, len(call.line.chunks)
        await trio.sleep(2)
        assert len(call.line.chunks) == sent
        call.line.congested = False
        await call.wait_idle()

    assert "".join(call.line.heard).replace(" ", "")[-30:] == LONG.replace(" ", "")[-30:]
    assert call.line.played.seconds == pytest.approx(speak(LONG).seconds, abs=0.01)


async def test_local_turns_send_a_pre_roll_then_the_speech_then_the_commit(autojump_clock):
    fake = ScriptedProvider(["Yes."])
    async with calling(fake, turns="manual") as call:
        await trio.sleep(5)
        assert not fake.session.audio.audio
        await ask(call, "Hello there")

    speech, audio = speak("Hello there").audio, fake.session.audio.audio
    assert MULAW.seconds(audio.index(speech)) == pytest.approx(0.3, abs=0.04)
    kinds = [type(message) for message in fake.session.messages]
    assert kinds == [commands.StartTurn, commands.CommitTurn, commands.RequestResponse]
    assert fake.session.audio_received[-1].at <= fake.session.received[1].at


async def test_what_is_said_during_a_stall_is_delivered(autojump_clock, service, turns):
    fake = service(["Got it."])
    async with calling(fake, turns=turns) as call:
        fake.session.stop_reading()
        await call.line.say("Said during the stall")
        await trio.sleep(2)
        fake.session.resume_reading()

        assert await call.line.hear() == "Got it."
    assert words(call.report.transcript)[0] == "Said during the stall"
    assert not seen(call, Problem, ProviderLost)


async def test_a_long_stall_drops_the_oldest_audio_and_counts_it(autojump_clock):
    fake = ScriptedProvider()
    async with calling(fake, options=CallOptions(max_held_audio=2)) as call:
        fake.session.stop_reading()
        await call.line.say("lost", seconds=1)
        await trio.sleep(3)
        await call.line.say("kept", seconds=1)
        fake.session.resume_reading()
        await call.line.hear()

    assert words(call.report.transcript)[0] == "kept"
    assert call.report.counters["caller_audio_dropped_ms"] == pytest.approx(3000, abs=100)


@pytest.mark.parametrize("noise", [0, 0.003])
async def test_batching_under_load_delays_neither_end_of_a_turn(autojump_clock, noise):
    runs = []
    for busy in (False, True):
        loop_load().busy = busy
        fake = ScriptedProvider()
        async with calling(fake, caller=ScriptedCaller(noise=noise)) as call:
            await trio.sleep(5.03)
            await ask(call, "Hello there")
        times = [round(sent.at - call.line.started_at, 3) for sent in fake.session.sent[:2]]
        runs.append((times, len(fake.session.audio_received)))

    (calm_times, calm_messages), (busy_times, busy_messages) = runs
    assert busy_times == calm_times
    assert busy_messages < calm_messages * 0.6


@pytest.mark.parametrize("wait", [4.0, 4.06, 4.12, 4.18, 4.24, 4.28])
async def test_a_quiet_line_goes_in_longer_batches_that_lose_nothing_and_hold_up_no_speech(autojump_clock, wait):
    runs = []
    for busy in (False, True):
        loop_load().busy = busy
        fake = ScriptedProvider()
        async with calling(fake, caller=ScriptedCaller(noise=0.003)) as call:
            await trio.sleep(2.01)
            before = len(fake.session.audio_received)
            await trio.sleep(wait)
            messages = len(fake.session.audio_received) - before
            await ask(call, "Hello there")
        audio = b"".join(received.message for received in fake.session.audio_received)
        runs.append((round(fake.session.sent[0].at - call.line.started_at, 3), messages, audio))

    (calm_start, _, calm_audio), (busy_start, busy_messages, busy_audio) = runs
    assert busy_start == calm_start
    assert busy_messages <= wait / 0.3 + 1
    assert calm_audio.startswith(busy_audio)
    assert len(busy_audio) >= len(calm_audio) - 0.3 * 8000


@pytest.mark.parametrize(("busy", "batch_audio"), [(True, True), (True, False), (False, True)])
async def test_a_provider_is_read_later_only_under_load_and_never_as_the_caller_interrupts(
    autojump_clock, monkeypatch, busy, batch_audio
):
    loop_load().busy = busy
    pauses = []
    monkeypatch.setattr(CurrentSession, "read_later", lambda self: pauses.append(trio.current_time()))
    fake = ScriptedProvider([Say(LONG * 3, speed=2)])
    async with calling(fake, options=CallOptions(batch_audio=batch_audio)) as call:
        await call.line.say("Tell me")
        await call.line.wait_for_speech()
        began = trio.current_time()
        await trio.sleep(2)
        interrupted = trio.current_time()
        await call.line.say("Stop", seconds=1)

    assert bool(pauses) == (busy and batch_audio)
    assert all(began < at <= interrupted + 0.02 for at in pauses)


@pytest.mark.parametrize("clear", [True, False])
async def test_a_provider_that_is_barely_ahead_is_read_at_once(autojump_clock, monkeypatch, clear):
    loop_load().busy = True
    pauses = []
    monkeypatch.setattr(CurrentSession, "read_later", lambda self: pauses.append(trio.current_time()))
    async with calling(ScriptedProvider([Say(LONG, speed=1.05)]), caller=ScriptedCaller(clear=clear)) as call:
        assert await ask(call, "Tell me") == LONG

    assert not pauses


async def test_a_loop_that_is_behind_leaves_no_gap_even_when_the_callers_frames_stop(autojump_clock):
    loop_load().behind = True
    async with calling(ScriptedProvider([LONG])) as call:
        await call.line.say("Tell me")
        await call.line.wait_for_speech()
        call.line.stall(3)

        assert await call.line.hear() == LONG
    assert [stretch.gaps for stretch in call.line.stretches] == [[]]


@pytest.mark.parametrize(("lateness", "filled"), [(0, True), (0.7, False)])
async def test_audio_that_waits_for_a_late_loop_is_not_taken_for_a_gap(autojump_clock, lateness, filled):
    fake = ScriptedProvider()
    async with calling(fake, caller=ScriptedCaller(noise=0.003)) as call:
        loop_load().lateness = lateness
        await call.line.say("Hello")
        await trio.sleep(0.1)
        call.line.stall(0.7)
        await trio.sleep(1)
        sent = sum(len(received.message) for received in fake.session.audio_received)
        lasted = trio.current_time() - call.line.started_at

    assert (sent > MULAW.size(lasted + 0.2)) == filled


@pytest.mark.parametrize(("frame", "most"), [(0.02, 0.95), (0.1, 0.8), (0.2, 0.8)])
async def test_a_loop_that_is_behind_sends_longer_batches_and_delays_neither_end_of_a_turn(autojump_clock, frame, most):
    runs = []
    for busy, behind in (False, False), (True, False), (True, True):
        loop_load().busy, loop_load().behind = busy, behind
        fake = ScriptedProvider()
        async with calling(fake, caller=ScriptedCaller(noise=0.003, frame=frame)) as call:
            await trio.sleep(5.03)
            await ask(call, LONG)
        times = [round(sent.at - call.line.started_at, 3) for sent in fake.session.sent[:2]]
        runs.append((times, len(fake.session.audio_received)))
        assert call.report.transcript[0].text == LONG

    (calm_times, _), (busy_times, busy_messages), (behind_times, behind_messages) = runs
    assert behind_times == busy_times == calm_times
    assert behind_messages < busy_messages * most


async def test_a_busy_loop_sends_fewer_chunks_and_knows_as_well_what_was_heard(autojump_clock):
    runs = []
    for busy in (False, True):
        loop_load().busy = busy
        caller, chunks = ScriptedCaller(playout_delay=0.1), []
        send = caller.send_audio
        caller.send_audio = lambda audio, mark=None, send=send, chunks=chunks: (chunks.append(audio), send(audio, mark))
        async with calling(ScriptedProvider([LONG, "Yes"]), caller=caller) as call:
            await call.line.say("Tell me")
            await call.line.wait_for_speech()
            await trio.sleep(2.05)
            await ask(call, "Stop")
        runs.append((call.report.transcript[1].seconds, len(chunks)))

    (calm_heard, calm_chunks), (busy_heard, busy_chunks) = runs
    assert busy_heard == pytest.approx(calm_heard, abs=0.002)
    assert busy_chunks < calm_chunks * 0.75
