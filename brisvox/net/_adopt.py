"""Take either kind of connection that an application may hand over."""

import sys
from typing import TYPE_CHECKING, cast

from brisvox.net._socket import MessageSocket

if TYPE_CHECKING:
    from trio_websocket import WebSocketConnection


def as_socket(connection: "MessageSocket | WebSocketConnection") -> MessageSocket:
    """Wrap a trio-websocket connection; return a ``MessageSocket`` as it is."""
    library = sys.modules.get("trio_websocket")  # whoever has such a connection has imported it
    if library is not None and isinstance(connection, library.WebSocketConnection):
        from brisvox.net._trio_socket import TrioWebSocket

        return TrioWebSocket(connection)
    if not hasattr(connection, "read_into"):
        raise TypeError(
            f"expected a MessageSocket or a trio-websocket connection, not {type(connection).__name__}; "
            "for a WebSocketRequest, pass the result of `await request.accept()`"
        )
    return cast(MessageSocket, connection)
