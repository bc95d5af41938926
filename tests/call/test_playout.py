import pytest
from hypothesis import given, settings, strategies as st

from brisvox._call.audio_out.playout import Playout
from brisvox._call.audio_out.words import split_heard


def test_a_mark_echoed_by_a_clear_does_not_count_as_heard():
    playout = Playout()
    playout.add(1.0, now=0)
    flushed = playout.mark()
    playout.clear(now=0.2)
    playout.add(1.0, now=0.2)
    playout.echoed(flushed, now=1.1)

    assert playout.heard(now=0.7) == pytest.approx(1.5)


def test_a_gap_in_the_audio_is_not_heard():
    playout = Playout()
    playout.add(1.0, now=0)
    playout.add(1.0, now=5)

    assert [playout.heard(now) for now in (0.5, 3, 5.5, 9)] == pytest.approx([0.5, 1, 1.5, 2])


def test_an_overdue_mark_means_not_yet_until_it_is_taken_as_lost():
    playout = Playout()
    playout.add(0.2, now=0)
    playout.mark()
    playout.add(5, now=0)

    assert playout.heard(now=1) == pytest.approx(0.2, abs=0.01)
    assert playout.heard(now=3) == pytest.approx(3)


@pytest.mark.parametrize(
    ("text", "heard", "expected"),
    [
        ("Your table is booked for eight", 0.5, "Your table is"),
        ("您的桌子已经订好", 0.5, "您的桌子"),
        ("Hello", 0.9, ""),
        ("", 0.5, ""),
    ],
)
def test_text_is_cut_between_words(text, heard, expected):
    assert split_heard(text, heard, 1, whole=True)[0] == expected


@settings(derandomize=True, deadline=None)
@given(st.text(), st.floats(0, 1), st.booleans())
def test_a_cut_loses_and_invents_nothing(text, heard, whole):
    before, after, _ = split_heard(text, heard, 1, whole=whole)

    assert text.strip().startswith(before)
    assert "".join((before + after).split()) == "".join(text.split())
