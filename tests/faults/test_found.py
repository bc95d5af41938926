"""Calls in which the search found a fault."""

import pytest
import trio

from brisvox import DigitsPressed, ProviderError, open_call
from brisvox._tasks import open_plain_nursery
from brisvox.testing import ScriptedCaller, ScriptedProvider
from brisvox.testing.faults import QUICK_DEADLINES, Answer, Scenario, Step, Use, check_scenario
from tests.faults.agents import HOST, QUIET, STRICT

GEMINI = ("gemini",)
BOOK = Answer(words=0, uses=(Use("book", {"guests": 2}),))


def test_a_barge_in_clears_a_slow_line_that_should_have_finished_playing():
    call = check_scenario(Scenario(marks=False, playout_delay=0.2), HOST)

    assert call.caller.clears


def test_an_earlier_turn_without_words_does_not_get_a_later_one_heard_twice():
    steps = (Step("speak", size=0.6), Step("speak", after="response"), Step("drop", wait=2.0))
    answers = (Answer(words=8), Answer(end="hangs"))

    check_scenario(
        Scenario(services=GEMINI, turns="manual", steps=steps, answers=answers, latency=0.05, transcript_delay=0.2),
        QUIET,
    )


def test_sessions_that_keep_dropping_do_not_cost_the_history():
    steps = (*[Step("drop", wait=0.6)] * 4, Step("type", wait=1.0))

    call = check_scenario(Scenario(steps=steps), HOST)

    assert "history_refused" not in call.report.counters
    assert [told.text for told in call.wires[-1].told].count("aaa") == 1


def test_a_gemini_tool_call_that_comes_again_is_not_a_new_response():
    steps = (Step("hang_up", after="response"), Step("late_event", after="response"))

    check_scenario(Scenario(services=GEMINI, steps=steps, answers=(BOOK,)), HOST)


def test_typing_across_a_gemini_answer_keeps_the_words_of_the_next():
    check_scenario(
        Scenario(services=GEMINI, turns="manual", steps=(Step("type", after="response"),), latency=0.3), HOST
    )


def test_typing_during_a_gemini_tool_call_keeps_the_words_of_the_next_answer():
    slow = Answer(words=0, uses=(Use("look_up", {"dish": "soup"}, takes=0.9),))

    check_scenario(
        Scenario(services=GEMINI, turns="manual", steps=(Step("type", wait=0.5),), answers=(slow,), latency=0.05), HOST
    )


@pytest.mark.parametrize(
    "steps",
    [
        (Step("latency", size=2.5), Step("type"), Step("speak")),
        (Step("speak", after="session"), Step("mute"), Step("speak", after="response")),
    ],
)
def test_gemini_answers_that_come_back_to_back_keep_their_own_words(steps):
    check_scenario(Scenario(services=GEMINI, steps=steps), QUIET)


def test_a_tool_call_between_two_gemini_answers_does_not_mix_their_words():
    steps = (Step("speak"), Step("type", after="response"), Step("late_event"), Step("speak"), Step("mute"))
    answers = (Answer(), Answer(), Answer(uses=BOOK.uses, delay=0.5))

    check_scenario(Scenario(services=GEMINI, steps=steps, answers=answers), QUIET)


def test_a_fake_session_may_be_dropped_from_both_ends_at_once():
    for seed in range(4):
        steps = (Step("refuse_connects", after="session"), Step("hand_off"))
        check_scenario(Scenario(services=GEMINI, steps=steps, seed=seed), QUIET)


def test_a_fake_session_that_is_closing_refuses_nothing():
    steps = (Step("drop", wait=1.0), Step("drop", wait=0.4))

    check_scenario(Scenario(services=GEMINI, steps=steps, latency=0.3), HOST)


async def test_a_session_that_fails_just_as_it_is_replaced_does_not_end_the_call(autojump_clock):
    class FailsWhenDropped(ScriptedProvider):
        async def run(self, config, listener):
            async with open_plain_nursery() as nursery:
                nursery.start_soon(super().run, config, listener)
                try:
                    await trio.sleep_forever()
                finally:
                    raise ProviderError("the session expired")

    caller = ScriptedCaller()
    async with open_call(caller, QUIET, FailsWhenDropped(["Hello"], reconfigure=False)) as call:
        await trio.sleep(1)
        call.hand_off(HOST)
        assert await caller.hear() == "Hello"


