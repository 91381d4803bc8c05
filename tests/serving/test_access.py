import socket
import sys
from unittest import mock

import pytest

from ovo_jax.serving.access import TOKEN_VARIABLE, AccessPolicy, resolve_access_policy
from tests.serving.support import RELEASED_DIRECTORY, RUN


@pytest.fixture(autouse=True)
def _unset_token(monkeypatch):
    monkeypatch.delenv(TOKEN_VARIABLE, raising=False)


def test_other_address_is_allowed_by_a_token_or_the_flag(monkeypatch):
    assert resolve_access_policy("0.0.0.0", "0.0.0.0", True) == AccessPolicy()
    monkeypatch.setenv(TOKEN_VARIABLE, "secret\n")
    assert resolve_access_policy("0.0.0.0", "0.0.0.0", False) == AccessPolicy(token="secret")


@pytest.mark.parametrize(
    ("flag", "token", "message"),
    [
        ("--host=0.0.0.0", None, f"Set {TOKEN_VARIABLE}"),
        ("--host=::", None, f"Set {TOKEN_VARIABLE}"),
        ("--host=", None, "--host is required"),
        ("--host=127.0.0.1", "", "non-empty"),
        ("--allow_unauthenticated", "secret", "not both"),
        ("--port=70000", None, "65535"),
    ],
)
def test_unsafe_setting_is_refused_before_a_socket_exists(
    flag, token, message, run_cli, monkeypatch
):
    monkeypatch.setattr(socket, "socket", mock.Mock(side_effect=AssertionError))
    if token is not None:
        monkeypatch.setenv(TOKEN_VARIABLE, token)
    status, _, stderr = run_cli("serve", f"--run={RUN}", flag)
    assert status == 2 and message in stderr


def test_occupied_port_is_reported(run_cli):
    with socket.create_server(("127.0.0.1", 0)) as other:
        status, _, stderr = run_cli("serve", f"--run={RUN}", f"--port={other.getsockname()[1]}")
    assert status == 2 and "Change --host or --port" in stderr


def test_run_without_an_entity_model_is_refused(run_cli):
    status, _, stderr = run_cli("serve", f"--run={RELEASED_DIRECTORY / 'atlop'}", "--port=0")
    assert status == 2 and "entities_from" in stderr


def test_missing_extra_is_named(run_cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    status, _, stderr = run_cli("serve", f"--run={RUN}", "--port=0")
    assert status == 2 and "ovo_jax[serve]" in stderr
