"""Names the entities of one document, using its coreference and the abbreviations it defines."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ovo_jax.documents import Document, Entity
from ovo_jax.graph.abbreviations import iter_definitions
from ovo_jax.graph.aliases import Aliases
from ovo_jax.graph.names import (
    clean_name,
    compute_name_key,
    find_numbers_and_signs,
    is_proper_noun_type,
)

_ANAPHOR = re.compile(
    r"([Ii]ts?|[Tt]he[ym]|[Tt]heir|[Hh]e|[Hh]i[ms]|[Ss]he|[Hh]er|which|who|ones?|former|latter)$"
    r"|([Tt]his|[Tt]hat|[Tt]h[eo]se|[Oo]ur|[Ss]uch)($| [a-z])"
)
_ANAPHOR_TYPE = "generic"  # SciERC's label for "this method" and "it".
_NAME_WITH_PARENTHESIS = re.compile(r"([^()]+)\(([^()]+)\)")
_NON_LETTERS = re.compile(r"[\W\d_]+")


class EntityName(NamedTuple):
    """The name and type of the node that an entity belongs to.

    Attributes:
        name: The name, with aliases applied and abbreviations expanded.
        type: The entity type.
        short_form: The abbreviation that the document defines for `name`, if any.
    """

    name: str
    type: str
    short_form: str | None = None


def list_spellings(document: Document, entity: Entity) -> list[str]:
    """Returns the cleaned text of each mention of `entity`, starting with `start:end`."""
    other_spans = [span for span in entity.spans if span != (entity.start, entity.end)]
    texts = [document.get_entity_text(entity), *(document.text[a:b] for a, b in other_spans)]
    return list(map(clean_name, texts))


def resolve_entity_names(
    document: Document, spellings: Sequence[Sequence[str]], aliases: Aliases
) -> list[EntityName]:
    """Gives all the entities of a document that denote the same thing the same name.

    Args:
        document: A gold or predicted document.
        spellings: The result of `list_spellings` for each of its entities.
        aliases: The user's names, which take precedence over the document's abbreviations.

    Returns:
        A name for each entity.
    """
    entities = document.entities or ()
    names = [
        EntityName(_select_spelling(entity_spellings, entity.label), entity.label)
        for entity, entity_spellings in zip(entities, spellings, strict=True)
    ]
    _apply_clusters(document, names)
    abbreviations = _Abbreviations(document)

    def resolve_name(name: EntityName) -> EntityName:
        if aliases.get_name(name.name, name.type) is None:
            name = abbreviations.expand_name(name)
        return name._replace(name=aliases.get_name(name.name, name.type) or name.name)

    resolved_names = {name: resolve_name(name) for name in set(names)}
    return [resolved_names[name] for name in names]


class _Abbreviations:
    """The abbreviations that one document defines. One that has two long forms is not used."""

    def __init__(self, document: Document) -> None:
        starts = {start for entity in document.entities or () for start, _ in entity.spans}
        self._long_forms: dict[str, dict[str, str]] = {}
        self._short_forms: dict[str, str] = {}
        for short_form, long_form in iter_definitions(document.text, starts):
            long_key = compute_name_key(long_form)
            short_key = compute_name_key(short_form, keep_case=True)
            self._long_forms.setdefault(short_key, {}).setdefault(long_key, long_form)
            self._short_forms[long_key] = short_form

    def expand_name(self, name: EntityName) -> EntityName:
        """Replaces a short form, or a whole definition, by the long form."""
        if not self._long_forms:
            return name
        text = name.name
        if match := _NAME_WITH_PARENTHESIS.fullmatch(text):
            outer, inner = map(str.strip, match.groups())
            if self._get_long_forms(inner):
                text = outer
            elif compute_name_key(inner) in self._get_long_forms(outer):
                text = inner
        if len(long_forms := self._get_long_forms(text)) == 1:
            (text,) = long_forms.values()
        return EntityName(text, name.type, self._short_forms.get(compute_name_key(text)))

    def _get_long_forms(self, short_form: str) -> dict[str, str]:
        return self._long_forms.get(compute_name_key(short_form, keep_case=True), {})


def _select_spelling(spellings: Sequence[str], entity_type: str) -> str:
    """Returns the first that is no anaphor or, for "Curie", a later "Marie Curie"."""
    first = next((spelling for spelling in spellings if not _ANAPHOR.match(spelling)), spellings[0])
    if " " in first or not is_proper_noun_type(entity_type):
        return first
    return next((spelling for spelling in spellings if first in spelling.split()[1:]), first)


def _apply_clusters(document: Document, names: list[EntityName]) -> None:
    """Gives the entities of each coreference cluster the name of the first that is no anaphor."""
    indices_by_span: dict[tuple[int, int], list[int]] = {}
    for index, entity in enumerate(document.entities or () if document.clusters else ()):
        for span in entity.spans:
            indices_by_span.setdefault(span, []).append(index)
    for cluster in document.clusters or ():
        indices = [index for span in sorted(cluster) for index in indices_by_span.get(span, ())]
        if indices:
            representative = min((names[index] for index in indices), key=_is_anaphor)
            for index in indices:
                if not _differs_only_in_numbers(names[index].name, representative.name):
                    names[index] = representative


def _is_anaphor(name: EntityName) -> bool:
    return name.type.casefold() == _ANAPHOR_TYPE or _ANAPHOR.match(name.name) is not None


def _differs_only_in_numbers(first: str, second: str) -> bool:
    first_letters, second_letters = (
        _NON_LETTERS.sub("", compute_name_key(name)) for name in (first, second)
    )
    has_equal_numbers = find_numbers_and_signs(first) == find_numbers_and_signs(second)
    return first_letters == second_letters and not has_equal_numbers
