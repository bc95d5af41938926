"""The provider session that serves the call now."""

import attrs

from brisvox._types.commands import Command
from brisvox._types.provider import ProviderCapabilities, Session, SessionConfig


@attrs.define
class Serving:
    """Only the link changes this. During a gap, ``session`` is None and the rest describes the last one."""

    capabilities: ProviderCapabilities
    config: SessionConfig
    session: Session | None = None

    def send(self, command: Command) -> None:
        """A command during a gap is not kept: the next session is brought up to date from the call's state."""
        if self.session is not None:
            self.session.send(command)
