"""Usage: ovo serve --run=RUN [--host=127.0.0.1] [--port=8000] [FLAGS]

Serves POST /extract, GET /schema, GET /health and the OpenAPI page at /docs. If OVO_API_TOKEN is
set, clients must send it as a bearer token. A host other than loopback requires that.
"""

import importlib.util

from absl import flags

from ovo_jax.cli import shared
from ovo_jax.errors import InputError
from ovo_jax.serving.api import Limits
from ovo_jax.serving.listener import open_listener

_EXTRA_MODULES = ("fastapi", "fastapi_offline", "uvicorn")


def define_flags(values: flags.FlagValues) -> None:
    """Defines the command's flags in `values`."""
    flags.DEFINE_string("run", None, "The run directory, or its Hub id.", flag_values=values)
    flags.DEFINE_string(
        "entities_from", None, "Another run, which predicts the entities.", flag_values=values
    )
    flags.DEFINE_string("host", "127.0.0.1", "The address to listen on.", flag_values=values)
    flags.DEFINE_integer(
        "port",
        8000,
        "The port to listen on, or 0 for any free one.",
        lower_bound=0,
        upper_bound=65535,
        flag_values=values,
    )
    flags.DEFINE_bool(
        "allow_unauthenticated",
        False,
        "Answer every client that can connect, without a token.",
        flag_values=values,
    )
    flags.DEFINE_integer(
        "max_body_bytes",
        Limits().max_body_bytes,
        "A larger request gets status 413.",
        lower_bound=1,
        flag_values=values,
    )
    flags.DEFINE_integer(
        "max_queue_characters",
        Limits().max_queue_characters,
        "The total length of the unanswered texts, above which a request gets status 503.",
        lower_bound=1,
        flag_values=values,
    )


def run_command(values: flags.FlagValues, arguments: list[str]) -> None:
    """Serves until the process receives SIGTERM or SIGINT."""
    shared.validate_arguments(values, arguments, "run", "host")
    if not all(map(importlib.util.find_spec, _EXTRA_MODULES)):
        raise InputError("`ovo serve` needs `pip install 'ovo_jax[serve]'`.")
    limits = Limits(
        max_body_bytes=values.max_body_bytes, max_queue_characters=values.max_queue_characters
    )
    with open_listener(values.host, values.port, values.allow_unauthenticated) as listener:
        from ovo_jax.serving.loading import load_text_extractor
        from ovo_jax.serving.server import ExtractionServer

        extractor = load_text_extractor(values.run, values.entities_from)
        ExtractionServer(extractor, listener, limits).serve_requests()
