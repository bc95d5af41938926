"""baresip, SIPp and Kamailio, each on loopback."""

import json
import random
import socket
import subprocess
import wave
from contextlib import asynccontextmanager
from pathlib import Path

import trio

from brisvox import Clip
from brisvox.audio import PCM_8K
from brisvox.testing import speak, transcribe

LOOPBACK = "127.0.0.1"
_MODULES = "/usr/lib/baresip/modules"


def free_port():
    """The first of four that are free for UDP and TCP, below the range from which the system picks."""
    while True:
        port = random.randrange(21000, 32000, 4)
        try:
            for offset in range(4):
                for kind in socket.SOCK_DGRAM, socket.SOCK_STREAM:
                    with socket.socket(type=kind) as probe:
                        probe.bind((LOOPBACK, port + offset))
        except OSError:
            continue
        return port


async def eventually(condition, within=20):
    with trio.fail_after(within):
        while not (result := condition()):  # noqa: ASYNC110
            await trio.sleep(0.1)
    return result


@asynccontextmanager
async def running(folder, *command):
    with (folder / "log").open("wb") as log:
        options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, "cwd": folder}
        process = await trio.lowlevel.open_process(list(map(str, command)), **options)
    try:
        yield process
    finally:
        for stop in process.terminate, process.kill:
            stop()
            with trio.move_on_after(3, shield=True):
                await process.wait()
        print((folder / "log").read_text(errors="replace")[-3000:])


class Baresip:
    def __init__(self, folder, port):
        self.folder, self.port, self.events = folder, port, []
        self.uri = f"sip:phone@{LOOPBACK}:{port}"

    async def command(self, command, params=""):
        data = json.dumps({"command": command, "params": params}).encode()
        await self.control.send_all(b"%d:%s," % (len(data), data))

    async def event(self, kind):
        return await eventually(lambda: next((each for each in self.events if each.get("type") == kind), None))

    @property
    def keys(self):
        return "".join(each["param"] for each in self.events if each.get("type") == "CALL_DTMF_START")

    def heard(self):
        audio = b"".join(path.read_bytes()[44:] for path in sorted(self.folder.glob("dump-*-dec.wav")))
        return transcribe(Clip(audio, PCM_8K))

    async def hear(self, text):
        await eventually(lambda: text in self.heard())

    async def say(self, text):
        """A new file for the microphone takes effect at once."""
        await self.command("ausrc", f"aufile,{_microphone(self.folder, text)}")

    async def read_events(self):
        unread = b""
        async for data in self.control:
            unread += data
            while b":" in unread:
                size, _, rest = unread.partition(b":")
                if len(rest) <= int(size):
                    break
                self.events.append(json.loads(rest[: int(size)]))
                unread = rest[int(size) + 1 :]


def _microphone(folder, text):
    """baresip hangs up when the file ends, so silence follows the words. They are slow, to survive a busy machine."""
    path = folder / f"microphone{len(list(folder.glob('microphone*')))}.wav"
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(3200) + speak(text, PCM_8K, 0.16 * len(text)).audio + bytes(16000 * 60))
    return path


@asynccontextmanager
async def baresip(parent, *, answer="auto", account="", uri="", config=""):
    port, control = free_port(), free_port()
    (folder := Path(parent, f"baresip{port}")).mkdir()
    (folder / "contacts").write_text("")
    (folder / "accounts").write_text(f"<sip:phone@{LOOPBACK}{uri}>;regint=0;answermode={answer}{account}\n")
    (folder / "config").write_text(f"""
sip_listen {LOOPBACK}:{port}
net_interface {LOOPBACK}
dns_server {LOOPBACK}:{control + 1}
audio_source aufile,{_microphone(folder, "")}
audio_player aubridge,nil
audio_alert aubridge,nil
module_path {_MODULES}
module g711.so
module aufile.so
module aubridge.so
module sndfile.so
module srtp.so
module_tmp account.so
module_app menu.so
module_app ctrl_tcp.so
ctrl_tcp_listen {LOOPBACK}:{control}
snd_path {folder}
{config}
""")
    phone = Baresip(folder, port)
    async with running(folder, "baresip", "-4", "-f", folder):
        await eventually(lambda: _is_listening(control))
        # The reader ends before its socket closes: one that an event has just woken reads, cancelled or not.
        async with await trio.open_tcp_stream(LOOPBACK, control) as phone.control, trio.open_nursery() as nursery:
            nursery.start_soon(phone.read_events)
            yield phone
            nursery.cancel_scope.cancel()


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


