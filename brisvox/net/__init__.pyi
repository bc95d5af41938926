from . import trio_ws as trio_ws
from ._memory import MemorySocket as MemorySocket, socket_pair as socket_pair
from ._socket import (
    ConnectFailed as ConnectFailed,
    Dialer as Dialer,
    MessageHandler as MessageHandler,
    MessageSocket as MessageSocket,
    SocketClosed as SocketClosed,
)
from ._websocket import open_websocket as open_websocket
