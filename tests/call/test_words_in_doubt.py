import pytest

from brisvox._call.audio_in.words_in_doubt import WordsInDoubt


@pytest.mark.parametrize(
    ("arrivals", "end", "earlier"),
    [
        ({0.6: "I am", 0.65: "I am Ada"}, 2.0, "I am Ada"),
        ({0.6: "I am Ada", 1.98: "I am Ada and", 2.0: "I am Ada and I"}, 2.0, "I am Ada"),
        ({2.0: "A table"}, 2.0, ""),
        ({20.0: "A table", 21.0: "A table for two"}, 22.0, ""),
    ],
    ids=["late", "late, then the turn's own", "with the turn's end", "long after"],
)
def test_only_words_soon_after_a_turn_and_before_the_next_one_ends_may_be_its_own(arrivals, end, earlier):
    words = WordsInDoubt(earlier_end=0.0)

    for at, text in arrivals.items():
        words.grew(text, at)
    words.turn_ended(end)

    assert words.text == earlier
