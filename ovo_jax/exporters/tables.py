"""CSV exporters for spreadsheets: one row for each relation, graph node or graph edge."""

import csv
import io
import json
import logging
import re
from collections.abc import Iterable, Iterator

from ovo_jax import graph
from ovo_jax.exporters.content import ExportContent
from ovo_jax.formats.export_signatures import EDGE_COLUMNS, NODE_COLUMNS, TRIPLE_COLUMNS

logger = logging.getLogger(__name__)

_FORMULA_PREFIX = re.compile(r"\s*[=+\-@]|[\t\r]")
_MAX_CELL_LENGTH = 32_767  # Excel's limit, in UTF-16 code units.


def serialize_triples(content: ExportContent) -> Iterator[str]:
    """Yields a row for each statement in `content`, without merging any."""
    yield format_row(TRIPLE_COLUMNS)
    negated_count = 0
    for document in content.get_documents():
        statements = list(graph.iter_statements(document))
        negated_count += len(document.relations or ()) - len(statements)
        entities = document.entities or ()
        for relation, statement in statements:
            head, tail = entities[relation.head], entities[relation.tail]
            yield _format_guarded_row(
                *(document.id, document.get_entity_text(head), head.label, relation.label),
                *(document.get_entity_text(tail), tail.label, relation.score),
                *(head.start, head.end, tail.start, tail.end),
                " ".join(sentence.text for sentence in statement.sentences),
                json.dumps(document.metadata, ensure_ascii=False) if document.metadata else "",
                *(statement.assertion, statement.origin.model),
            )
    if negated_count:
        logger.info("%d negated statements have no row in the triples table.", negated_count)


def serialize_nodes(content: ExportContent) -> Iterator[str]:
    """Yields a row for each node of the graph of `content`."""
    yield format_row(NODE_COLUMNS)
    for node in content.graph.nodes:
        spellings = json.dumps(node.spellings, ensure_ascii=False)
        yield _format_guarded_row(node.id, node.name, node.type, node.mentions, spellings)


def serialize_edges(content: ExportContent) -> Iterator[str]:
    """Yields a row for each edge of the graph of `content`, with the sources that fit a cell."""
    yield format_row(EDGE_COLUMNS)
    truncated_count = 0
    for edge in content.graph.edges:
        sources, omitted_count = _fit_sources(edge)
        truncated_count += omitted_count > 0
        yield _format_guarded_row(
            *(edge.head.id, edge.tail.id, edge.label, len(edge.statements), edge.score, sources),
            *(edge.assertion, edge.symmetric, omitted_count),
        )
    if truncated_count:
        logger.warning(
            "%d edges have more sources than a spreadsheet cell holds: see `omitted_sources`. "
            "The triples table and the other graph formats have them all.",
            truncated_count,
        )


def format_row(cells: Iterable[object]) -> str:
    """Returns one line of RFC 4180 CSV. None is an empty cell."""
    csv.writer(buffer := io.StringIO()).writerow(cells)
    return buffer.getvalue()


def _fit_sources(edge: graph.Edge) -> tuple[str, int]:
    """Returns the first sources as JSON within _MAX_CELL_LENGTH, and the number of the others."""
    items, length = [], 0
    for source in edge.iter_sources():
        item = json.dumps(source, ensure_ascii=False)
        if (length := length + len(item.encode("utf-16-le")) // 2 + 2) > _MAX_CELL_LENGTH:
            break
        items.append(item)
    source_count = sum(len(statement.sentences) for statement in edge.statements)
    return f"[{', '.join(items)}]", source_count - len(items)


def _format_guarded_row(*cells: object) -> str:
    return format_row(map(_escape_formula, cells))


def _escape_formula(cell: object) -> object:
    """A spreadsheet would evaluate a cell such as =SUM(A1). An apostrophe keeps it as text."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA_PREFIX.match(cell) else cell
