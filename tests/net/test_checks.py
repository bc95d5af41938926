"""Everything that takes a URL or a key applies the same rules to it."""

import pytest

from brisvox import ConfigError
from brisvox.net._dial import check_request
from brisvox.net._socket import ConnectFailed
from brisvox.providers import OpenAIRealtime
from brisvox.providers.local import ChatEndpoint
from brisvox.transports import TwilioAccount

TAKES_URL = {
    "provider": lambda rest: OpenAIRealtime(api_key="k", url=f"ws{rest}"),
    "carrier": lambda rest: TwilioAccount("k", api_url=f"http{rest}"),
    "dialer": lambda rest: check_request(f"ws{rest}", {}),
    "chat": lambda rest: ChatEndpoint(f"http{rest}"),
}


@pytest.mark.parametrize("user", TAKES_URL)
@pytest.mark.parametrize("flaw", [":0/", ":port/", "/a b", "/a\nb", "/é", "/#part"])
def test_a_flawed_url_is_refused(user, flaw):
    TAKES_URL[user]("s://127.0.0.1/")
    with pytest.raises((ConfigError, ConnectFailed)):
        TAKES_URL[user](f"s://127.0.0.1{flaw}")


@pytest.mark.parametrize("user", ["provider", "carrier", "dialer"])
@pytest.mark.parametrize("credentials", ["me:secret", ":secret"])
def test_credentials_in_a_url_are_refused_unquoted(user, credentials):
    with pytest.raises((ConfigError, ConnectFailed)) as refusal:
        TAKES_URL[user](f"s://{credentials}@127.0.0.1/")
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize("user", ["provider", "carrier"])
def test_plain_text_is_allowed_on_loopback_alone(user):
    for host in ("localhost", "127.0.0.1", "127.0.0.2", "[::1]"):
        TAKES_URL[user](f"://{host}/")
    with pytest.raises(ConfigError):
        TAKES_URL[user]("://localhost.example/")


@pytest.mark.parametrize(
    "build",
    [TwilioAccount, lambda key: OpenAIRealtime(api_key=key), lambda key: ChatEndpoint("http://127.0.0.1", api_key=key)],
)
def test_a_key_with_a_space_in_it_is_refused(build):
    with pytest.raises(ConfigError, match=r"copy (it|the key) again"):
        build("Bearer key")
