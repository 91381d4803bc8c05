"""Combines the texts of concurrent requests into batches, behind a bounded queue."""

import asyncio
import collections
import dataclasses
import logging
import traceback
from collections.abc import Callable, Sequence

import more_itertools

from ovo_jax.documents import Document
from ovo_jax.errors import InputError

logger = logging.getLogger(__name__)

ExtractFn = Callable[[list[Document]], list[Document]]

_TEXT_OVERHEAD = 50  # In characters. It bounds the number of tiny texts.


class QueueFullError(Exception):
    """A request does not fit in the queue."""


class ExtractionError(Exception):
    """The model failed on valid input. The cause has been logged."""


@dataclasses.dataclass(eq=False)
class _Request:
    unscheduled: collections.deque[Document]
    text_count: int
    future: asyncio.Future[list[Document]]
    results: list[Document] = dataclasses.field(default_factory=list)

    def add_outcome(self, outcome: Document | Exception) -> None:
        """Records the outcome of the next text, unless the request failed or was canceled."""
        if self.future.done():
            return
        if isinstance(outcome, Exception):
            self.future.set_exception(type(outcome)(f"texts[{len(self.results)}]: {outcome}"))
            return
        self.results.append(outcome)
        if len(self.results) == self.text_count:
            self.future.set_result(self.results)


class RequestBatcher:
    """Extracts one batch at a time in a worker thread. Its methods belong to one event loop.

    A batch has the texts that arrived during the previous one, so no request waits for a timer.
    Texts are taken round-robin, so a short request does not wait for the whole of a long one.

    Args:
        extract_fn: Returns one prediction for each document.
        max_batch_characters: The size of a batch. A longer text is alone in its batch.
        max_queue_characters: The size of all unanswered requests. An empty queue accepts any one.
    """

    def __init__(
        self, extract_fn: ExtractFn, max_batch_characters: int, max_queue_characters: int
    ) -> None:
        self._extract_fn = extract_fn
        self._max_batch_characters = max_batch_characters
        self._max_queue_characters = max_queue_characters
        self._queue: collections.deque[_Request] = collections.deque()
        self._queued_characters = 0
        self._worker: asyncio.Task[None] | None = None

    async def extract_texts(self, texts: Sequence[str]) -> list[Document]:
        """Queues one request and waits for it. Canceling the call drops its unscheduled texts.

        Args:
            texts: Raw texts.

        Returns:
            A prediction for each text, with the ids "1", "2" and so on.

        Raises:
            QueueFullError: If the queue would exceed `max_queue_characters`.
            InputError: If the model rejects one of `texts`.
            ExtractionError: If the model fails on one of `texts` for another reason.
        """
        if not texts:
            return []
        size = sum(map(_get_text_size, texts))
        if self._queued_characters and self._queued_characters + size > self._max_queue_characters:
            raise QueueFullError
        documents = (Document(id=str(n), text=text) for n, text in enumerate(texts, start=1))
        request = _Request(collections.deque(documents), len(texts), asyncio.Future())
        self._queue.append(request)
        self._queued_characters += size
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._drain_queue())
        try:
            return await request.future
        finally:
            self._queued_characters -= size
            request.unscheduled.clear()

    async def _drain_queue(self) -> None:
        while batch := self._pop_batch():
            documents = [document for _, document in batch]
            outcomes = await asyncio.to_thread(self._extract_or_bisect, documents)
            for (request, _), outcome in zip(batch, outcomes, strict=True):
                request.add_outcome(outcome)

    def _pop_batch(self) -> list[tuple[_Request, Document]]:
        batch: list[tuple[_Request, Document]] = []
        batch_characters = 0
        while self._queue:
            request = self._queue[0]
            if request.future.done() or not request.unscheduled:
                self._queue.popleft()
                continue
            batch_characters += _get_text_size(request.unscheduled[0].text)
            if batch and batch_characters > self._max_batch_characters:
                break
            batch.append((request, request.unscheduled.popleft()))
            self._queue.rotate(-1)
        return batch

    def _extract_or_bisect(self, documents: list[Document]) -> list[Document | Exception]:
        """Returns each document's prediction or error, so that a failure affects no other."""
        try:
            return list(self._extract_fn(documents))
        except Exception as error:
            if len(documents) == 1:
                return [_redact_error(error)]
        halves = more_itertools.divide(2, documents)
        return [outcome for half in halves for outcome in self._extract_or_bisect(list(half))]


def _get_text_size(text: str) -> int:
    return len(text) + _TEXT_OVERHEAD


def _redact_error(error: Exception) -> Exception:
    """Logs an unexpected error's type and stack, but not its message, which may quote the text."""
    if isinstance(error, InputError):
        return InputError(str(error))
    name, stack = type(error).__name__, "".join(traceback.format_tb(error.__traceback__))
    logger.error("Extraction failed with %s at:\n%s", name, stack)
    return ExtractionError(f"extraction failed with {name}. The server's log has the stack trace.")
