"""Where a scheduler listens when the user names no interface."""

import socket
from pathlib import Path

ROUTES = Path("/proc/net/route")


def default_place() -> dict[str, str]:
    """Return the keyword argument that tells dask's `Scheduler` where to listen.

    That is the interface of the default route, or else this host's name. dask would find the same address by
    aiming a socket at 8.8.8.8, and then listen on every interface.
    """
    routes = [line.split() for line in ROUTES.read_text().splitlines()[1:]]
    defaults = [(int(metric), name) for name, _, _, _, _, _, metric, mask, *_ in routes if not int(mask, 16)]
    return {"interface": min(defaults)[1]} if defaults else {"host": socket.gethostname()}
