from xml.etree import ElementTree

import pytest
from hypothesis import given, settings, strategies as st
from twilio.request_validator import RequestValidator

from brisvox import TransportError
from brisvox.transports.twilio import stream_twiml, valid_signature
from tests.transports.dialects import CALL_SID, Twilio
from tests.transports.harness import answered

TOKEN, URL = "test-token", "https://example.com/voice"


class Form(list):
    """Repeated names, in the shape that Twilio's library reads."""

    def __iter__(self):
        return (name for name, _ in super().__iter__())

    def getall(self, wanted):
        return [value for name, value in super().__iter__() if name == wanted]


def sign(url, fields=()):
    return RequestValidator(TOKEN).compute_signature(url, Form(fields))


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.tuples(st.sampled_from(["From", "To", "from", "Fromé"]), st.text(max_size=4)), max_size=6))
def test_signatures_agree_with_twilios_library(fields):
    assert valid_signature(TOKEN, URL + "?a=b%20c", fields, sign(URL + "?a=b%20c", fields))
    assert not valid_signature(TOKEN, URL + "?a=b%20c", [*fields, ("Extra", "")], sign(URL + "?a=b%20c", fields))


@pytest.mark.parametrize(
    ("ours", "signed"),
    [
        (URL, "https://example.com:443/voice"),
        ("https://example.com:8443/voice?a=1", "https://example.com/voice?a=1"),
        ("https://[::1]/voice", "https://[::1]:443/voice"),
        ("wss://example.com/media", "wss://example.com/media/"),
        ("wss://example.com/media", "wss://example.com:443/media"),
    ],
)
def test_twilios_other_spellings_of_a_url_are_accepted(ours, signed):
    assert valid_signature(TOKEN, ours, [], sign(signed))


@pytest.mark.parametrize(
    "signature",
    ["", "é", "\ud800", sign(URL + "/"), sign(URL + "?a=1"), sign("http://example.com/voice"), sign(URL)[:-1]],
)
def test_any_other_signature_is_refused(signature):
    assert not valid_signature(TOKEN, URL, [], signature)


def test_no_token_or_a_broken_url_validates_nothing():
    assert not valid_signature("", URL, [], RequestValidator("").compute_signature(URL, {}))
    assert not valid_signature("other-token", URL, [], sign(URL))
    assert not valid_signature(TOKEN, "https://example.com:port/\udc80", [], sign(URL))


def test_text_in_twiml_stays_text():
    nasty = "\"/><Say>hi</Say>'&amp;\n\té"
    [connect] = ElementTree.fromstring(stream_twiml("wss://example.com/a&b", {nasty: nasty, "to": "\0"}))
    [stream] = connect
    assert (connect.tag, stream.tag, stream.attrib) == ("Connect", "Stream", {"url": "wss://example.com/a&b"})
    assert [child.attrib for child in stream] == [{"name": nasty, "value": nasty}, {"name": "to", "value": "\ufffd"}]


async def test_the_callers_number_comes_from_the_stream_parameters():
    parameters = {"from": "+15550100", "to": "+15550199", "plan": "gold"}
    async with answered(Twilio(customParameters=parameters)) as (transport, _):
        caller = transport.caller
    assert (caller.number, caller.dialled, caller.carrier_call_id) == ("+15550100", "+15550199", CALL_SID)
    assert caller.parameters == parameters


async def test_another_audio_format_is_refused():
    with pytest.raises(TransportError, match="not mono mu-law"):
        async with answered(Twilio(mediaFormat={"encoding": "audio/l16", "sampleRate": 16000, "channels": 1})):
            pass
