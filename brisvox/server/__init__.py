"""Answering calls over the network."""

from typing import TYPE_CHECKING

from brisvox.lazy import exports

if TYPE_CHECKING:
    from brisvox.server.core import Server, serve
    from brisvox.server.options import Credentials, ServerOptions
else:
    __getattr__ = exports(__name__, {".core": "Server serve", ".options": "Credentials ServerOptions"})

__all__ = ["Credentials", "Server", "ServerOptions", "serve"]
