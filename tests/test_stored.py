"""Saved reports and histories."""

import json
import tracemalloc
from decimal import Decimal
from math import inf, nan
from pathlib import Path

import attrs
import pytest
from hypothesis import given, settings, strategies as st

from brisvox import (
    AgentTurn,
    CallerInfo,
    CallerTurn,
    ConfigError,
    Note,
    ToolUse,
    Usage,
    dump_history,
    dump_report,
    load_history,
    load_report,
)

REPORT_V1 = (Path(__file__).parent / "data" / "report-v1.json").read_text("utf-8")
ENTRIES = (CallerTurn("Grüß dich 你好", 1), AgentTurn("Hi", 2, 0.5, True), ToolUse("book", "{", "1", 3), Note("<b>"))


def kept(old, new):
    """Whether ``new`` has all that ``old`` has, with no change but further fields."""
    if isinstance(old, dict):
        return all(key in new and kept(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(kept, old, new))
    return old == new


def test_a_version_1_report_opens_whole():
    report = load_report(REPORT_V1)

    assert kept(json.loads(REPORT_V1) | {"version": 2}, json.loads(dump_report(report)))
    assert [type(entry) for entry in report.transcript] == [CallerTurn, ToolUse, AgentTurn, Note]
    assert (report.end_reason, report.tools[0].outcome, report.usage.input_text) == ("closed", "succeeded", 200)
    assert load_history(REPORT_V1) == report.transcript


@pytest.mark.parametrize("encode", [str, str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_a_history_survives_saving(encode):
    assert load_history(encode(dump_history(ENTRIES))) == ENTRIES


def test_half_a_surrogate_pair_does_not_cost_the_history():
    assert load_history(dump_history([CallerTurn("a\ud83db")]))[0].text == "a?b"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 3', "upgrade Brisvox"),
        ("brisvox.history", "other", "not a saved history"),
        ('"interrupted": true', '"interrupted": "false"', r"true or false at transcript\[1\].interrupted"),
        ('"type": "note"', '"type": "secret"', r"transcript\[3\]"),
        ('"text": "Hi"', '"text": null', "expected a string"),
        ("}", "", "must be a JSON object"),
    ],
)
def test_a_damaged_history_is_refused_with_the_place_and_none_of_its_words(old, new, message):
    with pytest.raises(ConfigError, match=message) as error:
        load_history(dump_history(ENTRIES).replace(old, new))

    assert "secret" not in str(error.value)


@pytest.mark.parametrize(
    "transcript",
    [[0] * 200_000, [{}] * 100_000, [{"type": "note"}] * 25_000, [{"type": "note", "text": [[]] * 100_000}]],
    ids=["numbers", "empty objects", "missing fields", "junk in a field"],
)
def test_refusing_a_history_takes_little_more_memory_than_its_text(transcript):
    stored = json.dumps({"format": "brisvox.history", "version": 1, "transcript": transcript})
    load_history(REPORT_V1)
    tracemalloc.start()
    try:
        with pytest.raises(ConfigError, match=r"transcript\[0\]"):
            load_history(stored)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert peak < 4 * len(stored)


def test_values_of_other_types_are_saved_as_their_fields_types():
    class Greeting(AgentTurn):
        pass

    odd = attrs.evolve(
        load_report(REPORT_V1),
        caller=CallerInfo(transport="t", number=None, parameters={"order": 7, 1: "\ud83d"}),
        transcript=[CallerTurn(None, nan), Greeting("Hi", Decimal("1.5"), inf, 1)],
        usage_by_model={"m": Usage(input_text=3.0)},
        cost=inf,
    )

    report = load_report(dump_report(odd).encode())

    assert report.caller == CallerInfo(transport="t", parameters={"order": "7", "1": "?"})
    assert report.transcript == (CallerTurn("", 0), AgentTurn("Hi", 1.5, 0, True))
    assert (report.usage.input_text, report.cost) == (3, None)


@pytest.mark.parametrize("entry", ["secret", Note("", at="secret"), AgentTurn("", interrupted="secret")])
def test_what_cannot_be_saved_is_refused_with_its_place(entry):
    with pytest.raises(ConfigError, match=r"cannot save the str at transcript\[1\]") as error:
        dump_history([Note("fine"), entry])

    assert "secret" not in str(error.value)


ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "\ud83d", "1", b"\xff", 10**400]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.integers(0, 1), inner, max_size=2),
    max_leaves=3,
)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(data=st.data())
def test_whatever_is_saved_opens(data):
    def spoil(value):
        return attrs.evolve(value, **{data.draw(st.sampled_from(attrs.fields(type(value)))).name: data.draw(ANYTHING)})

    report = load_report(REPORT_V1)
    parts = {
        "caller": lambda: spoil(report.caller),
        "tools": lambda: [spoil(report.tools[0])],
        "transcript": lambda: [spoil(data.draw(st.sampled_from(ENTRIES)))],
        "usage_by_model": lambda: {"m": spoil(report.usage)},
    }
    part = data.draw(st.sampled_from([None, *parts]))
    try:
        saved = dump_report(attrs.evolve(report, **{part: parts[part]()}) if part else spoil(report))
    except ConfigError:
        return

    assert dump_report(load_report(saved.encode())) == saved


@pytest.mark.parametrize("count", [2**63, 10**400], ids=["past 64 bits", "past any float"])
def test_a_count_that_opens_can_be_saved_again(count):
    stored = json.loads(dump_report(load_report(REPORT_V1)))
    stored["usage_by_model"] = {"m": {"cached_audio": count}}

    report = load_report(dump_report(load_report(json.dumps(stored))))

    assert report.usage_by_model["m"].cached_audio == count


@pytest.mark.slow
def test_a_report_of_any_size_opens():
    report = attrs.evolve(load_report(REPORT_V1), transcript=(ToolUse("look", "{}", "x" * 65_536),) * 1100)

    assert load_report(dump_report(report)) == report
