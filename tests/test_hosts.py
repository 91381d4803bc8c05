"""Settings of a distributed job. `jax.distributed.initialize` is a mock, so nothing listens."""

import os
import socket
import sys
from pathlib import Path
from unittest import mock

import jax
import pytest

import ovo_jax
from ovo_jax import InputError, cli, hosts
from ovo_jax.runs import Run


@pytest.fixture
def initialize(monkeypatch):
    monkeypatch.delenv("JAX_COORDINATOR_BIND_ADDRESS", raising=False)
    monkeypatch.setattr(jax.distributed, "initialize", function := mock.Mock())
    yield function
    jax.config.update("jax_enable_preemption_service", True)


@pytest.mark.parametrize("arguments", [("auto",), ("127.0.0.1:1234", 2, 1)])
def test_preemption_service_is_off_before_jax_could_catch_sigterm(arguments, initialize):
    settings = []
    initialize.side_effect = lambda *_, **__: settings.append(
        jax.config.jax_enable_preemption_service
    )
    hosts.connect(*arguments)
    assert settings == [False]


def test_coordinator_binds_to_its_address_unless_the_variable_is_set(initialize, monkeypatch):
    hosts.connect("127.0.0.1:1234", 2, 0)
    monkeypatch.setenv("JAX_COORDINATOR_BIND_ADDRESS", "127.0.0.2:1234")
    hosts.connect("127.0.0.1:1234", 2, 0)
    actual = [call.kwargs["coordinator_bind_address"] for call in initialize.call_args_list]
    assert actual == ["127.0.0.1:1234", "127.0.0.2:1234"]


@pytest.mark.parametrize(
    ("host", "should_warn"), [("node0", True), ("localhost", False), ("127.0.1.1", False)]
)
def test_machine_name_that_resolves_to_loopback_is_reported(
    host, should_warn, initialize, monkeypatch, caplog
):
    monkeypatch.setattr(socket, "gethostbyname", lambda _: "127.0.1.1")
    hosts.connect(f"{host}:1234", 2, 0)
    assert ("other hosts cannot connect" in caplog.text) == should_warn


@pytest.mark.parametrize(
    ("flags", "configured", "expected"),
    [
        ([], None, "/cache/ovo_jax/compiled"),
        (["--coordinator=auto"], None, None),
        (["--coordinator", "auto"], "/shared", "/shared"),
    ],
)
def test_distributed_job_has_no_default_compilation_cache(flags, configured, expected, monkeypatch):
    environment = {"XDG_CACHE_HOME": "/cache"}
    if configured:
        environment["JAX_COMPILATION_CACHE_DIR"] = configured
    monkeypatch.setattr(os, "environ", environment)
    monkeypatch.setattr(cli, "_configure_process", lambda: None)
    monkeypatch.setattr(sys, "argv", ["ovo", "train", *flags])
    with pytest.raises(SystemExit, match="2"):  # --output is missing.
        cli.main()
    assert environment.get("JAX_COMPILATION_CACHE_DIR") == expected


@pytest.mark.parametrize("url", ["gs://bucket/a", Path("s3://bucket/a")])
def test_url_is_refused_as_a_run_directory(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="Mount the bucket"):
        ovo_jax.train("demo", output=url)
    with pytest.raises(InputError, match="Mount the bucket"):
        ovo_jax.load(url)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("path", ["C:/runs/a", "runs/12:30/a", "lr:3"])
def test_path_with_a_colon_is_a_run_directory(path):
    assert Run(path).directory == Path(path)