def test_text_that_leads_an_unexpected_gemini_answer_is_not_added_to_the_last():
    steps = (*[Step("speak")] * 11, Step("stall", wait=0.1, size=2.5))

    check_scenario(Scenario(services=GEMINI, steps=steps, answers=(Answer(),) * 3), HOST)


def test_a_turn_whose_end_is_reported_late_is_not_replayed():
    speak, stall = Step("speak"), Step("stall", wait=0.3, size=2.5)
    later = Step("speak", after="response"), Step("speak", wait=0.1), Step("speak", wait=0.6)
    steps = (*[speak] * 5, stall, *later, Step("speak", after="response"), Step("drop"))

    check_scenario(Scenario(steps=steps, answers=(Answer(),) * 3), HOST)


def test_a_late_result_is_not_settled_by_a_reply_made_without_it():
    steps = (*[Step("speak")] * 4, Step("speak", after="tool"), *[Step("speak")] * 6, Step("transfer_fails"))
    slow, quick = (Answer(words=0, uses=(Use("book", {"guests": 0}, takes=takes),)) for takes in (1.5, 0.1))
    answers = (Answer(), Answer(end="failed"), slow, Answer(), Answer(), Answer(delay=0.1), quick)

    check_scenario(Scenario(steps=steps, answers=answers), STRICT, QUICK_DEADLINES)


def test_a_turn_that_each_new_session_hears_again_does_not_put_off_the_waiting_sound():
    steps = (Step("rate_limit", size=28.0), Step("speak", wait=1.0))

    assert check_scenario(Scenario(services=GEMINI, steps=steps), HOST).caller.sounds[0].start < 5


def test_silence_that_is_filled_in_late_does_not_put_off_the_waiting_sound():
    steps = (Step("speak"), Step("speak"), Step("hang_connect", after="response"), Step("speak", after="response"))

    check_scenario(Scenario(turns="manual", steps=steps, answers=(Answer(delay=0.1),), suppress_silence=True), HOST)


def test_a_pin_that_was_typed_ahead_is_not_let_out_when_the_call_is_cancelled():
    steps = (Step("ask_pin", wait=0.5, size=0.1), Step("cancel", wait=0.5))

    for seed in range(6):
        check_scenario(Scenario(steps=steps, answers=(Answer(words=14),), seed=seed), HOST)


def test_a_response_is_still_due_when_a_prompt_has_withdrawn_the_tool_calls():
    slow = Answer(words=0, uses=(Use("look_up", {"dish": "soup"}, takes=1.5),), delay=0.1)
    steps = (Step("type", wait=0.21), Step("mute", wait=0.17), Step("note", wait=30))

    check_scenario(Scenario(services=GEMINI, steps=steps, answers=(slow, Answer(delay=0.5)), latency=0.1), HOST)


def test_the_end_of_a_stalled_answer_does_not_count_as_speech():
    steps = (Step("transfer_fails", wait=2.0, size=2.5), Step("mute", wait=0.171), Step("go_deaf", wait=2.0, size=12.0))

    check_scenario(Scenario(steps=steps, answers=(Answer(), Answer(words=4, delay=0.1, speed=1.5))), HOST)


def test_a_repeated_interrupted_from_gemini_is_not_the_caller_speaking():
    steps = (Step("duplicate", wait=1.0), Step("hang_responses", size=20.0), Step("speak"))

    call = check_scenario(Scenario(services=("gemini", "openai"), steps=steps), HOST)

    assert call.caller.stretches[1].start < 15


def test_a_caller_who_speaks_instead_of_typing_gets_the_waiting_sound():
    steps = (Step("ask_pin", wait=1.0, size=15.0), Step("outage", wait=1.0, size=12.0), Step("speak"))

    assert check_scenario(Scenario(steps=steps), HOST).caller.sounds


