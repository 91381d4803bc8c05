"""Measures the CPU time and the peak memory of `ovo graph`.

    python -m experiments.speed.graph CORPUS_FILE DOCUMENT_COUNT...

The corpus is repeated with its letters permuted, so each copy adds new nodes and edges. That is the
worst case for memory, since real documents share names.
"""

import itertools
import random
import resource
import string
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

import ovo_jax
from ovo_jax import Document, files, formats


def iter_permuted_documents(documents: Sequence[Document]) -> Iterator[Document]:
    """Yields copies of `documents` without end, each with another permutation of the letters."""
    for seed in itertools.count():
        letters = "".join(random.Random(seed).sample(string.ascii_lowercase, 26))
        table = str.maketrans(string.ascii_letters, letters + letters.upper())
        for document in documents:
            copy = replace(
                document, id=f"{seed}/{document.id}", text=document.text.translate(table)
            )
            yield replace(copy, words=None, sentences=None, tags=None)  # As in predictions.


def main(corpus_path: str, *document_counts: str) -> None:
    """Prints the cost of writing GraphML for each of `document_counts`, in ascending order."""
    documents = ovo_jax.read(corpus_path)
    for count in sorted(map(int, document_counts)):
        with tempfile.TemporaryDirectory() as directory:
            copies = itertools.islice(iter_permuted_documents(documents), count)
            input_path = Path(directory, "documents.jsonl")
            files.write_text(input_path, formats.serialize_documents(copies))
            arguments = ["graph", str(input_path), f"--output={directory}/graph.graphml"]
            before = resource.getrusage(resource.RUSAGE_CHILDREN)
            subprocess.run([sys.executable, "-m", "ovo_jax", *arguments], check=True)
            after = resource.getrusage(resource.RUSAGE_CHILDREN)
        seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        print(f"{count} documents: {seconds:.1f} CPU seconds, {after.ru_maxrss / 1024:.0f} MiB")


if __name__ == "__main__":
    main(*sys.argv[1:])
