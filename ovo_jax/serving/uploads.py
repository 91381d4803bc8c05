"""Receives request bodies within limits, and discards those of refused requests."""

import asyncio
import contextlib

from fastapi import HTTPException, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ovo_jax.serving.api import Limits

_LINGER_SECONDS = 5


async def read_body(request: Request, limits: Limits) -> bytes:
    """Reads a request body, which may be chunked.

    Args:
        request: The request.
        limits: Its maximum size, and the timeout that keeps it from blocking a shutdown.

    Raises:
        HTTPException: 413 as soon as the body is known to be too large, or 408 at the timeout.
    """

    def validate_size(byte_count: int) -> None:
        if byte_count > limits.max_body_bytes:
            raise HTTPException(
                413,
                f"The body exceeds {limits.max_body_bytes:,} bytes. Split the request, or raise "
                "the server's --max_body_bytes.",
            )

    validate_size(int(request.headers.get("content-length", 0)))
    body = bytearray()
    try:
        async with asyncio.timeout(limits.body_timeout_seconds):
            async for chunk in request.stream():
                body += chunk
                validate_size(len(body))
    except TimeoutError:
        message = f"The body did not arrive within {limits.body_timeout_seconds:g} seconds."
        raise HTTPException(408, message, {"Connection": "close"}) from None
    return bytes(body)


class LingeringCloseMiddleware:
    """Discards the unread part of a request body before it completes the response.

    Closing the connection during an upload would reset it, so a client that reads only after it
    has sent everything would see a broken pipe instead of the status.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_uploading = scope.get("method") == "POST"

        async def receive_and_track() -> Message:
            nonlocal is_uploading
            message = await receive()
            is_uploading = message.get("more_body", False)
            return message

        async def send_and_linger(message: Message) -> None:
            is_last = message["type"] == "http.response.body" and not message.get("more_body")
            if is_last and is_uploading:
                await send({**message, "more_body": True})
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_LINGER_SECONDS):
                        while is_uploading:
                            await receive_and_track()
                message = {"type": "http.response.body"}
            await send(message)

        await self._app(scope, receive_and_track, send_and_linger)
