"""A server's request to wait before trying again."""

from datetime import UTC, datetime

import pytest

from brisvox.net import ConnectFailed, _checks as checks
from brisvox.testing import FakeRealtime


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


@pytest.mark.parametrize("announced", [True, False])
async def test_a_refused_upgrade_passes_on_the_wait(dial, announced):
    service = FakeRealtime()
    async with service.listen() as url:
        service.outage(1000, 429, retry_after=announced)
        with pytest.raises(ConnectFailed) as refused:
            async with dial(url, {"Authorization": "Bearer key"}):
                pass

    assert refused.value.status == 429
    assert refused.value.retry_after == (pytest.approx(1000, rel=0.2) if announced else 0)
