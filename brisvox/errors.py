"""The exceptions that Brisvox raises. Their texts never hold keys, tool arguments or a caller's words."""

__all__ = ["BrisvoxError", "ConfigError", "ProviderError", "ToolError", "TransportError"]


class BrisvoxError(Exception):
    """The base of all our exceptions."""


class ConfigError(BrisvoxError, ValueError):
    """A setting, file or argument cannot be used. The text says what to change."""


class ProviderError(BrisvoxError):
    """A provider session could not be opened, or was lost.

    ``permanent`` means that trying again cannot help: a bad key, no quota, an unknown model, a refused setup.
    ``retry_after`` is the wait that the service asked for, in seconds. The engine does not try it again sooner.

    The service's own text is never part of it. That goes to the logger ``brisvox.providers``, at debug level.
    """

    def __init__(self, message: str, *, permanent: bool = False, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.permanent = permanent
        self.retry_after = retry_after


class TransportError(BrisvoxError):
    """The caller's side broke its protocol or a limit, or a request to the carrier failed."""


class ToolError(BrisvoxError):
    """Raise this in a tool to tell the model what went wrong. No other exception's text reaches the model."""


def missing_extra(feature: str, extra: str) -> ConfigError:
    """The error for an optional dependency that is not installed."""
    return ConfigError(f"{feature} needs the '{extra}' extra: in the Brisvox checkout, run pip install '.[{extra}]'")
