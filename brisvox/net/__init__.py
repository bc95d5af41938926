"""WebSockets, as providers and transports use them.

``open_websocket`` connects and gives a ``MessageSocket``. It is the default ``Dialer``: a provider's ``dial`` option
takes any other. ``socket_pair`` makes two connected sockets in memory, for tests. ``brisvox.net.trio_ws`` connects and
serves through trio-websocket.
"""

import lazy_loader as _lazy_loader

# The names are listed in __init__.pyi. Each is imported on first use, which keeps start-up quick.
__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
