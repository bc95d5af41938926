"""What a model remembers is what matters, and what was heard."""

import unicodedata

import pytest
import trio

from brisvox import Agent, AgentTurn, CallerTurn, CallOptions, Note, ToolUse, tool
from brisvox._call.audio_out.words import Timed, split_heard
from brisvox.providers import AgentAudio, AgentText, ResponseDone, ResponseStarted, ResumptionOffered
from brisvox.testing import CallTool, FakeGemini, Hang, Say, ScriptedProvider, speak
from tests.call.kit import LONG, ask, calling, words


@tool(read_only=True, timeout=10)
async def look(page: int, size: int = 5000, seconds: float = 0) -> str:
    """Look something up."""
    await trio.sleep(seconds)
    return f"page {page} " + "x" * size + " end of page"


@tool
async def book(guests: int) -> str:
    """Book a table."""
    return "reference R17"


AGENT = Agent("You book tables.", [look, book])


async def test_look_ups_are_forgotten_before_a_name_and_a_booking(autojump_clock, service):
    script = [CallTool("book", {"guests": 2}), "Booked."]
    for page in range(8):
        script += [CallTool("look", {"page": page}), "Found."]
    fake = service(script)
    async with calling(fake, AGENT) as call:
        await ask(call, "I am Ada")
        for _ in range(8):
            await ask(call, "Look")
        fake.session.abort()
        await trio.sleep(1)

    known = str(fake.session.conversation)
    assert all(fact in known for fact in ("I am Ada", "reference R17", "page 7 x", "page 2 x"))
    assert "page 0 x" not in known
    assert call.report.counters["history_entries_shed"] == 2


async def test_a_long_call_keeps_the_callers_words_and_side_effects_within_its_budget(autojump_clock):
    history = [CallerTurn("I am Ada"), AgentTurn("Hello."), ToolUse("book", "{}", "reference R17")]
    for number in range(300):
        history += [CallerTurn(f"Question {number}."), ToolUse("look", "{}", "y" * 300), AgentTurn("z" * 100)]
    sessions = {}
    for size in (32_000, 1000):
        fake = ScriptedProvider()
        async with calling(fake, AGENT, history=history, options=CallOptions(history_size=size)):
            sessions[size] = fake.session.conversation

    for size, conversation in sessions.items():
        assert len(conversation) <= 65
        assert all(fact in str(conversation) for fact in ("I am Ada", "reference R17", "Question 299."))
        assert conversation[-1] == history[-1]
        assert str(conversation).count("z") <= size
    assert all(f"Question {number}." in str(sessions[32_000]) for number in range(300))


@pytest.mark.parametrize("lost", ["while it runs", "before the reply"])
async def test_a_result_in_flight_reaches_the_new_session_whole(autojump_clock, service, lost):
    fake = service([CallTool("look", {"page": 1, "size": 50_000, "seconds": 2}), Say("Found.", delay=2), "Found."])
    async with calling(fake, AGENT) as call:
        await call.line.say("I am Ada")
        await trio.sleep(1.5 if lost == "while it runs" else 3.5)
        fake.session.abort()
        await call.line.hear()

    assert "x" * 50_000 + " end of page" in str(fake.session.conversation)
    assert "I am Ada" in str(fake.session.conversation)


@pytest.mark.parametrize("make", [FakeGemini, lambda script: ScriptedProvider(script, truncation=False)])
async def test_a_provider_that_cannot_truncate_is_told_what_was_heard(autojump_clock, make, turns):
    known = []
    fake = make(lambda conversation: known.append(str(conversation)) or ("Stopped." if known[1:] else LONG))
    async with calling(fake, turns=turns) as call:
        await call.line.say("Count")
        await call.line.wait_for_speech()
        await trio.sleep(1)
        await ask(call, "Stop")
        assert await call.line.hear() == "Stopped."
        await trio.sleep(5)

    assert f'heard only this much: "{call.report.transcript[1].text}"' in known[1]
    assert len(known) == 2
    assert not any(isinstance(entry, Note) for entry in call.report.transcript)
    assert not fake.refusals


