import shutil

import pytest
import soundfile
import trio

from brisvox import Clip, Problem
from brisvox.audio import MULAW, PCM_24K, pcm16
from brisvox.testing import ScriptedCaller, ScriptedProvider, transcribe
from tests.call.kit import LONG, ask, calling, seen


def sides(path):
    samples, rate = soundfile.read(path, dtype="int16")
    return [Clip(samples[:, side].tobytes(), pcm16(rate)) for side in (0, 1)]


def onset(clip):
    return clip.seconds - clip.format.seconds(len(clip.audio.lstrip(b"\0")))


@pytest.mark.parametrize("format", [MULAW, PCM_24K])
@pytest.mark.parametrize("delay", [0, 0.3])
async def test_the_recording_holds_what_was_said_and_heard_in_its_place(autojump_clock, tmp_path, format, delay):
    path, caller = tmp_path / "call.wav", ScriptedCaller(format, playout_delay=delay)
    async with calling(ScriptedProvider([LONG, "Stopped."]), caller=caller, record=path) as call:
        await caller.say("Count. ")
        await trio.sleep(3)
        await ask(call, "Stop.")
        await caller.hear()

    left, right = sides(path)
    assert transcribe(left) == "Count. Stop."
    assert transcribe(right) == transcribe(caller.recording()[1])
    assert left.seconds == pytest.approx(call.report.seconds, abs=0.01)
    assert onset(right) == pytest.approx(caller.stretches[0].start - caller.started_at, abs=0.01)
    assert path.stat().st_mode & 0o077 == 0


async def test_the_file_plays_as_it_stands_mid_call(autojump_clock, tmp_path):
    async with calling(ScriptedProvider(["Hello there."]), record=tmp_path / "call.wav") as call:
        await ask(call, "Hi")
        await trio.sleep(2)
        shutil.copy(tmp_path / "call.wav", tmp_path / "crashed.wav")

    assert [transcribe(side) for side in sides(tmp_path / "crashed.wav")] == ["Hi", "Hello there."]


async def test_a_full_disk_ends_the_recording_and_not_the_call(autojump_clock, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    async with calling(ScriptedProvider(), record=tmp_path / "call.wav") as call:
        monkeypatch.setattr("wave.Wave_write.writeframes", full)
        await trio.sleep(3)
        assert await ask(call, "Hi") == "Okay."

    assert seen(call, Problem) == [Problem("recording_failed", "No space left on device")]
