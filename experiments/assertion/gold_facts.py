"""Counts the gold relations that the rules mark as negated or hedged, and times the rules.

python -m experiments.assertion.gold_facts scierc conll04 --sources=DIR
"""

import argparse
import collections
import time

import tabulate

from ovo_jax import corpora
from ovo_jax.documents.assertion import mark_assertions


def measure_corpus(name: str, sources: str | None) -> dict[str, str]:
    """Returns the table row of the corpus `name`, over its train, dev and test splits."""
    corpus = corpora.resolve_corpus(name, sources=sources)
    splits = [split for split in ("train", "dev", "test") if split in corpus.splits]
    documents = [d for split in splits for d in corpus.read(split) if d.relations is not None]
    start_time = time.process_time()
    relations = [r for document in documents for r in mark_assertions(document).relations or ()]
    cpu_seconds = time.process_time() - start_time
    counts = collections.Counter(relation.assertion for relation in relations)
    word_count = sum(len(document.text.split()) for document in documents)
    return {
        "Corpus": name,
        "Gold relations": f"{len(relations):,}",
        "Negated": f"{counts['negated'] / len(relations):.1%}",
        "Hedged": f"{counts['hedged'] / len(relations):.1%}",
        "Words per CPU second": f"{round(word_count / cpu_seconds, -4):,.0f}",
    }


def main() -> None:
    """Prints a row for each corpus."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--sources")
    options = parser.parse_args()
    rows = [measure_corpus(name, options.sources) for name in options.names]
    print(tabulate.tabulate(rows, "keys", "github", disable_numparse=True))


if __name__ == "__main__":
    main()
