"""xAI's Grok voice models, which speak a dialect of the Realtime protocol."""

from brisvox.providers._xai.provider import XaiRealtime

__all__ = ["XaiRealtime"]