@asynccontextmanager
async def kamailio(parent, password):
    """A registrar and record-routing proxy that challenges the user ``agent``. Yields its port."""
    port = free_port()
    (folder := Path(parent, "kamailio")).mkdir()
    modules = "tm sl rr pv textops siputils usrloc registrar auth"
    loads = "\n".join(f'loadmodule "{name}.so"' for name in modules.split())
    (folder / "config").write_text(f"""#!KAMAILIO
log_stderror=yes
children=1
tcp_children=1
auto_aliases=no
dns=no
rev_dns=no
listen=udp:{LOOPBACK}:{port}
listen=tcp:{LOOPBACK}:{port}
{loads}
modparam("auth", "qop", "auth")
request_route {{
  if (has_totag()) {{
    if (loose_route()) {{ log(0, "routed\\n"); t_relay(); }}
    else if (is_method("ACK") && t_check_trans()) {{ t_relay(); }}
    exit;
  }}
  if (is_method("REGISTER")) {{
    if (!pv_www_authenticate("test", "{password}", "0")) {{ www_challenge("test", "1"); exit; }}
    save("location"); exit;
  }}
  if ($fU == "agent") {{
    if (!pv_proxy_authenticate("test", "{password}", "0")) {{ proxy_challenge("test", "1"); exit; }}
    consume_credentials();
  }} else if (!lookup("location")) {{ sl_send_reply("404", "Not registered"); exit; }}
  record_route(); t_relay();
}}
""")
    async with running(folder, "kamailio", "-DD", "-E", "-f", folder / "config", "-Y", folder, "-w", folder):
        await eventually(lambda: _is_listening(port))
        yield port


_SIPP_HEADERS = """Via: SIP/2.0/[transport] [local_ip]:[local_port];branch=[branch]
From: <sip:sipp@[local_ip]>;tag=[call_number]
To: <sip:[service]@[remote_ip]>[peer_tag_param]
Call-ID: [call_id]
Contact: <sip:sipp@[local_ip]:[local_port]>
Max-Forwards: 70"""


def sipp_scenario(seconds, repeats=1):
    """A call that streams the file speech.ulaw, for ever if ``repeats`` is -1."""
    return f"""<?xml version="1.0"?>
<scenario name="call">
<send retrans="500"><![CDATA[
INVITE sip:[service]@[remote_ip]:[remote_port] SIP/2.0
{_SIPP_HEADERS}
CSeq: 1 INVITE
Content-Type: application/sdp
Content-Length: [len]

v=0
o=- 1 1 IN IP4 [local_ip]
s=-
c=IN IP4 [media_ip]
t=0 0
m=audio [rtpstream_audio_port] RTP/AVP 0
]]></send>
<recv response="100" optional="true"/>
<recv response="180" optional="true"/>
<recv response="200" rrs="true"/>
<send><![CDATA[
ACK [next_url] SIP/2.0
{_SIPP_HEADERS}
CSeq: 1 ACK
Content-Length: 0
]]></send>
<nop><action><exec rtp_stream="speech.ulaw,{repeats},0"/></action></nop>
<pause milliseconds="{round(1000 * seconds)}"/>
<send retrans="500" start_txn="bye"><![CDATA[
BYE [next_url] SIP/2.0
{_SIPP_HEADERS}
CSeq: 2 BYE
Content-Length: 0
]]></send>
<recv response="200" response_txn="bye"/>
</scenario>
"""


async def sipp(parent, port, speech, *, calls, seconds, lost=0):
    """Place calls that stream ``speech`` (mu-law) and lose ``lost`` per cent of their messages. Returns the status."""
    (folder := Path(parent, "sipp")).mkdir()
    (folder / "speech.ulaw").write_bytes(speech)
    (folder / "call.xml").write_text(sipp_scenario(seconds))
    own = free_port()
    addresses = "-i", LOOPBACK, "-mi", LOOPBACK, "-ci", LOOPBACK, "-p", own, "-cp", own + 1, "-mp", free_port()
    load = "-m", calls, "-l", calls, "-r", 20, "-lost", lost, "-max_retrans", 9, "-max_invite_retrans", 9
    flags = "-sf", "call.xml", "-s", "agent", "-nostdin", "-timeout", 60, "-timeout_error"
    async with running(folder, "sipp", f"{LOOPBACK}:{port}", *addresses, *load, *flags) as process:
        return await process.wait()
