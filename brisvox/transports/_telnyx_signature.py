"""The Ed25519 signature on Telnyx's webhooks."""

import re
import time
from typing import TYPE_CHECKING

from pybase64 import b64decode

from brisvox.errors import ConfigError

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

_MAX_AGE = 300


def read_public_key(text: str) -> "Ed25519PublicKey":
    """The key that ``text`` holds in base64. The first use imports ``cryptography``."""
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    try:
        return Ed25519PublicKey.from_public_bytes(b64decode(text, validate=True))
    except ValueError:
        raise ConfigError(
            "Telnyx's public key (TELNYX_PUBLIC_KEY) must be 44 characters of base64: copy it again from the portal"
        ) from None


def valid_signature(public_key: str, body: bytes, timestamp: str, signature: str) -> bool:
    """Whether Telnyx signed this webhook's raw ``body``, within five minutes of now by this machine's clock.

    ``public_key`` is the account's, in base64; a malformed one raises ``ConfigError``. ``timestamp`` and ``signature``
    are the headers ``telnyx-timestamp`` and ``telnyx-signature-ed25519``. The URL is not signed, so trust nothing in
    its query.
    """
    from cryptography.exceptions import InvalidSignature

    key = read_public_key(public_key)
    if not re.fullmatch("[0-9]{1,12}", timestamp) or abs(time.time() - int(timestamp)) > _MAX_AGE:
        return False
    try:
        key.verify(b64decode(signature, validate=True), timestamp.encode() + b"|" + body)
    except (InvalidSignature, ValueError):
        return False
    return True
