"""dask's TLS settings, changed so that one socket's failure cannot break another socket.

OpenSSL keeps one queue of errors for each thread, and all of dask's sockets share a thread. When a peer has
gone, Python 3.13 leaves that error in the queue, and the next socket to wait for data fails with it
(https://github.com/python/cpython/issues/148594). So one worker that left would cut off the client.
"""

import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import distributed


def _clearing_errors(operation: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a socket's method so that a lost peer leaves no error in OpenSSL's queue."""

    def operate(*arguments: Any, **options: Any) -> Any:
        try:
            return operation(*arguments, **options)
        except ssl.SSLError:  # Python has emptied the queue
            raise
        except OSError:
            # Python has no call that just empties the queue, but does so when it refuses a list of ciphers.
            with suppress(ssl.SSLError):
                ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("no-such-cipher")
            raise

    return operate


class _ClearingSocket(ssl.SSLSocket):
    do_handshake = _clearing_errors(ssl.SSLSocket.do_handshake)
    read = _clearing_errors(ssl.SSLSocket.read)
    send = _clearing_errors(ssl.SSLSocket.send)


class Security(distributed.Security):
    """dask's `Security`, with sockets that clear OpenSSL's queue of errors after a failure."""

    def get_connection_args(self, role: str) -> dict[str, Any]:
        return _with_clearing_sockets(super().get_connection_args(role))  # type: ignore[no-untyped-call]

    def get_listen_args(self, role: str) -> dict[str, Any]:
        return _with_clearing_sockets(super().get_listen_args(role))  # type: ignore[no-untyped-call]


def _with_clearing_sockets(arguments: dict[str, Any]) -> dict[str, Any]:
    if context := arguments["ssl_context"]:
        context.sslsocket_class = _ClearingSocket
    return arguments
