"""The rules for URLs, headers and HTTP statuses that every outgoing connection follows.

Nothing here raises. URLs and headers hold keys, so each user of these words an error that does not quote them.
"""

import ipaddress
import re
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from urllib.parse import SplitResult, urlsplit

_VISIBLE = re.compile(r"[!-~]+")
_HEADER_NAME = re.compile(r"[-!#$%&'*+.^_`|~0-9a-zA-Z]+")
_HEADER_VALUE = re.compile(r"[!-~]([ -~]*[!-~])?")
_SECONDS = re.compile(r"[0-9]+(\.[0-9]+)?")
_LONGEST_WAIT = 86400.0


def is_visible_ascii(text: object) -> bool:
    """Whether ``text`` could be a key or a URL: ASCII, not empty, and with no space or control character."""
    return _matches(_VISIBLE, text)


def is_header_name(text: object) -> bool:
    return _matches(_HEADER_NAME, text)


def is_header_value(text: object) -> bool:
    """Whether ``text`` is printable ASCII, not empty, and with no space at either end."""
    return _matches(_HEADER_VALUE, text)


def split_url(url: str, *schemes: str) -> SplitResult | None:
    """The parts of ``url``, or None unless it has one of ``schemes``, a host, a usable port and no fragment."""
    if not is_visible_ascii(url):
        return None
    try:
        parts = urlsplit(url)
        usable = parts.scheme in schemes and parts.hostname and parts.port != 0 and not parts.fragment
    except ValueError:
        return None
    return parts if usable else None


def is_private(url: SplitResult) -> bool:
    """Whether what is sent to ``url`` is safe from the network: it is encrypted, or stays on this machine."""
    if url.scheme in ("https", "wss"):
        return True
    try:
        return ipaddress.ip_address(url.hostname or "").is_loopback
    except ValueError:
        return url.hostname == "localhost"


def is_retryable(status: int) -> bool:
    """Whether a request that was refused with this HTTP status may succeed later, unchanged."""
    return status >= 500 or status in (408, 409, 425, 429)


def retry_after(value: str | None) -> float:
    """The seconds that a ``Retry-After`` header asks for, as a number or an HTTP date, up to a day.

    A header that is missing, malformed or in the past gives 0.
    """
    text = (value or "").strip()
    seconds = float(text) if _matches(_SECONDS, text) else _seconds_until(text)
    return min(max(seconds, 0.0), _LONGEST_WAIT)


def _seconds_until(date: str) -> float:
    try:
        moment = parsedate_to_datetime(date)
    except (ValueError, OverflowError):
        return 0.0
    if moment.tzinfo is None:  # the oldest of HTTP's date formats names no zone
        moment = moment.replace(tzinfo=UTC)
    return (moment - datetime.now(UTC)).total_seconds()


def _matches(pattern: re.Pattern[str], text: object) -> bool:
    return isinstance(text, str) and pattern.fullmatch(text) is not None