def test_a_planned_change_of_session_does_not_start_the_callers_wait_afresh():
    steps = (Step("speak"), Step("go_deaf", after="response", size=30.0), Step("change_voice", wait=0.1))

    check_scenario(Scenario(services=("openai", "gemini"), steps=steps, answers=(Answer(delay=0.5),)), QUIET)


def test_speech_that_gemini_lets_pass_before_transcribing_it_does_not_bring_the_answer_back():
    answers = (Answer(words=14), Answer(words=0))

    check_scenario(
        Scenario(services=GEMINI, steps=(Step("speak", wait=1.0),), answers=answers, transcript_delay=0.2), HOST
    )


def test_the_wait_for_a_greeting_adds_to_the_waits_that_follow():
    steps = (Step("go_deaf", size=12.0), Step("speak", wait=1.2), Step("speak", wait=3.2))

    check_scenario(Scenario(steps=steps, latency=0.1), HOST)


def test_a_prompt_waits_for_an_answer_that_is_about_to_go_on():
    steps = (Step("play", wait=0.1, size=2.5), Step("cough", wait=0.4))

    check_scenario(Scenario(services=GEMINI, steps=steps, answers=(Answer(words=8),)), HOST)


def test_a_wait_that_a_replacement_was_given_holds_for_the_reconnect():
    steps = (Step("go_away", wait=2.2), Step("announced_outage", wait=0.1, size=28.0))

    check_scenario(Scenario(services=("gemini", "openai"), steps=steps, latency=0.3), QUIET)


def test_speech_that_is_cut_before_it_plays_does_not_put_off_the_waiting_sound():
    steps = (Step("hang_responses", wait=2.0, size=20.0), Step("type", wait=0.1))

    check_scenario(Scenario(steps=steps, answers=(Answer(delay=2.0),), playout_delay=0.2), HOST)


def test_the_silence_that_fills_a_gap_does_not_make_the_lines_noise_pass_for_speech():
    steps = (Step("outage", size=12.0), Step("stall", wait=0.3, size=2.5), Step("speak", wait=0.524, size=0.3))

    check_scenario(Scenario(steps=steps, noise=True), QUIET)


def test_words_outlast_two_sessions_that_are_lost_one_before_its_answer_and_one_before_its_transcript():
    steps = (Step("speak"), Step("lose_account", wait=2.5), Step("drop", after="response", wait=0.2))
    scenario = Scenario(services=("gemini", "openai"), steps=steps, answers=(Answer(delay=5.0),), transcript_delay=1.0)

    assert check_scenario(scenario, QUIET).report.transcript[0].text == "aaaaaaa"


def test_a_turn_that_gemini_lets_pass_is_heard_again_if_the_session_is_lost_before_its_transcript():
    steps = (Step("speak"), Step("drop", after="response", wait=0.3))
    scenario = Scenario(services=GEMINI, steps=steps, answers=(Answer(words=0),), transcript_delay=1.0)

    assert check_scenario(scenario, QUIET).report.transcript[0].text == "aaaaaaa"


def test_an_outage_just_after_a_cough_does_not_leave_the_cut_answer_in_silence():
    steps = (Step("cough", wait=0.5), Step("outage", wait=0.9, size=12.0), Step("note", wait=20.0))

    assert check_scenario(Scenario(services=GEMINI, steps=steps, answers=(Answer(words=14),)), HOST).caller.sounds


def test_the_second_of_two_replayed_turns_outlasts_another_lost_session():
    scenario = Scenario(
        services=("gemini",),
        steps=(
            Step("speak", wait=0.5),
            Step("mute", wait=0.938, size=0.6),
            Step("hang_connect", wait=0.5, size=0.6),
            Step("speak", wait=0.938, after="session", size=1.2),
            Step("update", wait=1.3, size=0.3),
            Step("change_voice", wait=0.5, size=1.2),
        ),
        answers=(
            Answer(
                words=0,
                uses=(Use("book", {"guests": 2}, takes=0.5), Use("book", {"guests": 145}, takes=0.9)),
                delay=0.1,
                speed=1.5,
            ),
            Answer(words=14, delay=0.1, transcript="first"),
            Answer(words=8, transcript="last", end="hangs"),
        ),
        seed=126,
    )

    check_scenario(scenario, HOST)