SENTENCES = {
    "Thai": "สวัสดีค่ะโต๊ะของคุณได้รับการจองเรียบร้อยแล้วสำหรับสองท่านเวลาหนึ่งทุ่มคืนนี้ขอบคุณมากค่ะ",
    "Lao": "ສະບາຍດີໂຕະຂອງທ່ານໄດ້ຖືກຈອງແລ້ວສຳລັບສອງຄົນໃນຄືນນີ້ຂອບໃຈຫຼາຍ",
    "Khmer": "សួស្តីតុរបស់អ្នកត្រូវបានកក់រួចហើយសម្រាប់មនុស្សពីរនាក់នៅយប់នេះ",
    "Burmese": "မင်္ဂလာပါသင့်စားပွဲကိုဒီညအတွက်လူနှစ်ယောက်စာကြိုတင်မှာထားပြီးပါပြီ",
    "Japanese": "こんにちは。今夜七時に二名様でご予約をちょうだいしました。ありがとうございます。",
    "Korean": "안녕하세요 오늘 저녁 일곱 시에 두 분 자리가 예약 되었습니다 정말 감사 합니다",
    "Hindi": "नमस्ते आपकी मेज़ आज रात सात बजे दो लोगों के लिए बुक हो गई है धन्यवाद",
    "Arabic": "مرحبا تم حجز طاولتك لشخصين في الساعة السابعة مساء اليوم شكرا جزيلا لك",
}


@pytest.mark.parametrize("script", SENTENCES)
def test_the_heard_text_is_about_the_share_that_played_in_every_script(script):
    text = SENTENCES[script]
    for share in (number / 50 for number in range(1, 50)):
        heard, unheard, _ = split_heard(text, 12 * share, 12, whole=True)

        assert share - 0.16 <= len(heard) / len(text) <= share + 0.04
        assert unicodedata.category(unheard[0])[0] not in "MP"
        assert unheard[0] not in "ะาำະາຳょっ"
        assert not heard.endswith(tuple("เแโใไເແໂໃໄ\u17d2\u1039"))


def test_times_that_a_provider_gives_beat_an_even_pace():
    text = "Well. Here is a long sentence said quickly."
    timings = [Timed(5, 3.0), Timed(len(text), 4.0)]

    assert [split_heard(text, at, 4, whole=False, timings=timings).heard for at in (2.9, 3.0, 3.5, 4)] == [
        *("", "Well.", "Well. Here is a long", text)
    ]


async def test_an_answer_that_stops_at_its_token_limit_is_not_interrupted(autojump_clock):
    fake, text = ScriptedProvider([Hang(started=False)]), "A quick sentence, said at thirty letters a second."
    async with calling(fake) as call:
        await call.line.say("Talk")
        await trio.sleep(1)
        clip = speak("x" * 25)
        for signal in (
            ResponseStarted("r"),
            AgentText("r", "i", text, ends_at=clip.seconds),
            AgentAudio("r", "i", clip.audio),
            ResponseDone("r", "incomplete", "max_output_tokens"),
        ):
            fake.session.inject(signal)
        await call.line.hear()

    assert (call.report.transcript[-1].text, call.report.transcript[-1].interrupted) == (text, False)


async def test_a_resumed_session_is_sent_only_what_came_after_its_handle(autojump_clock):
    fake = ScriptedProvider(["One.", "Two."])
    async with calling(fake) as call:
        await ask(call, "First")
        fake.session.inject(ResumptionOffered("handle"))
        await ask(call, "Second")
        fake.session.abort()
        resumed = await fake.wait_for_session(2)
        resumed.abort()
        seeded = await fake.wait_for_session(3)

    assert (resumed.setup.resume, words(resumed.conversation)) == ("handle", ["Second", "Two."])
    assert (seeded.setup.resume, words(seeded.conversation)) == (None, ["First", "One.", "Second", "Two."])


async def test_a_handle_that_holds_unheard_words_is_not_used(autojump_clock):
    fake = ScriptedProvider([LONG, "Stopped."])
    async with calling(fake) as call:
        await call.line.say("Count")
        await trio.sleep(2)
        fake.session.inject(ResumptionOffered("handle"))
        await ask(call, "Stop")
        fake.session.abort()

        assert (await fake.wait_for_session(2)).setup.resume is None
