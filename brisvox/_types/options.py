"""A call's deadlines and bounds."""

from collections.abc import Mapping

import attrs

from brisvox._types.checks import between, positive
from brisvox._types.tools import ToolLimits
from brisvox._types.usage import Prices


@attrs.frozen(kw_only=True)
class CallOptions:
    """Times are in seconds. ``docs/calls.md`` explains each."""

    max_duration: float = attrs.field(default=3600.0, validator=positive)
    connect_timeout: float = attrs.field(default=5.0, validator=positive)
    reconnects: int = attrs.field(default=4, validator=between(0, 100))
    reconnect_backoff: float = attrs.field(default=0.5, validator=positive)
    response_timeout: float | None = attrs.field(default=None, validator=positive)
    response_retries: int = attrs.field(default=2, validator=between(0, 10))
    rotate_margin: float = attrs.field(default=120.0, validator=positive)
    goodbye_timeout: float = attrs.field(default=15.0, validator=positive)
    max_held_audio: float = attrs.field(default=20.0, validator=between(1, 120))
    max_buffered_audio: float = attrs.field(default=180.0, validator=between(1, 3600))
    batch_audio: bool = True
    tools: ToolLimits = attrs.Factory(ToolLimits)
    prices: Mapping[str, Prices] = attrs.Factory(dict)