def test_a_turn_whose_answer_stalled_is_not_replayed_after_an_earlier_cough():
    scenario = Scenario(
        services=("gemini",),
        turns="manual",
        steps=(
            Step("cough", wait=0.081, after="tool", size=0.6),
            Step("drop_newest", wait=0.434, after="session", size=0.3),
            Step("drop", wait=0.6, size=0.3),
            Step("speak", wait=0.457, size=0.6),
        ),
        answers=(
            Answer(words=4, delay=0.1, speed=0.8, stall=0.3),
            Answer(
                words=3, uses=(Use("book", {"guests": 530}, crashes=True), Use("end_call", {})), speed=1000.0, stall=9.0
            ),
            Answer(words=8, delay=0.5, stall=0.3, transcript="last", end="never_starts"),
            Answer(
                words=0,
                uses=(Use("end_call", {}, takes=1.5), Use("book", {"guests": 530})),
                delay=0.1,
                speed=1000.0,
                stall=9.0,
            ),
        ),
    )

    check_scenario(scenario, STRICT)


def test_an_empty_answer_after_withdrawn_tool_calls_is_asked_for_again():
    scenario = Scenario(
        services=("gemini",),
        turns="manual",
        steps=(
            Step("insist", wait=0.336, size=3.0),
            Step("type", after="response", size=1.2),
            Step("mute", wait=0.301, size=1.2),
        ),
        answers=(
            Answer(),
            Answer(words=0, uses=(Use("look_up", {"dish": "soup"}, takes=0.9),), speed=1.5, transcript="last"),
            Answer(words=0),
        ),
        latency=0.05,
    )

    check_scenario(scenario, HOST)


def test_two_replayed_turns_reach_the_fallback_past_a_rate_limit():
    scenario = Scenario(
        services=("gemini", "openai"),
        steps=(
            Step("rate_limit", size=90.0),
            Step("speak", wait=0.5),
            Step("update", wait=0.5, after="response", size=0.6),
            Step("speak"),
        ),
        latency=0.1,
    )

    check_scenario(scenario, QUIET)


def test_an_answer_goes_on_after_a_cough_that_only_a_new_session_heard():
    scenario = Scenario(turns="manual", steps=(Step("cough", size=0.6), Step("drop_newest", wait=0.05)), clear=False)

    check_scenario(scenario, HOST)


def test_line_noise_after_muting_does_not_double_a_turn():
    scenario = Scenario(
        steps=(
            Step("ask_pin", wait=1.3, after="tool"),
            Step("speak", wait=0.239, after="response", size=0.3),
            Step("drop_newest", wait=0.3, after="response", size=1.2),
        ),
        noise=True,
    )

    check_scenario(scenario, STRICT)


def test_line_noise_after_a_failed_transfer_does_not_double_a_turn():
    scenario = Scenario(
        steps=(
            Step("insist", wait=0.5, size=4.0),
            Step("speak", wait=0.232, after="session"),
            Step("transfer_fails", wait=1.223),
            Step("speak", wait=0.1, after="session"),
            Step("drop", wait=1.44),
        ),
        answers=(
            Answer(),
            Answer(),
            Answer(words=0, uses=(Use("escalate", {}),), speed=1000.0, transcript="first"),
            Answer(words=0, uses=(Use("escalate", {}),)),
        ),
        latency=0.3,
        noise=True,
    )

    check_scenario(scenario, HOST)


def test_a_transcribed_turn_is_not_replayed_with_sound_that_came_late():
    scenario = Scenario(
        steps=(
            Step("insist", wait=2.0, size=2.5),
            Step("play", wait=0.985, after="response", size=0.6),
            Step("cough", wait=0.201, size=1.2),
            Step("stall", wait=0.368),
            Step("insist", wait=0.625, size=15.0),
            Step("speak", wait=0.269, size=2.5),
            Step("stall", wait=0.001, after="session", size=2.5),
            Step("drop", wait=0.3, after="session", size=1.2),
        ),
        answers=(
            Answer(),
            Answer(),
            Answer(
                words=0,
                uses=(Use("book", {"guests": 295}, takes=0.9),),
                delay=0.5,
                speed=0.8,
                stall=3.0,
                end="never_starts",
            ),
        ),
        latency=0.3,
        transcript_delay=1.0,
    )

    check_scenario(scenario, QUIET)


