"""Sends one chat request to an OpenAI-compatible endpoint, and to no other host."""

import ipaddress
import logging
import os
import re
import urllib.parse
from typing import Any

from ovo_jax.errors import InputError

logger = logging.getLogger(__name__)

# Not OPENAI_API_KEY, which would be sent to whichever endpoint is named.
API_KEY_VARIABLE = "OVO_API_KEY"

_MAX_BODY_LENGTH = 500
_RATE_LIMIT_RETRIES = 10  # About a minute of the SDK's exponential backoff.


class Transport:
    """Retries after a rate limit, and without the parameters that the endpoint refuses."""

    def __init__(self, endpoint: str, model: str, max_tokens: int | None) -> None:
        """Takes the arguments of `ChatClient`, and raises its errors."""
        try:
            import openai
        except ImportError:
            raise InputError("A language model needs `pip install 'ovo_jax[llm]'`.") from None
        # A redirect, or a proxy for a local server, would send the text to another host.
        is_local = _is_loopback(_parse_host(endpoint))
        self._client = openai.OpenAI(
            base_url=endpoint,
            api_key=os.environ.get(API_KEY_VARIABLE) or "none",
            default_headers={"OpenAI-Organization": openai.omit, "OpenAI-Project": openai.omit},  # type: ignore[dict-item]
            http_client=openai.DefaultHttpxClient(follow_redirects=False, trust_env=not is_local),
        )
        self._parameters: dict[str, Any] = {"model": model, "temperature": 0}
        if max_tokens is not None:
            self._parameters["max_tokens"] = max_tokens
        self._supports_json_schema = True

    def send_request(self, prompt: str, json_schema: dict[str, Any] | None) -> Any:
        """Returns the completion of the user message `prompt`, constrained by any `json_schema`.

        Raises:
            openai.OpenAIError: If the request fails.
        """
        import openai

        client = self._client
        while True:
            parameters = dict(self._parameters)
            if json_schema is not None and self._supports_json_schema:
                definition = {"name": "answer", "strict": True, "schema": json_schema}
                parameters["response_format"] = {"type": "json_schema", "json_schema": definition}
            try:
                return client.chat.completions.create(
                    messages=[{"role": "user", "content": prompt}], **parameters
                )
            except openai.RateLimitError:
                if client.max_retries == _RATE_LIMIT_RETRIES:
                    raise
                client = client.with_options(max_retries=_RATE_LIMIT_RETRIES)
            except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                if not self._remove_refused_parameter(parameters, describe_error(error)):
                    raise

    def _remove_refused_parameter(self, parameters: dict[str, Any], message: str) -> bool:
        """Returns whether the error `message` names one of the request's `parameters`."""
        has_format = parameters.pop("response_format", None)
        if "temperature" in parameters and "temperature" in message:
            del parameters["temperature"]
        elif "max_tokens" in parameters and "max_completion_tokens" in message:
            parameters["max_completion_tokens"] = parameters.pop("max_tokens")
        elif has_format and ("response_format" in message or "json_schema" in message):
            if self._supports_json_schema:
                logger.warning("The endpoint refuses structured output, so only the prompt asks.")
            self._supports_json_schema = False
            return True
        else:
            return False
        self._parameters = parameters
        return True


def describe_error(error: Exception) -> str:
    """Returns the message of `error`. The SDK's omits a body that is not in OpenAI's form."""
    message, body = str(error), getattr(error, "body", None)
    if body and re.fullmatch(r"Error code: \d+", message):
        return f"{message} - {str(body)[:_MAX_BODY_LENGTH]}"
    return message


def _parse_host(endpoint: str) -> str:
    try:
        url = urllib.parse.urlsplit(endpoint)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return url.hostname
    except ValueError:
        pass
    raise InputError(
        f"--endpoint must be a URL such as http://localhost:8000/v1, not {endpoint!r}."
    )


def _is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified
