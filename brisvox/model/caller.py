"""Who is calling."""

from collections.abc import Mapping

import attrs


@attrs.frozen(kw_only=True)
class CallerInfo:
    """What the transport knows about the caller. A field that it does not know is empty."""

    transport: str
    number: str = attrs.field(default="", repr=False)
    dialled: str = ""
    carrier_call_id: str = ""
    parameters: Mapping[str, str] = attrs.field(factory=dict, repr=False)