def test_a_replayed_turn_keeps_its_words_when_they_come_during_the_next():
    scenario = Scenario(
        services=("gemini",),
        steps=(
            Step("reply", wait=1.3, after="tool", size=2.5),
            Step("reply", wait=0.1, after="response", size=0.3),
            Step("speak", after="response", size=1.2),
            Step("drop_newest", wait=1.3, after="response", size=0.6),
            Step("speak", wait=0.321),
            Step("rate_limit", size=28.0),
        ),
        answers=(
            Answer(words=1, speed=0.8, end="never_starts"),
            Answer(words=8, speed=1000.0, stall=0.3, end="never_starts"),
            Answer(words=4, delay=0.1, speed=1000.0, end="incomplete"),
        ),
        transcript_delay=1.0,
    )

    check_scenario(scenario, HOST)


def test_a_turn_without_sound_does_not_hold_up_the_next_session():
    scenario = Scenario(
        services=("openai", "gemini"),
        steps=(
            Step("type", wait=0.001, after="tool"),
            Step("mute", wait=0.284),
            Step("late_event", wait=0.076, after="tool", size=1.2),
            Step("late_event", wait=0.076, after="tool", size=1.2),
            Step("speak", wait=0.3, after="response", size=0.3),
            Step("late_marks", wait=1.3, after="tool", size=0.6),
            Step("mute", wait=2.0, after="response"),
        ),
        answers=(
            Answer(words=0, uses=(Use("look_up", {"dish": "`ã"}, takes=6.0),), delay=0.5),
            Answer(),
            Answer(words=0, uses=(Use("look_up", {"dish": "`ã"}, takes=6.0),), delay=0.1, speed=1000.0),
        ),
        seed=243,
    )

    check_scenario(scenario, QUIET)


def test_a_stalled_answer_is_in_the_seed_of_the_session_that_replaces_it():
    scenario = Scenario(
        services=("gemini",),
        turns="manual",
        steps=(
            Step("cough", wait=0.2, after="tool", size=1.2),
            Step("mute", wait=1.189, after="tool", size=2.5),
            Step("update", wait=0.435, after="tool", size=0.3),
            Step("rate_limit", wait=0.03, after="response", size=4.0),
        ),
        answers=(
            Answer(
                words=3,
                uses=(Use("escalate", {}, takes=1.5), Use("look_up", {"dish": "Ã\x8dÜ"})),
                delay=0.1,
                speed=1000.0,
            ),
            Answer(words=4, delay=0.1, speed=0.8, stall=1.0),
        ),
    )

    check_scenario(scenario, HOST)


def test_a_new_session_gets_time_to_transcribe_before_an_answer_plays_on():
    scenario = Scenario(
        services=("gemini",),
        turns="manual",
        steps=(
            Step("reply", wait=0.219, after="session", size=2.5),
            Step("speak", wait=2.0, after="tool"),
            Step("speak", wait=0.194, after="session", size=1.2),
            Step("stall", wait=0.482, after="response", size=2.5),
            Step("speak", wait=0.1, size=0.6),
            Step("hang_responses", wait=1.0, after="response", size=20.0),
            Step("hand_off", wait=0.01),
        ),
        answers=(
            Answer(),
            Answer(),
            Answer(words=4, speed=0.8, transcript="last"),
            Answer(words=0, speed=0.8, stall=0.3),
        ),
        latency=0.3,
        transcript_delay=1.0,
    )

    check_scenario(scenario, QUIET)


