"""The HTTP routes. Bodies go through msgspec, which defines the native format, not Pydantic."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import msgspec
from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from fastapi_offline import FastAPIOffline
from starlette.requests import ClientDisconnect

import ovo_jax
from ovo_jax import graph
from ovo_jax.documents import Document
from ovo_jax.documents.segmentation import restore_segmentation
from ovo_jax.errors import InputError
from ovo_jax.inference.extractor import Extractor
from ovo_jax.runtime.backend import get_backend
from ovo_jax.serving import api
from ovo_jax.serving.access import TOKEN_VARIABLE, AccessPolicy
from ovo_jax.serving.batcher import ExtractionError, QueueFullError, RequestBatcher
from ovo_jax.serving.uploads import LingeringCloseMiddleware, read_body

_RETRY_HEADERS = {"Retry-After": "1"}
_ERROR_DESCRIPTIONS = {
    401: "The bearer token is missing or wrong.",
    403: "A server without a token was not addressed as localhost.",
    408: "The body did not arrive in time.",
    413: "The body is too large.",
    422: "The body or one of its texts is invalid.",
    500: "The model failed on one of the texts.",
    503: "The server is starting, or its queue is full. Retry after Retry-After seconds.",
}

_Credentials = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def create_app(
    extractor: Extractor, policy: AccessPolicy, limits: api.Limits, is_ready: Callable[[], bool]
) -> FastAPI:
    """Creates the ASGI application.

    Args:
        extractor: A model that finds entities in raw text.
        policy: Which clients may use /extract and /schema.
        limits: The limits on requests.
        is_ready: Returns whether `extractor` has been warmed up.

    Returns:
        The application. Its OpenAPI page loads nothing from other hosts.
    """
    app = FastAPIOffline(title="ovo_jax", version=ovo_jax.__version__, redoc_url=None)
    app.add_middleware(LingeringCloseMiddleware)

    def extract_batch(documents: list[Document]) -> list[Document]:
        return list(map(restore_segmentation, extractor(documents), documents))

    batch_characters = get_backend().chunk_characters
    batcher = RequestBatcher(extract_batch, batch_characters, limits.max_queue_characters)

    async def authorize_request(request: Request, credentials: _Credentials) -> None:
        _enforce_policy(policy, request, credentials.credentials if credentials else "")

    @app.post(
        "/extract",
        dependencies=[Depends(authorize_request)],
        responses=_describe_responses(api.ExtractResponse, *_ERROR_DESCRIPTIONS),
        openapi_extra={"requestBody": {"required": True, **api.describe_body(api.ExtractRequest)}},
    )
    async def extract_texts(request: Request) -> Response:
        """Extracts entities and relations. Offsets count Unicode code points."""
        try:
            body = api.parse_extract_request(await read_body(request, limits))
            if not is_ready():
                raise HTTPException(503, "The model is still compiling.", _RETRY_HEADERS)
            documents = await _extract_while_connected(request, batcher, body.texts)
        except InputError as error:
            raise HTTPException(422, str(error)) from None
        except ExtractionError as error:
            raise HTTPException(500, str(error)) from None
        except QueueFullError:
            raise HTTPException(503, "The queue is full.", _RETRY_HEADERS) from None
        except ClientDisconnect:
            return Response(status_code=400)  # It is never sent.
        documents = [graph.filtered(document, body.min_score or 0) for document in documents]
        return _encode_response(api.ExtractResponse(documents))

    @app.get(
        "/schema",
        dependencies=[Depends(authorize_request)],
        responses=_describe_responses(api.SchemaResponse, 401, 403),
    )
    async def get_schema() -> Response:
        """Lists the labels that the model predicts."""
        schema = extractor.schema
        labels = api.SchemaResponse(extractor.entity_labels, schema.relations, schema.symmetric)
        return _encode_response(labels)

    @app.get("/health", responses=dict.fromkeys([200, 503], api.describe_body(api.HealthResponse)))
    async def get_health() -> Response:
        """Answers 503 until the model has been compiled, and then 200. It needs no token."""
        if is_ready():
            return _encode_response(api.HealthResponse("ready"))
        return _encode_response(api.HealthResponse("starting"), 503, _RETRY_HEADERS)

    specification = app.openapi()
    specification["components"]["schemas"] = api.build_component_schemas()
    app.openapi = lambda: specification  # type: ignore[method-assign]
    return app


def _enforce_policy(policy: AccessPolicy, request: Request, token: str) -> None:
    if not policy.accepts_token(token):
        message = f"Send the server's {TOKEN_VARIABLE} in the header `Authorization: Bearer TOKEN`."
        raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
    urls = [f"//{request.headers.get('host', 'localhost')}", *request.headers.getlist("origin")]
    if not all(map(policy.accepts_url, urls)):
        raise HTTPException(
            403,
            "The Host and Origin headers must name localhost. Behind a proxy, start the server "
            f"with {TOKEN_VARIABLE} or --allow_unauthenticated.",
        )


async def _extract_while_connected(
    request: Request, batcher: RequestBatcher, texts: Sequence[str]
) -> list[Document]:
    """Clients that time out and retry would otherwise fill the queue with abandoned requests."""
    extraction = asyncio.ensure_future(batcher.extract_texts(texts))
    disconnection = asyncio.ensure_future(request.receive())  # The only message after the body.
    try:
        await asyncio.wait([extraction, disconnection], return_when=asyncio.FIRST_COMPLETED)
        if not extraction.done():
            raise ClientDisconnect
        return extraction.result()
    finally:
        extraction.cancel()
        disconnection.cancel()


def _encode_response(
    body: msgspec.Struct, status_code: int = 200, headers: dict[str, str] | None = None
) -> Response:
    return Response(msgspec.json.encode(body), status_code, headers, "application/json")


def _describe_responses(body_type: type, *error_codes: int) -> dict[int | str, dict[str, Any]]:
    error_body = api.describe_body(api.ErrorResponse)
    return {
        200: api.describe_body(body_type),
        **{code: {"description": _ERROR_DESCRIPTIONS[code], **error_body} for code in error_codes},
    }
