"""Decides which clients a server answers."""

import contextlib
import ipaddress
import os
import re
import secrets
from urllib.parse import urlsplit

import msgspec

from ovo_jax.errors import InputError

TOKEN_VARIABLE = "OVO_API_TOKEN"

_TOKEN = re.compile(r"[!-~]+")  # What an HTTP header can carry.


class AccessPolicy(msgspec.Struct, frozen=True, kw_only=True):
    """What a request needs in order to use the model.

    Attributes:
        token: The bearer token, or None if none is needed.
        local_names: If not None, the Host and Origin headers must name one of these or a loopback
            address. A web page could otherwise reach a loopback server through the browser.
    """

    token: str | None = None
    local_names: frozenset[str] | None = None

    def accepts_token(self, token: str) -> bool:
        """Returns whether a request with the bearer `token` is authenticated, in constant time."""
        return self.token is None or secrets.compare_digest(token.encode(), self.token.encode())

    def accepts_url(self, url: str) -> bool:
        """Returns whether a request may have the host of `url` in its Host or Origin header."""
        if self.local_names is None:
            return True
        with contextlib.suppress(ValueError):
            host = urlsplit(url).hostname or ""
            return host in self.local_names or ipaddress.ip_address(host).is_loopback
        return False


def resolve_access_policy(host: str, address: str, allow_unauthenticated: bool) -> AccessPolicy:
    """Chooses the policy from the listening address and the environment's `TOKEN_VARIABLE`.

    Args:
        host: The name or address that the user asked to listen on.
        address: The IP address that `host` resolves to.
        allow_unauthenticated: Whether to answer every client.

    Returns:
        The policy.

    Raises:
        InputError: If the token is malformed or conflicts with `allow_unauthenticated`, or if
            `address` is not loopback and there is neither.
    """
    if (token := os.environ.get(TOKEN_VARIABLE)) is not None:
        if not _TOKEN.fullmatch(token := token.strip()):
            raise InputError(f"{TOKEN_VARIABLE} must be non-empty ASCII without spaces.")
        if allow_unauthenticated:
            raise InputError(f"Set {TOKEN_VARIABLE} or pass --allow_unauthenticated, not both.")
        return AccessPolicy(token=token)
    if allow_unauthenticated:
        return AccessPolicy()
    if not ipaddress.ip_address(address).is_loopback:
        raise InputError(
            f"--host={host} accepts connections from other machines. Set {TOKEN_VARIABLE} to a "
            "secret that clients send as a bearer token, or pass --allow_unauthenticated."
        )
    return AccessPolicy(local_names=frozenset({"localhost", host.lower()}))