def test_an_answer_may_play_on_at_once_when_the_cough_was_held_up():
    scenario = Scenario(
        turns="manual",
        steps=(
            Step("reply", wait=0.267, after="response", size=1.2),
            Step("speak", wait=0.3, size=2.5),
            Step("lose_marks", wait=0.359, after="response", size=0.6),
            Step("stall", wait=0.332, after="session", size=2.5),
            Step("cough", wait=0.6, size=2.5),
        ),
        answers=(
            Answer(words=3, uses=(Use("escalate", {}, takes=0.1),), delay=0.5, speed=0.8, stall=0.3),
            Answer(words=3, uses=(Use("escalate", {}),), delay=0.5, speed=0.8, stall=0.3),
        ),
    )

    check_scenario(scenario, HOST)


def test_without_marks_each_piece_of_an_answer_is_timed_by_the_clock():
    scenario = Scenario(
        turns="manual",
        steps=(
            Step("drop_newest", wait=0.482, size=1.2),
            Step("drop_newest", wait=0.482, size=1.2),
            Step("cough", after="response", size=0.6),
        ),
        answers=(
            Answer(words=14, delay=0.5, speed=0.8),
            Answer(words=3, uses=(Use("escalate", {}, takes=6.0, crashes=True),), delay=0.5, speed=0.8, stall=9.0),
        ),
        marks=False,
        playout_delay=0.2,
    )

    check_scenario(scenario, HOST)


def test_a_word_that_is_shorter_than_a_line_s_unseen_delay_is_cleared_and_not_played_stale():
    slow = Answer(uses=(Use("look_up", {"dish": "soup"}, takes=6.0),))
    scenario = Scenario(steps=(Step("hand_off"),), answers=(slow, Answer(words=1)), marks=False, playout_delay=0.2)

    call = check_scenario(scenario, QUIET)

    assert not call.utterances["B"].played


@pytest.mark.parametrize(("stalls", "pressed"), [(1, ["90"]), (2, [])], ids=["with the hang-up", "never"])
def test_keys_that_a_stalled_line_brings(stalls, pressed):
    again = [Step("stall", after="response", size=2.5)] * (stalls - 1)
    scenario = Scenario(steps=(Step("stall", size=2.5), Step("press", wait=0.76), *again), marks=False)

    call = check_scenario(scenario, STRICT)

    assert [event.digits for event in call.events if isinstance(event, DigitsPressed)] == pressed


def test_the_last_word_is_not_clipped_on_a_slow_line_with_no_marks():
    call = check_scenario(Scenario(steps=(Step("hang_up", wait=1),), marks=False, playout_delay=0.2), HOST)

    assert all(each.played == each.made.text for each in call.utterances.values())


def test_an_answer_goes_on_with_no_pause_after_a_late_cough_on_a_line_that_cannot_clear():
    steps = (Step("stall", wait=0.6, size=2.5), Step("cough"), Step("play", after="session", size=2.5))

    assert check_scenario(Scenario(steps=steps, clear=False), QUIET).report.counters["false_interruptions"] == 1


def test_a_clip_goes_on_after_a_cough_that_was_replayed_to_a_new_session():
    steps = (Step("cough", after="tool"), Step("mute"), Step("drop_newest", after="session"), Step("play", size=0.6))

    assert check_scenario(Scenario(steps=steps, latency=0.1), HOST).report.counters["false_interruptions"] == 1


def test_a_deaf_provider_is_not_waited_for_twice_when_the_call_comes_back_to_it():
    steps = (Step("speak"), Step("go_deaf", size=28.0))
    answers = (Answer(words=0), Answer(end="never_starts"))

    check_scenario(Scenario(services=("openai", "gemini"), steps=steps, answers=answers), QUIET)


def test_a_mark_that_was_held_up_does_not_space_out_the_waiting_sound():
    steps = (
        Step("cough", wait=0.2),
        Step("late_marks", wait=0.885, after="session", size=2.5),
        Step("stall", after="session", size=2.5),
        Step("mute"),
    )
    uses = Use("look_up", {"dish": "soup"}, crashes=True), Use("look_up", {"dish": "fish"})
    answers = Answer(end="failed"), Answer(words=3, uses=uses, speed=0.8), Answer(words=8, delay=0.5)

    check_scenario(Scenario(turns="manual", steps=steps, answers=answers), QUIET)


