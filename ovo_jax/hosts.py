"""Collective operations for a job with several processes. They also work in a single process."""

import contextlib
import ipaddress
import logging
import os
import socket
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from ovo_jax.errors import InputError

logger = logging.getLogger(__name__)

_BIND_ADDRESS_VARIABLE = "JAX_COORDINATOR_BIND_ADDRESS"


def connect(coordinator: str, processes: int | None = None, process_id: int | None = None) -> None:
    """Joins this process to a distributed job. Call it before any other use of JAX.

    Args:
        coordinator: The `HOST:PORT` of process 0, or "auto" to take all three arguments from
            Slurm, MPI or the TPU slice. Process 0 listens on that address, unless
            JAX_COORDINATOR_BIND_ADDRESS names another.
        processes: The number of processes in the job.
        process_id: This process's index, from 0 to `processes - 1`.

    Raises:
        InputError: If `coordinator` is an address, and `processes` or `process_id` is missing or
            out of range.
    """
    # The service would install a SIGTERM handler that does not stop the process.
    jax.config.update("jax_enable_preemption_service", False)
    if coordinator == "auto":
        jax.distributed.initialize()
        return
    if processes is None or process_id is None or not 0 <= process_id < processes:
        raise InputError("--coordinator=HOST:PORT needs --processes=N and --process_id=0 to N-1.")
    # By default, JAX listens on every interface.
    bind_address = os.environ.get(_BIND_ADDRESS_VARIABLE) or coordinator
    if process_id == 0:
        _warn_about_loopback_alias(bind_address.rpartition(":")[0])
    jax.distributed.initialize(
        coordinator,
        processes,
        process_id,
        coordinator_bind_address=bind_address,
        cluster_detection_method="deactivate",
    )


def _warn_about_loopback_alias(host: str) -> None:
    """Debian and Ubuntu map a machine's own name to 127.0.1.1, which no other host can reach."""
    with contextlib.suppress(OSError):  # JAX reports a name that does not resolve.
        address = socket.gethostbyname(host)
        if host not in (address, "localhost") and ipaddress.ip_address(address).is_loopback:
            logger.warning(
                "%s resolves to the loopback address %s, so other hosts cannot connect. Give "
                "--coordinator an IP address, or set %s.",
                *(host, address, _BIND_ADDRESS_VARIABLE),
            )


def is_multiprocess() -> bool:
    """Returns whether the job has more than one process."""
    return jax.process_count() > 1


def is_main_process() -> bool:
    """Returns whether this is process 0, the only one that writes files and logs progress."""
    return jax.process_index() == 0


def sync_processes(name: str) -> None:
    """Blocks until every process has arrived at the barrier called `name`."""
    if is_multiprocess():
        multihost_utils.sync_global_devices(name)


def all_reduce_max(*values: int) -> list[int]:
    """Returns the maximum over all processes of each of `values`, which must fit in int32."""
    if not is_multiprocess():
        return list(values)
    return multihost_utils.process_allgather(np.array(values, np.int32)).max(0).tolist()


def all_gather_bytes(message: bytes) -> list[bytes]:
    """Returns the `message` of every process, in order of process index."""
    sizes = multihost_utils.process_allgather(np.array(len(message), np.int32)).ravel()
    # Padding to a power of two bounds the number of shapes to compile.
    padded = np.zeros(1 << int(sizes.max()).bit_length(), np.uint8)
    padded[: len(message)] = np.frombuffer(message, np.uint8)
    rows = multihost_utils.process_allgather(padded)
    return [row[:size].tobytes() for row, size in zip(rows, sizes, strict=True)]


def gather_to_host(arrays: Any) -> Any:
    """Returns unsharded NumPy copies of the pytree `arrays`. Every process must call it."""
    if is_multiprocess():
        return multihost_utils.process_allgather(arrays, tiled=True)
    return jax.device_get(arrays)
