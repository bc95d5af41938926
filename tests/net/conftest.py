import functools

import pytest

from brisvox.net import _base as base, _poller as poller
from tests.net.peers import DIALERS, raw_link


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    for name in ("HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def quick_close(monkeypatch):
    monkeypatch.setattr(base, "CLOSE_TIMEOUT", 0.05)


@pytest.fixture(params=DIALERS)
def dial(request):
    return DIALERS[request.param]


@pytest.fixture(
    params=[
        *(f"{kind}-{role}" for kind in DIALERS for role in ("server", "client", "tls")),
        "driver-tls-unpolled",
    ]
)
def link(request, monkeypatch):
    """Opens each kind of real socket against a ``RawPeer``."""
    kind, role, *unpolled = request.param.split("-")
    if unpolled:
        monkeypatch.setattr(poller, "_SHAREABLE", False)
    return functools.partial(raw_link, kind, role)
