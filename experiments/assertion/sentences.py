"""Scores the marks on model-labelled sentences. It takes a second.

python -m experiments.assertion.sentences experiments/assertion/test.tsv

Each line has a mark, a tab and a sentence. In the sentence, [ ] encloses each of the relation's two
arguments, and { } any other entity.
"""

import argparse
import collections
import re
import typing
from pathlib import Path

from ovo_jax.documents import Assertion, Document, Entity, Relation
from ovo_jax.documents.assertion import mark_assertions

_ENTITY = re.compile(r"[\[{]([^\]}]+)[\]}]")


def parse_sentence(markup: str) -> Document:
    """Returns a document with one unmarked relation, between the two [arguments] of `markup`."""
    entities, argument_indices = [], []
    for index, match in enumerate(_ENTITY.finditer(markup)):
        start = match.start() - 2 * index
        entities.append(Entity(start, start + len(match[1]), "Entity"))
        if match[0].startswith("["):
            argument_indices.append(index)
    head, tail = argument_indices
    relations = (Relation(head, tail, "RELATED"),)
    return Document(text=_ENTITY.sub(r"\1", markup), entities=tuple(entities), relations=relations)


def classify_sentence(markup: str) -> str:
    """Returns the mark that the rules give to the relation of `markup`."""
    (relation,) = mark_assertions(parse_sentence(markup)).relations or ()
    return relation.assertion


def read_examples(path: Path) -> list[list[str]]:
    """Returns the expected mark and the sentence of each line."""
    return [line.split("\t") for line in path.read_text(encoding="utf-8").splitlines()]


def main() -> None:
    """Prints each error, and then the confusion matrix with precision and recall."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    counts = collections.Counter[tuple[str, str]]()
    for expected, markup in read_examples(parser.parse_args().path):
        actual = classify_sentence(markup)
        counts[expected, actual] += 1
        if actual != expected:
            print(f"{expected}, marked {actual}: {markup}")
    marks = typing.get_args(Assertion)
    print(f"\n| Label | {' | '.join(f'Marked {mark}' for mark in marks)} | Precision | Recall |")
    for mark in marks:
        row = [counts[mark, actual] for actual in marks]
        precision = counts[mark, mark] / max(1, sum(counts[other, mark] for other in marks))
        recall = counts[mark, mark] / max(1, sum(row))
        print(f"| {mark} | {' | '.join(map(str, row))} | {precision:.0%} | {recall:.0%} |")
    print(f"\n{sum(counts[mark, mark] for mark in marks)} of {counts.total()} are correct.")


if __name__ == "__main__":
    main()
