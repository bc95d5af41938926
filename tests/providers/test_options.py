import pytest

from brisvox import ConfigError
from brisvox.audio import MULAW, PCM_8K, PCM_24K
from brisvox.providers import GeminiLive, OpenAIRealtime
from tests.providers.bench import KEY, config, connected
from tests.providers.vendor_types import check_gemini, check_openai

VARIABLES = {OpenAIRealtime: "OPENAI_API_KEY", GeminiLive: "GEMINI_API_KEY"}


def test_a_missing_key_names_its_variable(vendor):
    with pytest.raises(ConfigError, match=f"set {VARIABLES[vendor]}"):
        vendor()
    with pytest.raises(ConfigError, match=f"set {VARIABLES[vendor]}"):
        vendor(headers={"X-Trace": "1"})


@pytest.mark.parametrize("key", [KEY + "\n", KEY + "\r\nX-Other: 1", f"“{KEY}”", f"Bearer {KEY}"])
def test_a_key_that_no_header_can_carry_is_refused_unquoted(vendor, key, monkeypatch):
    monkeypatch.setenv(VARIABLES[vendor], key)
    for options in ({}, {"api_key": key}):
        with pytest.raises(ConfigError, match=VARIABLES[vendor]) as refusal:
            vendor(**options)
        assert KEY not in str(refusal.value)


async def test_the_key_comes_from_the_environment_and_travels_in_a_header(vendor, monkeypatch):
    monkeypatch.setenv(VARIABLES[vendor], KEY)
    async with connected(vendor, api_key=None) as bench:
        assert bench.headers == (
            {"Authorization": f"Bearer {KEY}"} if vendor is OpenAIRealtime else {"x-goog-api-key": KEY}
        )
        assert bench.url.startswith("wss://")
        assert KEY not in bench.url


async def test_a_credential_in_the_headers_keeps_the_environments_key_at_home(vendor, monkeypatch):
    monkeypatch.setenv(VARIABLES[vendor], KEY)
    async with connected(vendor, api_key=None, headers={"Api-Key": "other"}) as bench:
        assert bench.headers == {"Api-Key": "other"}


def test_the_repr_shows_only_the_model(vendor):
    provider = vendor("m", api_key=KEY, url=f"wss://127.0.0.1/?key={KEY}", headers={"X-Token": KEY})
    assert repr(provider) == f"{vendor.__name__}('m')"


@pytest.mark.parametrize("host", ["voice.example", "192.0.2.1", "localhost.example", "127.0.0.1.example"])
def test_plain_websockets_beyond_loopback_need_permission(vendor, host):
    with pytest.raises(ConfigError, match="allow_plaintext=True"):
        vendor(api_key=KEY, url=f"ws://{host}/v1")
    vendor(api_key=KEY, url=f"ws://{host}/v1", allow_plaintext=True)


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1:8000", "[::1]:8000"])
async def test_plain_websockets_on_loopback_are_allowed(vendor, host):
    async with connected(vendor, url=f"ws://{host}/v1") as bench:
        assert bench.url.startswith(f"ws://{host}/v1")


@pytest.mark.parametrize(
    "options",
    [
        {"url": f"https://127.0.0.1/?key={KEY}"},
        {"url": f"wss://user:{KEY}@127.0.0.1/"},
        {"url": f"wss://127.0.0.1:{KEY}/"},
        {"url": ""},
        {"headers": {"X-Token": KEY + "\n"}},
        {"headers": {f"api-key: {KEY}": "1"}},
        {"model": ""},
        {"turn_detection": "local"},
        {"turn_detection": "manual", "end_silence": 0.5},
        {"end_silence": 500},
        {"ping_after": 0},
        {"pong_timeout": None},
        {"allow_plaintext": "no"},
        {"extra_setup": {"a": object()}},
    ],
)
def test_unusable_options_are_refused_at_construction(vendor, options):
    with pytest.raises(ConfigError) as refusal:
        vendor(api_key=KEY, **options)
    assert KEY not in str(refusal.value)


@pytest.mark.parametrize(
    ("build", "options", "remedy"),
    [
        (GeminiLive, {"turn_detection": "semantic"}, "'server', 'manual'"),
        (GeminiLive, {"transcription": False, "languages": "en"}, "transcription=True"),
        (OpenAIRealtime, {"eagerness": "low"}, 'turn_detection="semantic"'),
        (OpenAIRealtime, {"transcription": "whisper-1", "keywords": ["Oslo"]}, "gpt-transcribe"),
        (OpenAIRealtime, {"transcription": "whisper-1", "languages": ["en", "tr"]}, "one language"),
    ],
)
def test_an_option_that_would_do_nothing_says_what_it_needs(build, options, remedy):
    with pytest.raises(ConfigError, match=remedy):
        build(api_key=KEY, **options)


def test_a_phone_call_needs_as_little_conversion_as_the_service_allows():
    openai, gemini = OpenAIRealtime(api_key=KEY).capabilities, GeminiLive(api_key=KEY).capabilities
    assert (openai.input_for(MULAW), openai.output_for(MULAW)) == (MULAW, MULAW)
    assert (gemini.input_for(MULAW), gemini.output_for(MULAW)) == (PCM_8K, PCM_24K)
    assert OpenAIRealtime(api_key=KEY, g711=False).capabilities.input_for(MULAW) == PCM_24K


def test_a_format_that_the_service_lacks_is_refused():
    with pytest.raises(ConfigError, match="cannot take"):
        OpenAIRealtime(api_key=KEY).check(config(input_format=PCM_8K))
    with pytest.raises(ConfigError, match="cannot speak"):
        GeminiLive(api_key=KEY).check(config(output_format=MULAW))


@pytest.mark.parametrize(
    ("check", "raw"),
    [
        (check_openai, '{"type":"session.update","session":{"type":"realtime","temperature":1}}'),
        (check_gemini, '{"setup":{"generationConfig":{"loudness":1}}}'),
        (check_gemini, '{"setup":{"realtimeInputConfig":{"activityHandling":"POLITE"}}}'),
        (check_gemini, '{"setup":{},"clientContent":{}}'),
    ],
)
def test_the_vendor_checks_refuse_what_the_vendor_does_not_define(check, raw):
    with pytest.raises(ValueError, match=r"temperature|loudness|POLITE|exactly one"):
        check(raw)
