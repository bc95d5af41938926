"""Digits are never lost, and those that are collected go nowhere else."""

import numpy as np
import pytest
import soundfile
import trio

from brisvox import MULAW, PCM_16K, PCM_24K, Agent, Clip, DigitsPressed, Keypad, ToolContext, dump_report, tool
from brisvox._call.audio_in.key_tones import KeyToneFilter
from brisvox.audio._samples import from_samples, to_samples
from brisvox.testing import CallTool, Say, ScriptedCaller, ScriptedProvider, speak
from tests.call.kit import LONG, ask, calling, seen, words

PITCHES = {
    key: (row, column)
    for row, keys in zip((697, 770, 852, 941), ("123", "456", "789", "*0#"), strict=True)
    for column, key in zip((1209, 1336, 1477), keys, strict=True)
}


def pin_agent(collected, *, read_only=False, takes=0, **keypad):
    @tool(timeout=45, read_only=read_only, repeatable=True)
    async def read_pin(ctx: ToolContext) -> str:
        """Read the PIN."""
        digits = await ctx.collect_digits(4)
        await trio.sleep(takes)
        collected.append(digits)
        return "checked"

    return Agent("", [read_pin], keypad=Keypad(**keypad))


def assert_private(call, fake):
    assert not seen(call, DigitsPressed)
    assert "[keypad]" not in str(fake.session.messages) + dump_report(call.report)
    assert not call.report.digits


@pytest.mark.parametrize("keypad", [{}, {"to_model": True, "in_report": True}, {"to_model": True, "length": 1}])
@pytest.mark.parametrize("speed", [1, 3])
async def test_digits_typed_during_the_prompt_reach_the_tool(autojump_clock, service, keypad, speed):
    collected = []
    fake = service([(Say("Please type your PIN", 8, speed=speed), CallTool("read_pin")), "Thanks."])
    async with calling(fake, pin_agent(collected, **keypad)) as call:
        await call.line.say("Pay")
        await call.line.wait_for_speech()
        await trio.sleep(1.5)
        call.line.press("4321#")
        await trio.sleep(9)

    assert collected == ["4321"]
    assert_private(call, fake)


@pytest.mark.parametrize("to_model", [False, True])
async def test_digits_typed_during_the_applications_prompt_reach_it(autojump_clock, service, to_model):
    fake = service([Say("Please type your PIN", 8)])
    async with calling(fake, Agent("", keypad=Keypad(to_model=to_model))) as call, trio.open_nursery() as nursery:

        async def type_ahead():
            await trio.sleep(1.5)
            call.line.press("4321#99#")

        nursery.start_soon(type_ahead)
        assert await call.reply("Ask for the PIN.") == ("cut" if to_model else "heard")
        assert [await call.collect_digits(4, wait=1), await call.collect_digits(wait=1)] == ["4321", "99"]

    assert_private(call, fake)


@pytest.mark.parametrize("read_only", [False, True])
@pytest.mark.parametrize(("before", "after"), [("", "4321"), ("43", "21"), ("4321", "")])
async def test_speaking_in_the_middle_loses_no_digit(autojump_clock, service, turns, read_only, before, after):
    collected = []
    fake = service([CallTool("read_pin"), Say("Go on.") if not read_only else CallTool("read_pin", delay=0.5)])
    async with calling(fake, pin_agent(collected, read_only=read_only, takes=2, to_model=True), turns=turns) as call:
        await call.line.say("Pay")
        await trio.sleep(1.5)
        call.line.press(before)
        await trio.sleep(0.5)
        await call.line.say("Just a moment", 4)
        await trio.sleep(0.2)
        call.line.press(after)
        await trio.sleep(10)

    assert collected == ["4321"]
    assert_private(call, fake)


async def test_digits_typed_before_the_model_asks_for_them_are_kept(autojump_clock, service):
    collected = []
    async with calling(service(["Type your PIN.", CallTool("read_pin"), "Thanks."]), pin_agent(collected)) as call:
        await ask(call, "Pay")
        call.line.press("4321#")
        await trio.sleep(2)
        assert await ask(call, "Done") == "Thanks."

    assert collected == ["4321"]


async def test_a_key_that_the_application_has_had_is_not_collected_too(autojump_clock):
    async with calling(ScriptedProvider(), Agent("", keypad=Keypad(length=1))) as call:
        call.line.press("1")
        async for event in call.events():
            if isinstance(event, DigitsPressed):
                break

        assert await call.collect_digits(1, wait=5) == ""


async def test_held_keys_are_passed_on_when_no_tool_wants_them(autojump_clock, service):
    fake = service([Say(LONG, speed=3), "You pressed two."])
    async with calling(fake, pin_agent([], to_model=True, length=1)) as call:
        await call.line.say("Menu")
        await call.line.wait_for_speech()
        call.line.press("2")

        assert await call.line.hear() != LONG
        assert await call.line.hear() == "You pressed two."
    assert "[keypad] 2" in words(fake.session.conversation)


