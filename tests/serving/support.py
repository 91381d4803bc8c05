"""A stored run, and an HTTP client for servers on loopback."""

import contextlib
import http.client
import json
import time
from pathlib import Path
from typing import Any, NamedTuple

RELEASED_DIRECTORY = Path(__file__).parents[1] / "released/format_1"
RUN = RELEASED_DIRECTORY / "spert_albert"
TEXTS = [
    "CRFs are used for tagging. We compare trees with neural nets.",
    "",
    "😀  For speech recognition\r\nwe train neural nets.",
    "CRFs are not used for tagging.",
]
TIMEOUT_SECONDS = 300


class Reply(NamedTuple):
    status: int
    body: Any
    headers: http.client.HTTPMessage


def open_connection(port):
    return contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, TIMEOUT_SECONDS))


def read_reply(connection):
    response = connection.getresponse()
    body = response.read()
    is_json = response.headers.get_content_type() == "application/json"
    return Reply(response.status, json.loads(body) if is_json else body, response.headers)


def send_request(port, path, body=None, headers=None):
    """Sends GET if `body` is None, and otherwise POST. A dict is sent as JSON."""
    body = json.dumps(body).encode() if isinstance(body, dict) else body
    with open_connection(port) as connection:
        connection.request("GET" if body is None else "POST", path, body, headers or {})
        return read_reply(connection)


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
