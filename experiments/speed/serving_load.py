"""Starts `ovo serve` on loopback, and sends it requests from concurrent clients."""

import contextlib
import http.client
import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, NamedTuple

import numpy as np
import psutil

from ovo_jax.serving.access import TOKEN_VARIABLE

_MEMORY_SAMPLE_COUNT = 20
_TIMEOUT_SECONDS = 300


class Server(NamedTuple):
    """A server that is ready."""

    process: psutil.Process
    port: int


class _Sample(NamedTuple):
    seconds: float
    word_count: int
    error: str | None


@contextlib.contextmanager
def start_server(run: str) -> Iterator[Server]:
    """Yields a server for `run` once it has warmed up, and terminates it afterwards."""
    command = [sys.executable, "-m", "ovo_jax", "serve", f"--run={run}", "--port=0"]
    environment = {name: value for name, value in os.environ.items() if name != TOKEN_VARIABLE}
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            for line in process.stderr:
                sys.stderr.write(line)
                if match := re.match(r"Ready.*:(\d+)/", line):
                    break
            else:
                sys.exit("`ovo serve` stopped before it was ready.")
            # A full pipe would block the server.
            threading.Thread(target=shutil.copyfileobj, args=(process.stderr, sys.stderr)).start()
            yield Server(process, int(match[1]))
        finally:
            if process.poll() is None:
                process.terminate()
                process.wait()


def summarize_latencies(seconds: Sequence[float]) -> dict[str, float]:
    """Returns the percentiles of `seconds` in milliseconds, or {} if there are none."""
    names = {"p50_ms": 50, "p95_ms": 95, "p99_ms": 99, "max_ms": 100} if seconds else {}
    return {name: round(1000 * float(np.percentile(seconds, q)), 1) for name, q in names.items()}


def measure_load(
    server: Server, texts: Sequence[str], client_count: int, seconds: float
) -> dict[str, Any]:
    """Runs a closed loop: each client sends one text, and the next when it has the response.

    Args:
        server: The server.
        texts: The texts, which the clients cycle through together.
        client_count: The number of clients, each with one persistent connection.
        seconds: The time after which no request is started.

    Returns:
        The throughput and latency of the successful requests, the count of each error, the cores
        that each side used, and the server's resident memory at equal intervals.
    """
    requests = itertools.cycle([(json.dumps({"texts": [t]}), len(t.split())) for t in texts])
    stopped = threading.Event()

    def run_client() -> list[_Sample]:
        connection = http.client.HTTPConnection("127.0.0.1", server.port, _TIMEOUT_SECONDS)
        with contextlib.closing(connection):
            samples = []
            while not stopped.is_set():
                samples.append(_time_request(connection, *next(requests)))
            return samples

    start_time, start_cpu_seconds = time.perf_counter(), _get_cpu_seconds(server)
    resident_megabytes = []
    with ThreadPoolExecutor(client_count) as executor:
        clients = [executor.submit(run_client) for _ in range(client_count)]
        try:
            for _ in range(_MEMORY_SAMPLE_COUNT):
                wait(clients, seconds / _MEMORY_SAMPLE_COUNT)
                resident_megabytes.append(server.process.memory_info().rss >> 20)
        finally:
            stopped.set()
        samples = [sample for client in clients for sample in client.result()]
    elapsed = time.perf_counter() - start_time
    server_cores, client_cores = (_get_cpu_seconds(server) - start_cpu_seconds) / elapsed
    successes = [sample for sample in samples if sample.error is None]
    return {
        "clients": client_count,
        "seconds": round(elapsed, 1),
        "texts": len(successes),
        "words_per_second": round(sum(sample.word_count for sample in successes) / elapsed),
        **summarize_latencies([sample.seconds for sample in successes]),
        "errors": dict(Counter(sample.error for sample in samples if sample.error)),
        "server_cores": round(float(server_cores), 2),
        "client_cores": round(float(client_cores), 2),
        "resident_megabytes": resident_megabytes,
    }


def _get_cpu_seconds(server: Server) -> np.ndarray:
    return np.array([sum(server.process.cpu_times()[:2]), time.process_time()])


def _time_request(connection: http.client.HTTPConnection, body: str, word_count: int) -> _Sample:
    start_time = time.perf_counter()
    try:
        connection.request("POST", "/extract", body.encode(), {"Content-Type": "application/json"})
        response = connection.getresponse()
        response.read()
        error = None if response.status == 200 else str(response.status)
    except (OSError, http.client.HTTPException) as exception:
        connection.close()  # The next request reconnects.
        error = type(exception).__name__
    return _Sample(time.perf_counter() - start_time, word_count, error)
