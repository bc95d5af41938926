"""The caller's line: carriers and the browser behind one interface."""

from typing import TYPE_CHECKING

from brisvox.lazy import exports

if TYPE_CHECKING:
    from brisvox.transports.audiosocket import AudioSocketTransport
    from brisvox.transports.browser import BrowserTransport
    from brisvox.transports.telnyx import TelnyxAccount, TelnyxTransport
    from brisvox.transports.twilio import TwilioAccount, TwilioTransport
else:
    __getattr__ = exports(
        __name__,
        {
            ".audiosocket": "AudioSocketTransport",
            ".browser": "BrowserTransport",
            ".telnyx": "TelnyxAccount TelnyxTransport",
            ".twilio": "TwilioAccount TwilioTransport",
        },
    )

__all__ = [
    "AudioSocketTransport",
    "BrowserTransport",
    "TelnyxAccount",
    "TelnyxTransport",
    "TwilioAccount",
    "TwilioTransport",
]
