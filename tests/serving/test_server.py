"""A real server on loopback, with a stub model whose timing the tests control."""

import contextlib
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from ovo_jax import Entity, InputError, Schema
from ovo_jax.serving.access import TOKEN_VARIABLE
from ovo_jax.serving.api import Limits
from ovo_jax.serving.listener import open_listener
from ovo_jax.serving.server import ExtractionServer
from tests.serving import support
from tests.serving.support import send_request, wait_until

LIMITS = Limits(max_body_bytes=1000, max_queue_characters=1000, body_timeout_seconds=60)


class StubExtractor:
    """Blocks in `warm_up` until `compiled` is set, and in a call while `unblocked` is clear."""

    schema = Schema(("Task",), ("USES", "VERSUS"), symmetric=("VERSUS",))
    entity_labels = schema.entities

    def __init__(self):
        self.compiled, self.unblocked, self.texts = threading.Event(), threading.Event(), []
        self.unblocked.set()

    def warm_up(self):
        self.compiled.wait(support.TIMEOUT_SECONDS)

    def __call__(self, documents):
        self.texts += (texts := [document.text for document in documents])
        self.unblocked.wait(support.TIMEOUT_SECONDS)
        if "invalid" in texts:
            raise InputError("too long")
        if "crash" in texts:
            raise RuntimeError
        return [replace(d, entities=(Entity(0, 1, "Task", score=0.5),)) for d in documents]


@contextlib.contextmanager
def start_server(extractor, limits=LIMITS, *, is_compiled=True, token=None):
    with contextlib.ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            patch.delenv(TOKEN_VARIABLE, raising=False)
            if token:
                patch.setenv(TOKEN_VARIABLE, token)
            listener = stack.enter_context(open_listener("127.0.0.1", 0))
        server = ExtractionServer(extractor, listener, limits)
        serving = stack.enter_context(ThreadPoolExecutor(1)).submit(server.serve_requests)
        for callback in (server.request_shutdown, extractor.compiled.set, extractor.unblocked.set):
            stack.callback(callback)
        port = listener.socket.getsockname()[1]
        if is_compiled:
            extractor.compiled.set()
            wait_until(lambda: send_request(port, "/health").status == 200)
        yield port
    serving.result()


@pytest.fixture(scope="module")
def port():
    with start_server(StubExtractor()) as port:
        yield port


def test_server_is_ready_only_after_the_warm_up():
    with start_server(extractor := StubExtractor(), is_compiled=False) as port:
        assert send_request(port, "/health")[:2] == (503, {"status": "starting"})
        reply = send_request(port, "/extract", {"texts": ["a"]})
        assert (reply.status, reply.headers["Retry-After"]) == (503, "1")
        extractor.compiled.set()
        wait_until(lambda: send_request(port, "/health")[:2] == (200, {"status": "ready"}))


def test_failed_warm_up_stops_the_server():
    extractor = StubExtractor()
    extractor.warm_up = lambda: 1 / 0
    with open_listener("127.0.0.1", 0) as listener, pytest.raises(ZeroDivisionError):
        ExtractionServer(extractor, listener, LIMITS).serve_requests()


@pytest.mark.parametrize(("min_score", "entity_count"), [(None, 1), (0.5, 1), (0.6, 0), (1, 0)])
def test_min_score_filters(min_score, entity_count, port):
    reply = send_request(port, "/extract", {"texts": ["a"], "min_score": min_score})
    assert len(reply.body["documents"][0]["entities"]) == entity_count


def test_schema_lists_the_labels(port):
    expected = {"entities": ["Task"], "relations": ["USES", "VERSUS"], "symmetric": ["VERSUS"]}
    assert send_request(port, "/schema").body == expected


def test_openapi_page_is_complete_and_loads_only_from_the_server(port):
    specification = send_request(port, "/openapi.json").body
    assert specification["paths"].keys() == {"/extract", "/schema", "/health"}
    references = set(re.findall(r"#/components/schemas/(\w+)", json.dumps(specification)))
    assert {"ExtractRequest", "Relation"} <= references
    assert references == specification["components"]["schemas"].keys()
    paths = re.findall(r'(?:src|href)="(.*?)"', send_request(port, "/docs").body.decode())
    assert paths and all(p.startswith("/") and send_request(port, p).status == 200 for p in paths)


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ({"texts": [1]}, 422, "$.texts[0]"),
        ({"texts": ["a", "invalid"]}, 422, "texts[1]: too long"),
        ({"texts": ["crash"]}, 500, "RuntimeError"),
        ({"texts": ["a" * 1000]}, 413, "1,000 bytes"),
    ],
)
def test_error_has_its_status_and_cause(body, status, message, port):
    reply = send_request(port, "/extract", body)
    assert reply.status == status and message in reply.body["detail"]


def test_body_limit_is_exact_also_for_a_chunked_body(port):
    body = b'{"texts": []}'.ljust(1000)
    assert send_request(port, "/extract", body)[:2] == (200, {"documents": []})
    assert send_request(port, "/extract", iter([body, b" "])).status == 413


@pytest.mark.parametrize(("headers", "status"), [({}, 413), ({"Origin": "null"}, 403)])
def test_client_that_is_still_uploading_receives_the_status(headers, status, port):
    reply = send_request(port, "/extract", bytes(20_000_000), headers | {"Connection": "close"})
    assert reply.status == status


def test_declared_length_is_refused_before_the_body_arrives(port):
    assert send_request(port, "/extract", b"", {"Content-Length": str(10**12)}).status == 413


def test_stalled_upload_times_out():
    with start_server(StubExtractor(), replace(LIMITS, body_timeout_seconds=0.01)) as port:
        assert send_request(port, "/extract", b"{", {"Content-Length": "9"}).status == 408


def test_full_queue_answers_503_until_a_waiting_client_disconnects():
    with start_server(extractor := StubExtractor()) as port, ThreadPoolExecutor(1) as executor:
        extractor.unblocked.clear()
        running = executor.submit(send_request, port, "/extract", {"texts": ["running"]})
        wait_until(lambda: extractor.texts)
        with support.open_connection(port) as abandoned:
            abandoned.request("POST", "/extract", json.dumps({"texts": ["a" * 800]}))
            assert send_request(port, "/health").status == 200
            reply = send_request(port, "/extract", {"texts": ["b" * 800]})
            assert (reply.status, reply.headers["Retry-After"]) == (503, "1")
        for _ in range(2):  # The event loop handles the disconnection meanwhile.
            send_request(port, "/health")
        extractor.unblocked.set()
        assert running.result().status == 200
        assert send_request(port, "/extract", {"texts": ["c" * 980]}).status == 200
        assert extractor.texts == ["running", "c" * 980]


def test_token_protects_the_model_but_not_health():
    with start_server(StubExtractor(), token="secret") as port:
        for path, body in [("/extract", {"texts": ["a"]}), ("/schema", None)]:
            for value in ("", "secret", "Bearer other", "Bearer é"):
                reply = send_request(port, path, body, {"Authorization": value})
                assert (reply.status, reply.headers["WWW-Authenticate"]) == (401, "Bearer")
            headers = {"Authorization": "Bearer secret", "Host": "proxy.invalid"}
            assert send_request(port, path, body, headers).status == 200


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:8000", "Origin": "http://[::1]:8000"}, 200),
        ({"Host": "page.invalid"}, 403),
        ({"Origin": "https://page.invalid"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_server_without_a_token_refuses_other_web_origins(headers, status, port):
    assert send_request(port, "/extract", {"texts": []}, headers).status == status