def test_a_clip_that_is_cut_as_it_begins_does_not_put_off_a_transfer():
    steps = (*map(Step, ("hang_connect", "speak", "refuse_connects")), Step("play", wait=0.815), Step("transfer_fails"))
    uses = Use("look_up", {"dish": "soup"}, takes=0.9), Use("book", {"guests": 2}, takes=6.0)

    check_scenario(Scenario(steps=steps, answers=(Answer(words=0, uses=uses), Answer(end="never_starts"))), QUIET)


def test_a_model_that_pauses_just_after_a_replayed_turn_has_not_been_cut():
    steps = (Step("hang_connect"), Step("speak"))

    call = check_scenario(Scenario(steps=steps, answers=(Answer(stall=1.0),), clear=False), HOST)

    assert not call.wires[0].truncations


def test_one_letter_of_a_resumed_answer_does_not_count_as_the_words_before_its_like():
    steps = (
        Step("speak", wait=1.394, size=0.6),
        Step("late_event", after="session"),
        Step("cough", wait=0.156),
        Step("insist", wait=0.217, after="tool"),
    )
    scenario = Scenario(services=GEMINI, steps=steps, answers=(Answer(), Answer(words=14)), playout_delay=0.05)

    call = check_scenario(scenario, HOST)

    assert call.report.transcript[2].text == "B0 B1 B2 B3 B4 B5"


def test_a_greeting_of_one_word_that_a_cough_cuts_on_a_slow_line_is_said_again():
    steps = (Step("cough", wait=0.178), Step("update", after="response"), Step("cough", wait=0.1, after="tool"))

    call = check_scenario(Scenario(services=GEMINI, steps=steps, answers=(Answer(words=1),), playout_delay=0.2), HOST)

    assert call.utterances["A"].played == "A0"


def test_what_a_cough_cut_does_not_go_on_once_a_muted_caller_has_typed():
    actions = "drop", "drop", "cough", "mute", "stall", "play"
    steps = (*map(Step, actions), Step("hang_up", after="response"), Step("type"))

    call = check_scenario(Scenario(turns="manual", steps=steps, answers=(Answer(),) * 3), QUIET)

    assert call.utterances["A"].runs == 1


def test_late_marks_do_not_put_off_the_waiting_sound_after_an_answer_is_cleared():
    steps = (*[Step("speak")] * 6, Step("type"), Step("press"), Step("late_marks"), Step("play", size=2.5))
    again = Answer(words=0, uses=(Use("book", {"guests": 0}),))
    slow = Answer(words=0, uses=(Use("book", {"guests": 1}, takes=6.0),), delay=0.5)
    hangs = Answer(words=0, uses=again.uses, end="hangs")
    answers = (Answer(), again, slow, Answer(), again, again, hangs)

    call = check_scenario(Scenario(services=GEMINI, steps=steps, answers=answers, playout_delay=0.2), QUIET)

    assert call.caller.sounds[0].start - call.caller.clears[-1] < 1.8


def test_the_wait_after_words_that_were_taken_for_a_sound_counts_when_the_caller_tries_again():
    steps = (Step("speak"), Step("go_deaf", after="response", size=4.0), Step("speak", after="response"), Step("speak"))
    answers = (Answer(words=0), Answer(), Answer())

    call = check_scenario(Scenario(services=GEMINI, steps=steps, answers=answers, transcript_delay=0.2), QUIET)

    assert call.caller.sounds[0].start - call.turns[2].end < 1.6


def test_a_stalled_cough_that_runs_into_speech_cuts_an_answer_once():
    steps = (Step("drop"), Step("cough"), *[Step("speak")] * 4, Step("reply"), Step("stall"))
    answers = (Answer(end="failed"), Answer(), Answer())

    call = check_scenario(Scenario(steps=steps, answers=answers, clear=False, latency=0.1), QUIET)

    assert call.utterances["A"].runs == 1


