"""Opens the server's socket, so that a bad address is reported before a model is loaded."""

import contextlib
import os
import socket
from collections.abc import Iterator
from typing import NamedTuple

from ovo_jax.errors import InputError
from ovo_jax.serving.access import AccessPolicy, resolve_access_policy


class Listener(NamedTuple):
    """A listening socket, and the policy that its address requires."""

    socket: socket.socket
    policy: AccessPolicy

    @property
    def url(self) -> str:
        """The server's base URL, with the actual port."""
        address, port, *_ = self.socket.getsockname()
        return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"


@contextlib.contextmanager
def open_listener(host: str, port: int, allow_unauthenticated: bool = False) -> Iterator[Listener]:
    """Listens on one address, after checking that the access policy allows it.

    Args:
        host: A name or an IP address. Of a name's addresses, IPv4 is preferred.
        port: The TCP port, or 0 for any free one.
        allow_unauthenticated: Whether to answer every client.

    Yields:
        The listener, which is closed when the block ends.

    Raises:
        InputError: If the address is unavailable, or needs a token that is not set.
    """
    try:
        candidates = socket.getaddrinfo(host, port, proto=socket.IPPROTO_TCP)
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot resolve --host={host} ({error}). Give an IP address.") from None
    family, kind, protocol, _, address = min(candidates, key=lambda c: c[0] != socket.AF_INET)
    policy = resolve_access_policy(host, str(address[0]), allow_unauthenticated)
    # asyncio sets TCP_NODELAY only if `protocol` is explicit. Without it a response takes 40 ms.
    with socket.socket(family, kind, protocol) as server_socket:
        if os.name == "posix":  # A restart need not wait for connections in TIME_WAIT.
            server_socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
        try:
            server_socket.bind(address)
            server_socket.listen()
        except OSError as error:
            raise InputError(
                f"Cannot listen on {host}:{port} ({error.strerror}). Change --host or --port."
            ) from None
        yield Listener(server_socket, policy)
