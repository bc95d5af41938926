"""What the server logs about calls and refusals."""

import logging
import re
from contextvars import ContextVar

import trio

from brisvox.net._http import Refused

logger = logging.getLogger("brisvox.server")

current_call_id: ContextVar[str | None] = ContextVar("current_call_id", default=None)
"""Set in a handler's task, and so in the tools that its call runs."""

_QUIET = 10.0


class RefusalLog:
    """Logs each reason once in ten seconds, so that a flood of requests is not a flood of lines."""

    def __init__(self) -> None:
        self._quiet_until: dict[str, float] = {}

    def note(self, refusal: Refused) -> None:
        now = trio.current_time()
        self._quiet_until = {reason: until for reason, until in self._quiet_until.items() if until > now}
        reason = re.sub(r"\d+", "", str(refusal))  # else a client could vary its close code to get a line each time
        if refusal.kind != "not_found" and reason not in self._quiet_until:
            self._quiet_until[reason] = now + _QUIET
            logger.warning("refused (%s): %s", refusal.kind, refusal)
