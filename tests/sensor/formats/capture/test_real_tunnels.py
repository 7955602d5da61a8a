"""Debian's iodine and dns2tcp carry made-up bytes between two namespaces, and dumpcap records them."""

import random
import shutil
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from support.commands import replayed
from support.namespaces import ip, own_namespace
from support.packets import decode

pytestmark = pytest.mark.system

CLIENT, SERVER = "10.0.0.5", "10.0.0.53"
DOMAIN = "made-up-tunnel.org"
PORT = 7000  # of the receiver, behind the tunnel
PAYLOAD = random.Random(0).randbytes(8000)
PATIENCE = 60  # seconds


@contextmanager
def started(*command, stdout=None):
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=stdout) as process:
        try:
            yield process
        finally:
            process.terminate()


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_listening(protocol, port):
    return f":{port:04X} " in Path(f"/proc/thread-self/net/{protocol}").read_text()


def iodine(folder):
    """The commands of the server and the client, and where the client's end of the tunnel leads."""
    server = ["iodined", "-f", "-P", "made-up", "-l", SERVER, "172.16.0.1", DOMAIN]
    client = ["iodine", "-f", "-r", "-P", "made-up", SERVER, DOMAIN]
    return server, client, "172.16.0.1"


def dns2tcp(folder):
    settings = f"listen = {SERVER}\nport = 53\ndomain = {DOMAIN}\nresources = sink:127.0.0.1:{PORT}\n"
    (folder / "dns2tcpd.conf").write_text(settings)
    server = ["dns2tcpd", "-F", "-f", folder / "dns2tcpd.conf"]
    client = ["dns2tcpc", "-z", DOMAIN, "-r", "sink", "-l", str(PORT), SERVER]
    return server, client, "127.0.0.1"


def transfer(client, entrance, receiver):
    """Send the payload through the tunnel, from the client's namespace."""
    with started(*client), socket.socket() as sender:
        wait_until(lambda: sender.connect_ex((entrance, PORT)) == 0)
        sender.sendall(PAYLOAD)
        with receiver.accept()[0] as link, link.makefile("rb") as received:
            link.settimeout(PATIENCE)
            assert received.read(len(PAYLOAD)) == PAYLOAD


def record(tool, folder):
    server, client, entrance = tool(folder)
    capture = folder / "tunnel.pcapng"
    with own_namespace(), ExitStack() as stack:
        ip("link set lo up")
        ip("link add server type veth peer name client")
        ip(f"address add {SERVER}/24 dev server")
        ip("link set server up")
        receiver = stack.enter_context(socket.create_server(("", PORT)))
        receiver.settimeout(PATIENCE)
        stack.enter_context(started(*server))
        wait_until(lambda: is_listening("udp", 53))
        out = stack.enter_context(capture.open("wb"))
        stack.enter_context(started("dumpcap", "-q", "-i", "server", "-w", "-", stdout=out))
        wait_until(lambda: capture.stat().st_size)
        holder = stack.enter_context(started("sleep", "infinity"))  # its number names this namespace
        with own_namespace():
            outer = ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]
            subprocess.run(
                [*outer, "ip", "link", "set", "client", "netns", str(threading.get_native_id())], check=True
            )
            ip("link set lo up")
            ip(f"address add {CLIENT}/24 dev client")
            ip("link set client up")
            transfer(client, entrance, receiver)
            wait_until(lambda: len(decode(capture.read_bytes())[0].names) > len(PAYLOAD))
    return capture


@pytest.mark.parametrize("tool", [iodine, dns2tcp])
def test_a_real_tunnel_opens_one_case_on_its_domain(tool, tmp_path):
    programs = ["ip", "nsenter", "dumpcap", *(command[0] for command in tool(tmp_path)[:2])]
    if not all(map(shutil.which, programs)) or not Path("/dev/net/tun").exists():
        pytest.skip(f"needs {', '.join(programs)} and /dev/net/tun")
    capture = record(tool, tmp_path)
    (case,) = replayed(capture)
    assert case["domains"] == [DOMAIN]
    assert case["clients"] == [CLIENT]
    batch, _ = decode(capture.read_bytes())
    assert (batch.rcode == 0).mean() > 0.5
    assert batch.answer_bytes.sum() > 0
