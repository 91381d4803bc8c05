"""Runs the application on uvicorn while the model warms up."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import uvicorn

from ovo_jax.inference.extractor import Extractor
from ovo_jax.serving.api import Limits
from ovo_jax.serving.app import create_app
from ovo_jax.serving.listener import Listener

logger = logging.getLogger(__name__)

# Longer than the usual proxy's, which would otherwise reuse a connection as the server closes it.
_KEEP_ALIVE_SECONDS = 75


class ExtractionServer:
    """An HTTP server for one model.

    Args:
        extractor: A model that finds entities in raw text.
        listener: The socket to serve on.
        limits: The limits on requests.
    """

    def __init__(self, extractor: Extractor, listener: Listener, limits: Limits) -> None:
        self._extractor, self._listener = extractor, listener
        self._ready = threading.Event()
        config = uvicorn.Config(
            create_app(extractor, listener.policy, limits, self._ready.is_set),
            access_log=False,  # A query string could contain text.
            log_config=None,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            ws="none",
        )
        self._server = uvicorn.Server(config)

    def serve_requests(self) -> None:
        """Serves until SIGTERM, SIGINT or `request_shutdown`, and finishes the requests in flight.

        uvicorn then raises the signal again. An error in the warm-up stops the server, and is
        raised here.
        """
        logger.info("Listening on %s while the model compiles.", self._listener.url)
        with ThreadPoolExecutor(1) as executor:
            warm_up = executor.submit(self._warm_up_model)
            self._server.run([self._listener.socket])
            warm_up.result()

    def request_shutdown(self) -> None:
        """Makes `serve_requests` return. Any thread may call it."""
        self._server.should_exit = True

    def _warm_up_model(self) -> None:
        try:
            self._extractor.warm_up()
        except Exception:
            self.request_shutdown()
            raise
        self._ready.set()
        logger.info("Ready. The API is described at %s/docs", self._listener.url)
