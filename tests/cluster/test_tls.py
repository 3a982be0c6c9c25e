"""A peer that has gone must not take another connection with it. Python 3.13 with OpenSSL 3.6 shows it."""

import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.servers import wait_for
from thermoseg.cluster.tls import Security


def connected(stack, security):
    """Both ends of a TLS connection."""
    listening = security.get_listen_args("scheduler")["ssl_context"]
    calling = security.get_connection_args("client")["ssl_context"]
    one, other = socket.socketpair()
    with ThreadPoolExecutor(1) as thread:
        server = thread.submit(listening.wrap_socket, one, server_side=True)
        client = stack.enter_context(calling.wrap_socket(other))
        return stack.enter_context(server.result()), client


@pytest.mark.parametrize("side", [0, 1], ids=["scheduler", "client"])
def test_a_failed_write_does_not_break_the_next_read_on_another_socket(side):
    security = Security.temporary()
    with ExitStack() as stack:
        broken, sound = connected(stack, security), connected(stack, security)
        sound[1 - side].send(b"first")
        assert sound[side].recv(5) == b"first"
        sound[side].setblocking(False)
        broken[1 - side].close()
        with pytest.raises(OSError):  # on Windows the pair speaks TCP, whose first write may succeed
            wait_for(lambda: not broken[side].send(b"anyone there?"), "a write to fail", 10)
        with pytest.raises(ssl.SSLWantReadError):
            sound[side].recv(5)
