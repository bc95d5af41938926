"""Saved reports and histories."""

from pathlib import Path

import pytest

from brisvox import (
    AgentTurn,
    CallerTurn,
    ConfigError,
    Note,
    ToolUse,
    dump_history,
    dump_report,
    load_history,
    load_report,
)

REPORT_V1 = (Path(__file__).parent / "data" / "report-v1.json").read_text("utf-8")
ENTRIES = (CallerTurn("Grüß dich 你好", 1), AgentTurn("Hi", 2, 0.5, True), ToolUse("book", "{", "1", 3), Note("<b>"))


def test_a_version_1_report_opens_whole():
    report = load_report(REPORT_V1)

    assert dump_report(report) == REPORT_V1.rstrip()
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
        ('"version": 1', '"version": 2', "upgrade Brisvox"),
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