@pytest.mark.parametrize("turns", ["manual", "server"])
@pytest.mark.parametrize("loss", ["drop", "go_away"])
def test_a_late_transcript_is_remembered_when_the_session_ends_during_the_next_turn(turns, loss):
    steps = (Step("speak"), Step("speak", after="response", size=4.0), Step(loss, wait=1.2))
    answers = (Answer(words=8, speed=1000.0), Answer(), Answer())

    call = check_scenario(
        Scenario(services=GEMINI, turns=turns, steps=steps, answers=answers, transcript_delay=0.6), QUIET
    )

    assert call.wires[-1].caller_text.count("a") == len(call.turns[0].text)
    assert call.report.transcript[0].text == call.turns[0].text


@pytest.mark.parametrize("turns", ["manual", "server"])
@pytest.mark.parametrize("ending", [(), (Step("hang_up", wait=0.01),)], ids=["goes on", "hangs up"])
def test_a_late_transcript_is_remembered_when_the_session_ends_before_the_next_turn_is_answered(turns, ending):
    steps = (Step("speak"), Step("speak", after="response", size=1.0), Step("drop", wait=2.2), *ending)
    answers = (Answer(words=8, speed=1000.0), Answer(delay=2.0), Answer())

    call = check_scenario(
        Scenario(services=GEMINI, turns=turns, steps=steps, answers=answers, transcript_delay=0.6), QUIET
    )

    assert call.report.transcript[0].text == call.turns[0].text
    assert ending or call.wires[-1].caller_text.count("a") == len(call.turns[0].text)


def test_words_that_come_with_their_turns_end_are_not_taken_for_an_earlier_cough():
    limit = Step("rate_limit", after="response", size=4.0)
    steps = (Step("cough"), limit, Step("speak", after="response"), Step("speak"))

    call = check_scenario(Scenario(services=GEMINI, steps=steps, answers=(Answer(),) * 3), QUIET)

    assert call.wires[-1].caller_text.count("a") == len(call.turns[0].text)


def test_an_answer_plays_on_until_the_provider_reports_a_stalled_cough():
    steps = tuple(map(Step, ("drop", "drop", "type", "cough", "stall")))
    answers = (Answer(end="failed"), Answer(), Answer())

    call = check_scenario(Scenario(steps=steps, answers=answers, clear=False, latency=0.1), QUIET)

    assert call.utterances["A"].first_run == "A0 A1"


@pytest.mark.parametrize("turns", ["manual", "server"])
def test_a_stalled_cough_during_a_transfer_does_not_cut_an_answer(turns):
    steps = tuple(map(Step, ("drop", "drop", "drop", "cough", "stall", "transfer_fails")))
    answers = (Answer(end="failed"), Answer(), Answer())

    call = check_scenario(Scenario(turns=turns, steps=steps, answers=answers, clear=False, latency=0.1), QUIET)

    assert call.utterances["A"].first_run == "A0 A1"


@pytest.mark.parametrize("deaf_for", [1.5, 4.0], ids=["slow answer", "still deaf"])
def test_the_waiting_sound_comes_soon_when_a_long_wait_and_a_lost_session_followed_words_taken_for_a_sound(deaf_for):
    deaf = Step("go_deaf", after="response", size=deaf_for)
    steps = (Step("speak"), Step("speak"), deaf, Step("drop", after="response"), Step("speak", wait=1.3))
    answers = (Answer(words=0), Answer(delay=2.0), Answer())

    call = check_scenario(Scenario(services=GEMINI, steps=steps, answers=answers, transcript_delay=1.0), QUIET)

    assert call.caller.sounds[0].start - call.turns[2].end < 0.6


@pytest.mark.parametrize("turns", ["manual", "server"])
@pytest.mark.parametrize("late", [2, 3])
def test_late_transcripts_in_a_row_are_all_remembered(turns, late):
    steps = (Step("speak"), *[Step("speak", after="response", size=1.5)] * late, Step("drop", wait=1.0))
    answers = (Answer(words=8, speed=1000.0),) * 4

    call = check_scenario(
        Scenario(services=GEMINI, turns=turns, steps=steps, answers=answers, transcript_delay=0.6), QUIET
    )

    told = call.wires[-1].caller_text
    assert [told.count(turn.text[0]) for turn in call.turns] == [len(turn.text) for turn in call.turns]
