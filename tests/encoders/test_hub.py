"""Downloads from a mock of the Hub on loopback. A repository's name selects its failure."""

import errno
import hashlib
import http.server
import json
import os
import subprocess
import sys
import threading
from typing import NamedTuple

import huggingface_hub.constants
import pytest

from ovo_jax import InputError
from ovo_jax.encoders.hub import find_encoder_file
from tests import support

EXPECTED_ERRORS = {
    "absent": ("config.json", "RepositoryNotFoundError", "Check the name."),
    "pinned": ("RevisionNotFoundError", "Check the revision"),
    "gated": ("config.json", "Request access", "hf auth login"),
    "forbidden": ("model.safetensors could not", "HTTP 403", "hf auth login"),
    "unavailable": ("model.safetensors could not", "HTTP 503", "connection"),
    "truncated": ("flax_model.msgpack could not", "RemoteProtocolError", "connection"),
    "no-weights": ("has neither model.safetensors nor", "save_pretrained"),
}

# The Hub's client reads its endpoint on import, so it needs a separate interpreter.
CLIENT_PROGRAM = """
import json, sys, time

sys.modules["torch"] = None  # Loading must work without PyTorch.
time.sleep = lambda seconds: None  # Retries do not wait.

from ovo_jax import InputError
from ovo_jax.encoders.pretrained import load_encoder

results = {}
for repository in sys.argv[1:]:
    try:
        results[repository] = load_encoder(f"mock/{repository}").tokenizer.encode_words(["trees"])
    except InputError as error:
        results[repository] = str(error)
print(json.dumps(results))
"""


class Response(NamedTuple):
    status: int
    body: bytes = b""
    error_code: str = ""


def get_response(encoder_directory, url_path):
    repository = url_path.partition("/mock/")[2].partition("/")[0]
    path = encoder_directory / url_path.rpartition("/")[2]
    if repository in ("absent", ""):
        return Response(404, error_code="RepoNotFound")
    if repository == "pinned" and "/main" in url_path:
        return Response(404, error_code="RevisionNotFound")
    if repository == "gated":
        return Response(401, error_code="GatedRepo")
    if url_path.startswith("/api/"):
        return Response(200, b"[]" if "/tree/" in url_path else b'{"id": "x", "siblings": []}')
    if path.suffix in (".safetensors", ".msgpack"):
        if status := {"forbidden": 403, "unavailable": 503}.get(repository):
            return Response(status)
        if repository == "no-weights":
            return Response(404, error_code="EntryNotFound")
    if path.is_file():
        return Response(200, path.read_bytes())
    return Response(404, error_code="EntryNotFound")


@pytest.fixture(scope="module")
def cache_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("hub")


@pytest.fixture(scope="module")
def download_results(encoder_directory, cache_directory):
    """By repository, the token ids of "trees" or the message of the InputError."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            status, body, error_code = get_response(encoder_directory, self.path)
            etag = hashlib.sha1(self.path.encode()).hexdigest()
            self.send_response(status)
            self.send_header("X-Error-Code", error_code)
            self.send_header("X-Repo-Commit", "0" * 40)
            self.send_header("ETag", f'"{etag}"')
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            is_truncated = "/truncated/" in self.path and self.path.endswith(".msgpack")
            if self.command == "GET" and not is_truncated:
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        environment = {key: value for key, value in os.environ.items() if key[:3] != "HF_"} | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(cache_directory),
            "HF_HUB_CACHE": str(cache_directory),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }
        command = [sys.executable, "-c", CLIENT_PROGRAM, "tiny", "pinned@v1", *EXPECTED_ERRORS]
        process = subprocess.run(command, env=environment, capture_output=True, text=True)
        server.shutdown()
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)


def test_a_hub_id_is_downloaded(download_results):
    assert download_results["tiny"] == [[support.VOCABULARY.index("trees")]]


@pytest.mark.parametrize("repository", EXPECTED_ERRORS)
def test_a_failed_download_reports_its_cause(download_results, repository):
    for expected in EXPECTED_ERRORS[repository]:
        assert expected in download_results[repository]


@pytest.mark.usefixtures("download_results")
def test_offline_mode_uses_a_cached_alternative_or_reports_the_cause(cache_directory, monkeypatch):
    assert huggingface_hub.constants.HF_HUB_OFFLINE
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(cache_directory))
    filenames = "model.safetensors", "flax_model.msgpack"
    assert find_encoder_file("mock/tiny", *filenames).name == "flax_model.msgpack"
    with pytest.raises(InputError, match="OfflineModeIsEnabled"):
        find_encoder_file("mock/truncated", *filenames)


def test_a_full_disk_is_reported(monkeypatch):
    def fail_download(*_, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fail_download)
    with pytest.raises(InputError, match="No space left on device"):
        find_encoder_file("mock/tiny", "model.safetensors")


def test_a_nonexistent_path_is_reported(tmp_path):
    with pytest.raises(InputError, match="is not a directory.*Check the path"):
        find_encoder_file(str(tmp_path / "absent"), "config.json")


def test_revision_is_pinned(download_results):
    assert download_results["pinned@v1"] == download_results["tiny"]
