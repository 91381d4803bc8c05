"""The schema file: the labels to annotate, with descriptions, argument types and symmetry."""

import json
from collections.abc import Iterable
from typing import Any

import msgspec
import yaml
from msgspec.structs import replace

from ovo_jax import files
from ovo_jax.documents import Schema, match_label_case, normalize_label
from ovo_jax.documents.normalization import fold_case
from ovo_jax.errors import InputError, make_unknown_choice_error

_EXAMPLE = "entities: {Drug: A medicine, Disease: An illness}, relations: {TREATS: {head: Drug}}"
_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}


class RelationType(msgspec.Struct, frozen=True):
    """The definition of a relation label.

    Attributes:
        description: What it means.
        head: The entity labels that its subject may have. Empty allows all.
        tail: The same for its object.
        symmetric: Whether it has no direction.
    """

    description: str = ""
    head: tuple[str, ...] = ()
    tail: tuple[str, ...] = ()
    symmetric: bool = False

    def allows_arguments(self, head_label: str, tail_label: str) -> bool:
        """Whether it may join entities with these labels. A symmetric one takes either order."""
        orders = [(head_label, tail_label), (tail_label, head_label)][: 1 + self.symmetric]
        return any(
            head in (self.head or [head]) and tail in (self.tail or [tail]) for head, tail in orders
        )


class AnnotationSchema(msgspec.Struct, frozen=True):
    """The labels that a person or a language model may assign.

    Attributes:
        entities: The description of each entity label, which may be empty.
        relations: The definition of each relation label.
    """

    entities: dict[str, str] = {}
    relations: dict[str, RelationType] = {}

    @property
    def symmetric_labels(self) -> tuple[str, ...]:
        """The relation labels that have no direction."""
        return tuple(label for label, relation in self.relations.items() if relation.symmetric)

    def add_labels(self, schema: Schema) -> "AnnotationSchema":
        """Returns a copy that also has the labels of `schema`, without descriptions."""
        relations = {
            label: RelationType(symmetric=label in schema.symmetric) for label in schema.relations
        }
        entities = dict.fromkeys(schema.entities, "")
        return AnnotationSchema(entities | self.entities, relations | self.relations)


def read_schema(path: files.PathLike) -> AnnotationSchema:
    """Reads a schema file. A SpERT types file is one too.

    Args:
        path: A YAML file, or a JSON file named *.json.

    Returns:
        The schema. Keys and argument types are matched regardless of letter case.

    Raises:
        InputError: If the file is unreadable or invalid.
    """
    text = files.read_text(path)
    try:
        if files.get_suffix(path) == ".json":
            return _parse_schema(json.loads(text, object_pairs_hook=_build_mapping))
        return _parse_schema(yaml.load(text, _SchemaLoader))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: invalid JSON: {error.msg}.") from None
    except yaml.MarkedYAMLError as error:
        line_number = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(
            f"{path}:{line_number}: invalid YAML: {error.problem}. Indent with spaces, and quote "
            "a description that contains a colon."
        ) from None
    except (InputError, yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None


class _SchemaLoader(yaml.BaseLoader):
    """Every scalar is a string, so NO and 1 are labels. A repeated key is an error."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        return _build_mapping(self.construct_pairs(node, deep))


def _build_mapping(pairs: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    mapping, folded_keys = {}, set()
    for key, value in pairs:
        if not isinstance(key, str) or not (name := normalize_label(key)):
            raise InputError(f"{key!r} is not a valid name. A schema looks like {{{_EXAMPLE}}}.")
        if fold_case(name) in folded_keys:
            raise InputError(f"{name!r} occurs twice, ignoring letter case. Keep one.")
        folded_keys.add(fold_case(name))
        mapping[name] = value
    return mapping


def _parse_schema(content: Any) -> AnnotationSchema:
    if not isinstance(content, dict):
        raise InputError(f"expected a mapping such as {{{_EXAMPLE}}}.")
    sections = _normalize_keys(content, "section", ["entities", "relations"])
    entities = {
        label: _parse_definition(label, value, [])["description"]
        for label, value in _parse_labels("entities", sections.get("entities")).items()
    }
    if not entities:
        raise InputError(f"`entities` is empty. A schema looks like {{{_EXAMPLE}}}.")
    relations = {
        label: _parse_relation(label, value, entities)
        for label, value in _parse_labels("relations", sections.get("relations")).items()
    }
    return AnnotationSchema(entities, relations)


def _normalize_keys(mapping: dict[str, Any], kind: str, names: list[str]) -> dict[str, Any]:
    fields = {key.lower(): value for key, value in mapping.items()}
    if unknown_names := fields.keys() - set(names):
        raise make_unknown_choice_error(kind, min(unknown_names), names)
    return fields


def _parse_labels(name: str, value: Any) -> dict[str, Any]:
    """Accepts a mapping by label, a list of labels or of such mappings, or "A, B"."""
    if isinstance(value, dict):
        return value
    items = value.split(",") if isinstance(value, str) and value else value or []
    if not isinstance(items, list):
        raise InputError(f"`{name}` is {value!r}, but must list labels.")
    return _build_mapping(
        pair for item in items for pair in (item.items() if type(item) is dict else [(item, "")])
    )


def _parse_definition(label: str, value: Any, other_names: list[str]) -> dict[str, Any]:
    """`verbose` is SpERT's description, and its `short` is not used."""
    names = ["description", *other_names, "verbose", "short"]
    fields = value if isinstance(value, dict) else {"description": value}
    fields = _normalize_keys(fields, f"key of {label}", names)
    description = fields.get("description") or fields.get("verbose") or ""
    if not isinstance(description, str):
        raise InputError(f"the description of {label} must be a string, or a mapping of keys.")
    return fields | {"description": " ".join(description.split())}


def _parse_relation(label: str, value: Any, entities: dict[str, str]) -> RelationType:
    fields = _parse_definition(label, value, ["head", "tail", "symmetric"])
    symmetric = _BOOLEANS.get(str(fields.get("symmetric") or False).lower())
    if symmetric is None:
        raise InputError(f"`symmetric` of {label} must be true or false.")
    relation = RelationType(fields["description"], symmetric=symmetric)
    for role in ("head", "tail"):
        types = tuple(match_label_case(t, entities) for t in _parse_labels(role, fields.get(role)))
        if unknown_types := set(types) - entities.keys():
            raise make_unknown_choice_error(f"{role} type of {label}", min(unknown_types), entities)
        relation = replace(relation, **{role: types})
    return relation
