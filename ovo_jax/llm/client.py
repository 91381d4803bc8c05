"""A caching, concurrent client for an OpenAI-compatible chat endpoint."""

import concurrent.futures
import functools
import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tqdm.auto import tqdm

from ovo_jax.errors import InputError
from ovo_jax.files import PathLike
from ovo_jax.llm.cache import ResponseCache, open_cache
from ovo_jax.llm.transport import API_KEY_VARIABLE, Transport, describe_error
from ovo_jax.llm.usage import Usage

_MAX_INITIAL_REJECTIONS = 20
_REJECTION_STATUSES = {400, 413, 422}  # They may depend on the prompt, as with its length.
_FAILURE_BY_FINISH_REASON = {"length": "truncated", "content_filter": "filtered"}


class Response(NamedTuple):
    """The result of one prompt.

    Attributes:
        text: The answer, or as much of it as arrived.
        failure: None for a complete answer, or "truncated", "filtered", "empty", "invalid" or
            "rejected".
        error: The endpoint's message, if it rejected the request.
    """

    text: str
    failure: str | None = None
    error: str | None = None


class ResponseFormat(NamedTuple):
    """A request for structured output.

    Attributes:
        json_schema: The JSON Schema that the endpoint is asked to enforce.
        parse_response: Returns None for an invalid response, since an endpoint may ignore it.
    """

    json_schema: dict[str, Any]
    parse_response: Callable[[str], object | None]


class ChatClient:
    """Completes prompts, at temperature 0 if the model accepts that.

    Complete responses are cached on arrival, so a rerun requests only the others.

    Attributes:
        model: The model's name at the endpoint.
        usage: The requests and tokens so far.
    """

    def __init__(
        self,
        endpoint: str,
        model: str,
        cache_path: PathLike,
        max_concurrent_requests: int = 4,
        max_tokens: int | None = None,
    ) -> None:
        """Initializes the client without connecting.

        Args:
            endpoint: The base URL, such as http://localhost:8000/v1.
            model: The model's name at the endpoint.
            cache_path: An SQLite file, which is created if it is missing.
            max_concurrent_requests: The maximum number of requests in flight.
            max_tokens: The maximum length of a response. By default, the endpoint's.

        Raises:
            InputError: If the `openai` package is missing, or `endpoint` is not an HTTP(S) URL.
        """
        self.model, self.usage = model, Usage()
        self._endpoint, self._transport = endpoint, Transport(endpoint, model, max_tokens)
        self._cache_path = Path(cache_path)
        self._max_concurrent_requests = max_concurrent_requests
        self._has_accepted_request = False

    def complete_prompts(
        self,
        prompts: Sequence[str],
        instructions: str = "",
        response_format: ResponseFormat | None = None,
    ) -> list[Response]:
        """Returns a response for each prompt, and requests only those that are not cached.

        Args:
            prompts: Each is sent as one user message. Duplicates are sent once.
            instructions: The text that precedes each prompt in its message.
            response_format: The structure of the responses, if they have one.

        Returns:
            The responses, in the order of `prompts`.

        Raises:
            InputError: If a request fails for a reason other than its prompt. The responses
                received until then stay cached.
        """
        schema_fields = [json.dumps(response_format.json_schema)] if response_format else []
        prefix = "\0".join([self._endpoint, self.model, *schema_fields, instructions])
        keys = [hashlib.sha256((prefix + prompt).encode()).hexdigest() for prompt in prompts]
        responses, uncached_prompts = {}, {}
        with open_cache(self._cache_path) as cache:
            for key, prompt in zip(keys, prompts, strict=True):
                if text := cache.get_response(key):
                    responses[key] = Response(text)
                else:
                    uncached_prompts[key] = prompt
            self.usage.cached_count += len(responses)
            self._has_accepted_request |= bool(responses)
            request = functools.partial(self._request_completion, instructions, response_format)
            responses |= self._request_and_cache(request, uncached_prompts, cache)
        return [responses[key] for key in keys]

    def _request_and_cache(
        self,
        request: Callable[[str], Response],
        prompt_by_key: Mapping[str, str],
        cache: ResponseCache,
    ) -> dict[str, Response]:
        responses: dict[str, Response] = {}

        def store_response(key: str, response: Response) -> None:
            if response.failure is None:
                cache.store_response(key, response.text)
            self._has_accepted_request |= response.error is None
            responses[key] = response

        max_rejections = min(_MAX_INITIAL_REJECTIONS, len(prompt_by_key))
        executor = concurrent.futures.ThreadPoolExecutor(self._max_concurrent_requests)
        key_by_future = {}
        try:
            for key, prompt in prompt_by_key.items():
                key_by_future[executor.submit(request, prompt)] = key
            completed_futures = concurrent.futures.as_completed(key_by_future)
            for future in tqdm(completed_futures, total=len(key_by_future), delay=2):
                store_response(key_by_future[future], response := future.result())
                if not self._has_accepted_request and len(responses) == max_rejections:
                    raise InputError(f"{self._endpoint} rejected every request: {response.error}")
        finally:
            executor.shutdown(cancel_futures=True)
            # Requests that were in flight when another failed are billed too, so cache them.
            for future, key in key_by_future.items():
                if key not in responses and not future.cancelled() and not future.exception():
                    store_response(key, future.result())
        return responses

    def _request_completion(
        self, instructions: str, response_format: ResponseFormat | None, prompt: str
    ) -> Response:
        import openai

        json_schema = response_format.json_schema if response_format else None
        try:
            completion = self._transport.send_request(instructions + prompt, json_schema)
        except (openai.OpenAIError, json.JSONDecodeError) as error:
            status = getattr(error, "status_code", None)
            if status in _REJECTION_STATUSES:
                return Response("", "rejected", describe_error(error))
            raise InputError(
                f"A request to {self._endpoint} failed: {describe_error(error).rstrip('.')}. "
                f"{_get_remedy(status)} The same command resumes."
            ) from None
        if not getattr(completion, "choices", None):
            raise InputError(
                f"{self._endpoint} is not an OpenAI-compatible endpoint: its response has no "
                "`choices`."
            )
        self.usage.add_completion(completion)
        choice = completion.choices[0]
        text = choice.message.content or ""
        if isinstance(text, list):  # Some reasoning models send typed parts.
            text = "".join(part["text"] for part in text if part.get("type") == "text")
        failure = None if text.strip() else "empty"
        if not failure and response_format and response_format.parse_response(text) is None:
            failure = "invalid"
        return Response(text, _FAILURE_BY_FINISH_REASON.get(choice.finish_reason, failure))


def _get_remedy(status: int | None) -> str:
    """`status` is the HTTP status of a failed request, or None without a valid response."""
    if status in (401, 403):
        return f"If the endpoint requires an API key, set {API_KEY_VARIABLE}."
    if status == 429:
        return "Lower --parallel, or check the account's quota."
    if status is not None and 300 <= status < 400:
        return "A redirect is not followed, so pass the final URL."
    return "Check that the server runs, that the URL ends like /v1, and the model's name."
