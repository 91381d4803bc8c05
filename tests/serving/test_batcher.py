import asyncio

import hypothesis
import pytest
from hypothesis import strategies

from ovo_jax import InputError
from ovo_jax.serving.batcher import ExtractionError, QueueFullError, RequestBatcher

LARGE = 10**6


def run_requests(requests, max_batch_characters=LARGE, max_queue_characters=LARGE):
    """Submits `requests` at once. Returns their outcomes, and the texts of each batch."""
    batches = []

    def extract_documents(documents):
        batches.append(texts := [document.text for document in documents])
        if "invalid" in texts:
            raise InputError("too long")
        if "secret" in texts:
            raise KeyError(texts)
        return documents

    async def submit_requests():
        batcher = RequestBatcher(extract_documents, max_batch_characters, max_queue_characters)
        return await asyncio.gather(*map(batcher.extract_texts, requests), return_exceptions=True)

    return asyncio.run(submit_requests()), batches


def test_concurrent_requests_share_a_batch():
    _, batches = run_requests([["a", "b"], ["c"], ["d"]])
    assert batches == [["a", "c", "d", "b"]]


def test_short_request_does_not_wait_for_the_whole_of_a_long_one():
    _, batches = run_requests([["a" * 1000] * 3, ["b"]], max_batch_characters=1500)
    assert batches == [["a" * 1000, "b"], ["a" * 1000], ["a" * 1000]]


@hypothesis.settings(max_examples=30)
@hypothesis.given(
    strategies.lists(
        strategies.lists(strategies.sampled_from(["", "a", "b" * 200, "invalid"]), max_size=4),
        max_size=5,
    ),
    strategies.integers(1, 600),
)
def test_each_request_gets_its_texts_in_order_or_its_first_error(requests, max_batch_characters):
    outcomes, _ = run_requests(requests, max_batch_characters)
    for texts, outcome in zip(requests, outcomes, strict=True):
        if "invalid" in texts:
            assert isinstance(outcome, InputError)
            assert str(outcome) == f"texts[{texts.index('invalid')}]: too long"
        else:
            assert [(int(d.id), d.text) for d in outcome] == list(enumerate(texts, start=1))


def test_unexpected_error_fails_one_request_and_its_message_is_not_logged(caplog):
    (first, failure, last), _ = run_requests([["a"], ["secret"], ["b"]])
    assert (first[0].text, type(failure), last[0].text) == ("a", ExtractionError, "b")
    assert "KeyError" in caplog.text and "secret" not in caplog.text + str(failure)


@pytest.mark.parametrize(
    ("lengths", "expected"),
    [
        ([400, 400, 400, 10], [list, list, QueueFullError, list]),
        ([5000, 1], [list, QueueFullError]),
    ],
)
def test_queue_is_bounded_but_an_empty_one_accepts_any_request(lengths, expected):
    outcomes, _ = run_requests([["a" * n] for n in lengths], max_queue_characters=1000)
    assert list(map(type, outcomes)) == expected
