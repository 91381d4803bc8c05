"""Counts the marks that the English rules give to translated messages, where none is expected.

python -m experiments.assertion.languages /usr/share/locale

Each message of a gettext catalog gets one relation, from its first word to its last.
"""

import argparse
import gettext
import re
from pathlib import Path

from ovo_jax.documents import Document, Entity, Relation
from ovo_jax.documents.assertion import mark_assertions

_LANGUAGES = "ca cs da de es fi fr hu id it ja nl pl pt pt_BR ro ru sv tl tr vi zh_CN"
_MIN_WORD_COUNT = 6
_MAX_MESSAGE_COUNT = 1500  # For each language.


def read_messages(directory: Path) -> list[str]:
    """Returns an even sample of the one-line translations in the catalogs under `directory`."""
    messages: set[str] = set()
    for path in directory.glob("LC_MESSAGES/*.mo"):
        with path.open("rb") as file:
            try:
                catalog = gettext.GNUTranslations(file)._catalog  # type: ignore[attr-defined]
            except (ValueError, IndexError):  # gettext rejects its header.
                continue
        messages.update(text.strip() for source, text in catalog.items() if text != source)
    lines = sorted(m for m in messages if "\n" not in m and len(m.split()) >= _MIN_WORD_COUNT)
    return lines[:: len(lines) // _MAX_MESSAGE_COUNT + 1]


def classify_message(text: str) -> str:
    """Returns the mark of a relation between the first and the last word of `text`."""
    first, *_, last = (Entity(*match.span(), "Word") for match in re.finditer(r"\S+", text))
    document = Document(text=text, entities=(first, last), relations=(Relation(0, 1, "RELATED"),))
    (relation,) = mark_assertions(document).relations or ()
    return relation.assertion


def main() -> None:
    """Prints each marked message, and the totals."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    directory = parser.parse_args().directory
    messages = [m for language in _LANGUAGES.split() for m in read_messages(directory / language)]
    marks = list(map(classify_message, messages))
    for mark, message in zip(marks, messages, strict=True):
        if mark != "asserted":
            print(f"{mark}: {message}")
    print(f"{marks.count('negated')} negated and {marks.count('hedged')} hedged of {len(marks)}.")


if __name__ == "__main__":
    main()
