"""A call's deadlines and bounds."""

from collections.abc import Mapping

import attrs

from brisvox._types.checks import between, positive
from brisvox._types.tools import ToolLimits
from brisvox._types.usage import Prices


@attrs.frozen(kw_only=True)
class CallOptions:
    """A call's deadlines and bounds. Times are in seconds, and a value out of range raises ``ConfigError``.

    Args:
        max_duration: When the agent says goodbye, whatever is going on.
        max_wordless: When it says goodbye to a caller who has said no word, if it has no ``Silence`` of its own.
        connect_timeout: For a provider session to open.
        recovery_timeout: For how long providers that fail are tried again, before the call fails.
        reconnects: Also give a provider up after this many attempts in a row. None means no such limit.
        reconnect_backoff: The first pause between attempts. It doubles, up to 5 s.
        response_timeout: For a response that shows no progress. None means the provider's own.
        response_retries: Retries of a failed response, before its session is replaced.
        rotate_margin: How long before a session's limit its replacement is opened.
        goodbye_timeout: How long a hang-up or a transfer waits without the agent's speech making progress.
        history_size: The characters of history that a new session is given.
        max_held_audio: The caller's audio that is kept for a new session.
        max_buffered_audio: The agent's audio that may wait to be played.
        batch_audio: While the process is busy, exchange audio with the provider in batches when nothing waits for it.
        tools: The limits on tools.
        prices: By model name, for the report's ``cost``.
    """

    max_duration: float = attrs.field(default=3600.0, validator=positive)
    max_wordless: float = attrs.field(default=300.0, validator=positive)
    connect_timeout: float = attrs.field(default=5.0, validator=positive)
    recovery_timeout: float = attrs.field(default=30.0, validator=positive)
    reconnects: int | None = attrs.field(default=None, validator=between(0, 100))
    reconnect_backoff: float = attrs.field(default=0.5, validator=positive)
    response_timeout: float | None = attrs.field(default=None, validator=positive)
    response_retries: int = attrs.field(default=2, validator=between(0, 10))
    rotate_margin: float = attrs.field(default=120.0, validator=positive)
    goodbye_timeout: float = attrs.field(default=15.0, validator=positive)
    history_size: int = attrs.field(default=32_000, validator=positive)
    max_held_audio: float = attrs.field(default=60.0, validator=between(1, 120))
    max_buffered_audio: float = attrs.field(default=180.0, validator=between(1, 3600))
    batch_audio: bool = True
    tools: ToolLimits = attrs.Factory(ToolLimits)
    prices: Mapping[str, Prices] = attrs.Factory(dict)
