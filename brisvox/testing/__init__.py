"""Test whole calls with no key and no network.

Give ``open_call`` a ``ScriptedCaller`` as its transport, and a fake service's ``provider()`` as its provider. The fakes
are ``ScriptedProvider``, ``FakeRealtime``, ``FakeAzure``, ``FakeXai``, ``FakeGemini`` and ``FakeVertex``. Each follows
a script of replies such as ``Say`` and ``CallTool``.

Both sides talk in test speech, which is audio that spells its own words: see ``speak``.

Durations are in seconds, and recorded times are on Trio's clock. On the mock clock a call takes milliseconds.
``docs/testing.md`` is the guide.
"""

import lazy_loader as _lazy_loader

# The names are listed in __init__.pyi. Each is imported on first use, which keeps start-up quick.
__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
