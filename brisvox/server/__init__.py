"""Answering calls over the network.

``serve`` listens for carriers and browsers, authenticates them, and runs your handler for each call. ``ServerOptions``
explains its keywords, and ``Credentials`` holds its secrets. ``log_in_background`` keeps a stalled log from
freezing calls. ``docs/server.md`` is the guide.
"""

import lazy_loader as _lazy_loader

# The names are listed in __init__.pyi. Each is imported on first use, which keeps start-up quick.
__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
