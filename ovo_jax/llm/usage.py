"""Counts the requests and tokens of a client."""

import dataclasses
import threading
from typing import Any


@dataclasses.dataclass
class Usage:
    """Totals for one process.

    Attributes:
        request_count: The requests that returned a completion, including incomplete ones.
        cached_count: The responses that were read from the cache instead.
        unreported_count: The requests whose tokens the endpoint did not report.
        prompt_tokens: The input tokens of the other requests.
        completion_tokens: Their output tokens.
    """

    request_count: int = 0
    cached_count: int = 0
    unreported_count: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    _lock: threading.Lock = dataclasses.field(default_factory=threading.Lock, repr=False)

    def add_completion(self, completion: Any) -> None:
        """Adds the `usage` of a chat `completion`. It is thread-safe."""
        usage = getattr(completion, "usage", None)
        with self._lock:
            self.request_count += 1
            self.unreported_count += usage is None
            self.prompt_tokens += getattr(usage, "prompt_tokens", None) or 0
            self.completion_tokens += getattr(usage, "completion_tokens", None) or 0

    def format_summary(self) -> str:
        """Returns the totals as sentences."""
        summary = (
            f"{self.request_count:,} requests used {self.prompt_tokens:,} prompt tokens and "
            f"{self.completion_tokens:,} completion tokens. {self.cached_count:,} responses were "
            "cached."
        )
        if self.unreported_count:
            summary += f" The endpoint reported no tokens for {self.unreported_count:,} requests."
        return summary
