"""The provider session that serves the call now."""

from brisvox._types.commands import Command
from brisvox._types.provider import ProviderCapabilities, Session, SessionConfig


class CurrentSession:
    """Only the ``SessionManager`` changes this. Between sessions, its fields describe the last one."""

    def __init__(self, capabilities: ProviderCapabilities, config: SessionConfig) -> None:
        self.capabilities = capabilities
        self.config = config
        self.session: Session | None = None

    @property
    def connected(self) -> bool:
        return self.session is not None

    def attach(self, session: Session, capabilities: ProviderCapabilities, config: SessionConfig) -> None:
        self.session = session
        self.capabilities = capabilities
        self.config = config

    def detach(self) -> None:
        self.session = None

    def read_later(self) -> None:
        """Only the sessions of ``SocketProvider`` can."""
        if read_later := getattr(self.session, "read_later", None):
            read_later()

    def send(self, command: Command) -> None:
        """Between sessions a command is dropped: the next session is brought up to date from the call's state."""
        if self.session is not None:
            self.session.send(command)
