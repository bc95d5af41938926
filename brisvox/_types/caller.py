"""Who is calling."""

import re
from collections.abc import Mapping

import attrs

from brisvox.errors import ConfigError


@attrs.frozen(kw_only=True)
class CallerInfo:
    """What the transport knows about the caller. A field that it does not know is empty."""

    transport: str
    number: str = attrs.field(default="", repr=False)
    dialled: str = ""
    carrier_call_id: str = ""
    parameters: Mapping[str, str] = attrs.field(factory=dict, repr=False)


def is_number(text: object) -> bool:
    """Whether ``text`` is a phone number in E.164 form."""
    return isinstance(text, str) and re.fullmatch(r"\+[1-9][0-9]{1,14}", text) is not None


def checked_number(number: str) -> str:
    if not is_number(number):
        raise ConfigError("a transfer needs a number in E.164 form, such as +15550100")
    return number
