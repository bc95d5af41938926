"""A server's request to wait before trying again."""

from datetime import UTC, datetime

import pytest

from brisvox.net import _checks as checks


class Noon(datetime):
    @classmethod
    def now(cls, tz=None):
        return datetime(2030, 3, 5, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("7", 7),
        (" 1.5 ", 1.5),
        ("9" * 5000, 86400),
        ("Tue, 05 Mar 2030 12:00:20 GMT", 20),
        ("Tuesday, 05-Mar-30 12:00:20 GMT", 20),
        ("Tue Mar  5 12:00:20 2030", 20),
        ("Tue, 05 Mar 2030 11:00:00 GMT", 0),
        ("Tue, 05 Mar 99999999999999999999 12:00:20 GMT", 0),
        *((nonsense, 0) for nonsense in (None, "", "-3", "nan", "inf", "soon", "\N{SUPERSCRIPT TWO}")),
    ],
    ids=lambda value: str(value)[:32],
)
def test_the_header_is_read_as_seconds_or_a_date(value, seconds, monkeypatch):
    monkeypatch.setattr(checks, "datetime", Noon)

    assert checks.retry_after(value) == seconds
