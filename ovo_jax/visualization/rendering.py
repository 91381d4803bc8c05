"""The Jinja environment of the HTML templates."""

import functools
import json
import re
from collections.abc import Iterator
from typing import Any

import jinja2


def render_template(name: str, **variables: Any) -> Iterator[str]:
    """Yields the text of templates/`name`.html in chunks, with all `variables` escaped."""
    return _get_environment().get_template(f"{name}.html").generate(**variables)


def format_percent(rate: float | None) -> str:
    """Formats a `rate` from 0 to 1 as a percentage without the sign, and None as a dash."""
    return "–" if rate is None else f"{100 * rate:.1f}"


def _format_json_value(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


@functools.cache
def _get_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ovo_jax.visualization"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    environment.filters["format_percent"] = format_percent
    environment.filters["format_json_value"] = _format_json_value
    environment.filters["collapse_whitespace"] = functools.partial(re.sub, r"\s+", " ")
    return environment
