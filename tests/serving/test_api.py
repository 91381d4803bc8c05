import json

import hypothesis
import pytest
from hypothesis import strategies

from ovo_jax import InputError
from ovo_jax.serving.api import MAX_TEXTS_PER_REQUEST, parse_extract_request


@hypothesis.given(
    strategies.lists(strategies.text('a é😀\r\n\0"\\\ufeff'), max_size=3),
    strategies.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    strategies.booleans(),
)
def test_texts_arrive_unchanged(texts, encoding, ensure_ascii):
    body = json.dumps({"texts": texts}, ensure_ascii=ensure_ascii).encode(encoding)
    assert parse_extract_request(body).texts == texts


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"", "Expecting value"),
        (b"{}", "missing required field `texts`"),
        (b'{"text": "a"}', "unknown field `text`"),
        (b'{"texts": "a"}', "Expected `array`, got `str`"),
        (b'{"texts": ["a", null]}', "$.texts[1]"),
        (b'{"texts": [], "min_score": 50}', "$.min_score"),
        (b'{"texts": [], "min_score": NaN}', "$.min_score"),
        (b'{"texts": ["caf\xe9"]}', "UTF-8"),
        (b'{"texts": ["a", "b\\ud83d"]}', "texts[1] has the unpaired surrogate"),
        (b'{"\\ud83d": 1}', "surrogate"),
        pytest.param(b"[" * 100_000, "recursion", id="nested"),
        pytest.param(
            json.dumps({"texts": [""] * (MAX_TEXTS_PER_REQUEST + 1)}).encode(),
            "length <= 10000",
            id="many",
        ),
    ],
)
def test_invalid_body_names_its_cause(body, message):
    with pytest.raises(InputError) as caught:
        parse_extract_request(body)
    assert message.encode() in str(caught.value).encode()
