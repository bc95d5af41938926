from . import telnyx as telnyx, twilio as twilio
from ._audiosocket import AudioSocketTransport as AudioSocketTransport
from ._browser import BrowserTransport as BrowserTransport
from .telnyx import TelnyxAccount as TelnyxAccount, TelnyxTransport as TelnyxTransport
from .twilio import TwilioAccount as TwilioAccount, TwilioTransport as TwilioTransport
