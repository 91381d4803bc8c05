"""Merges the entities of many documents into nodes."""

import collections
import hashlib
import sys

from msgspec import Struct

from ovo_jax.documents import Document
from ovo_jax.documents.coreference import normalize_name
from ovo_jax.graph.aliases import Aliases
from ovo_jax.graph.entity_names import list_spellings, resolve_entity_names
from ovo_jax.graph.names import compute_name_key, is_proper_noun_type


class Node(Struct, gc=False):
    """The entities that denote one thing.

    Attributes:
        id: A digest of `type` and of the key of `name`.
        name: Its name in the aliases, or else its most frequent unabbreviated spelling.
        type: Its entity type.
        mentions: The number of its mentions.
        spellings: The distinct texts of its mentions, the most frequent first.
    """

    id: str
    name: str
    type: str
    mentions: int = 0
    spellings: tuple[str, ...] = ()


def compute_id(prefix: str, *parts: str) -> str:
    """Returns `prefix` and a 64-bit digest of `parts` in hexadecimal."""
    encoded_parts = "\0".join(parts).encode(errors="surrogatepass")
    return prefix + hashlib.blake2b(encoded_parts, digest_size=8).hexdigest()


def compute_node_id(name: str, entity_type: str) -> str:
    """Returns the id of the node with `name` and `entity_type`, which is the same in any graph."""
    key = compute_name_key(name, keep_plural=is_proper_noun_type(entity_type))
    return compute_id("n", key, entity_type)


class NodeMerger:
    """Collects entities in groups with the same caseless name and type, then merges the groups."""

    def __init__(self, aliases: Aliases) -> None:
        self._aliases = aliases
        self._group_indices: dict[tuple[str, str], int] = {}
        # Both count mentions by (group index, text). A dict for each group would take more memory.
        self._name_counts = collections.Counter[tuple[int, str]]()
        self._spelling_counts = collections.Counter[tuple[int, str]]()
        self._groups_by_short_form = collections.defaultdict[tuple[str, str], set[int]](set)

    def add_entities(self, document: Document) -> list[int]:
        """Adds the entities of `document`, and returns the group index of each."""
        spellings = [list_spellings(document, entity) for entity in document.entities or ()]
        names = resolve_entity_names(document, spellings, self._aliases)
        indices = []
        for (name, entity_type, short_form), entity_spellings in zip(names, spellings, strict=True):
            group = normalize_name(name), sys.intern(entity_type)
            indices.append(index := self._group_indices.setdefault(group, len(self._group_indices)))
            self._name_counts[index, name] += len(entity_spellings)
            for spelling in entity_spellings:
                self._spelling_counts[index, spelling] += 1
            if short_form is not None:
                short_key = compute_name_key(short_form, keep_case=True)
                self._groups_by_short_form[short_key, entity_type].add(index)
        return indices

    def merge_groups(self) -> list[Node]:
        """Returns the node of each group index, and releases the collected entities."""
        types = [entity_type for _, entity_type in self._group_indices]
        self._group_indices.clear()
        self._aliases.warn_about_unknown_types(set(types))
        nodes = self._expand_abbreviations(self._create_nodes(types))
        spellings_by_id = collections.defaultdict[str, list[tuple[str, int]]](list)
        while self._spelling_counts:
            (index, spelling), count = self._spelling_counts.popitem()
            nodes[index].mentions += count
            spellings_by_id[nodes[index].id].append((spelling, count))
        for node in nodes:
            counts = collections.Counter[str]()
            for spelling, count in spellings_by_id.pop(node.id, ()):
                counts[spelling] += count
            node.spellings += tuple(sorted(counts, key=lambda text: (-counts[text], text)))
        return nodes

    def _create_nodes(self, types: list[str]) -> list[Node]:
        """Groups share a node if their most frequent names have the same key."""
        counts = self._name_counts
        node_by_id: dict[str, Node] = {}
        node_by_group: dict[int, Node] = {}
        # Ties are broken by the text, so that the order of the documents has no effect.
        for index, name in sorted(counts, key=lambda item: (counts[item], item[1]), reverse=True):
            if index not in node_by_group:
                node_id = compute_node_id(name, types[index])
                node = node_by_id.setdefault(node_id, Node(node_id, name, types[index]))
                node_by_group[index] = node
        counts.clear()
        return [node_by_group[index] for index in range(len(types))]

    def _expand_abbreviations(self, nodes: list[Node]) -> list[Node]:
        """Merges a short form that its document does not define, if the others agree on it."""
        replacements = {}
        node_by_id = {node.id: node for node in nodes}
        for (short_key, entity_type), indices in self._groups_by_short_form.items():
            node = node_by_id.get(compute_node_id(short_key, entity_type))
            if (
                node is not None
                and compute_name_key(node.name, keep_case=True) == short_key
                and self._aliases.get_name(node.name, entity_type) is None
                and len({nodes[index].id for index in indices}) == 1
            ):
                replacements[node.id] = nodes[min(indices)]
        return [replacements.get(node.id, node) for node in nodes]