@pytest.mark.parametrize(("keys", "groups"), [("1", ["1"]), ("12#3", ["12", "3"])])
async def test_keys_that_are_pressed_just_before_hanging_up_reach_the_application(autojump_clock, keys, groups):
    async with calling(ScriptedProvider(), Agent("", keypad=Keypad(in_report=True))) as call:
        call.line.press(keys)
        await trio.sleep(1)
        call.line.hang_up()
        await call.wait()

    assert [event.digits for event in seen(call, DigitsPressed)] == list(call.report.digits) == groups


async def test_a_key_and_a_last_word_reach_the_application_but_not_the_report_of_an_agent_with_tools(autojump_clock):
    async with calling(ScriptedProvider([Say("Bye", delay=2)]), pin_agent([], in_report=True)) as call:
        call.line.press("1")
        await call.line.say("Thanks, bye")
        call.line.hang_up()
        await call.wait()

    assert ([event.digits for event in seen(call, DigitsPressed)], call.report.digits) == (["1"], ())


async def test_half_a_pin_is_only_counted_when_the_caller_hangs_up(autojump_clock):
    fake = ScriptedProvider([CallTool("read_pin")])
    async with calling(fake, pin_agent([], in_report=True)) as call:
        await call.line.say("My balance")
        await trio.sleep(1)
        call.line.press("43")
        await trio.sleep(1)
        call.line.hang_up()
        await call.wait()

    assert not seen(call, DigitsPressed)
    assert (call.report.digits, call.report.counters["keys_dropped"]) == ((), 2)


def tone(key, format, seconds=0.09, level=0.15, drift=1.0):
    times = np.arange(round(seconds * format.rate)) / format.rate
    wave = sum(level * np.sin(2 * np.pi * pitch * drift * times + pitch) for pitch in PITCHES[key])
    return from_samples(wave.astype(np.float32), format.encoding)


@pytest.mark.parametrize("format", [MULAW, PCM_16K])
async def test_the_tones_of_collected_digits_reach_neither_provider_nor_recording(autojump_clock, format, tmp_path):
    collected, fake = [], ScriptedProvider([CallTool("read_pin"), "Thanks."])
    async with calling(fake, pin_agent(collected), caller=ScriptedCaller(format), record=tmp_path / "a.wav") as call:
        await call.line.say("Pay")
        await trio.sleep(1)
        typing_from, sent = call.report.seconds, len(fake.session.audio.audio)
        for number, key in enumerate("4321"):
            call.line.start_saying(Clip(format.silence(format.size(0.007 * number)) + tone(key, format), format))
            await trio.sleep(0.04)
            call.line.press(key)
            await trio.sleep(0.3)
        assert await call.line.hear() == "Thanks."

    recording, rate = soundfile.read(tmp_path / "a.wav")
    assert collected == ["4321"]
    assert np.abs(to_samples(fake.session.audio.audio[sent:], format.encoding)).max() < 0.01
    assert np.abs(recording[round(typing_from * rate) :, 0]).max() < 0.01


@pytest.mark.parametrize("format", [MULAW, PCM_24K])
@pytest.mark.parametrize("frame", [0.01, 0.02, 0.033, 0.1, 0.2])
def test_the_filter_takes_out_every_key_and_leaves_other_sound(format, frame):
    def filtered(audio):
        tones, size = KeyToneFilter(format), format.size(frame)
        return b"".join(tones.filter(audio[at : at + size]) for at in range(0, len(audio), size)) + tones.flush()

    quiet, speech = format.silence(format.size(0.0533)), speak(LONG, format).audio
    for level, drift in (0.03, 1.0), (0.3, 0.99), (0.1, 1.01):
        keys = b"".join(quiet + tone(key, format, 0.05, level, drift) for key in PITCHES) + quiet
        left = to_samples(filtered(keys), format.encoding)

        assert len(left) * format.width == len(keys)
        assert np.count_nonzero(np.abs(left) > 0.01) < format.rate * 0.002 * len(PITCHES)
    assert filtered(speech) == speech


@pytest.mark.parametrize("frame", [0.06, 0.1, 0.2, 0.5])
def test_a_soft_key_cannot_hide_in_a_long_frame(frame):
    key, size = tone("5", MULAW, 0.05, 0.02, 1.0), MULAW.size(frame)
    for start in range(size, 2 * size, 24):
        tones, audio = KeyToneFilter(MULAW), MULAW.silence(start) + key + MULAW.silence(size)
        left = b"".join(tones.filter(audio[at : at + size]) for at in range(0, len(audio), size)) + tones.flush()

        assert np.count_nonzero(np.abs(to_samples(left, "mulaw")) > 0.01) < MULAW.size(0.006)
