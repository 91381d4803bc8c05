"""Recognizes, by content, the CSV, HTML, GraphML and Turtle files that this package writes."""

import re

from ovo_jax import files
from ovo_jax.errors import InputError
from ovo_jax.formats.input_file import InputFile
from ovo_jax.formats.text_lines import iter_lines

TRIPLE_COLUMNS = (
    *("document", "head", "head_type", "relation", "tail", "tail_type", "score"),
    *("head_start", "head_end", "tail_start", "tail_end", "sentence", "metadata"),
    *("assertion", "model"),
)
NODE_COLUMNS = ("id", "name", "type", "mentions", "spellings")
EDGE_COLUMNS = (
    *("source", "target", "label", "count", "score", "sources"),
    *("assertion", "symmetric", "omitted_sources"),
)
NEO4J_NODE_COLUMNS = ("id:ID", "name", "type", "mentions:long", "spellings", ":LABEL")
NEO4J_EDGE_COLUMNS = (
    *(":START_ID", ":END_ID", ":TYPE", "id", "count:long", "score:double"),
    *("assertion", "symmetric:boolean", "sources"),
)
TURTLE_START = "@prefix ovo: <urn:ovo:> .\n"

_HEADERS = (
    *(TRIPLE_COLUMNS, NODE_COLUMNS, EDGE_COLUMNS, NEO4J_NODE_COLUMNS, NEO4J_EDGE_COLUMNS),
    # Earlier versions wrote only the first columns.
    *(TRIPLE_COLUMNS[:12], TRIPLE_COLUMNS[:13], NODE_COLUMNS[:4], EDGE_COLUMNS[:6]),
)
_PAGE_START = re.compile(
    r'<!DOCTYPE html>\s*<html lang="en">\s*<head>\s*(<meta [^>]*>\s*){2}'
    r"""<meta [^>]*"default-src 'none'; style-src 'unsafe-inline'[^">]*">\s*"""
    r"<title>[^<]*</title>\s*<style>\s*body \{ font: 15px/1\.5 system-ui"
)
_GRAPHML_START = re.compile(
    r'<\?xml version="1\.0" encoding="UTF-8"\?>\s*<graphml [^>]*>\s*'
    r'((<key [^>]*>\s*){,6}<key id="mentions" for="node"|<graph edgedefault="directed" />)'
)


def is_exported_file(path: files.PathLike) -> bool:
    """Whether the file at `path` starts like a table, a page or a graph that this package wrote."""
    try:
        prefix = InputFile.from_path(path).prefix
    except InputError:
        return False
    # A spreadsheet may have saved a table again with quotes or another delimiter.
    header = tuple(re.split("[,;\t]", next(iter_lines([prefix])).replace('"', "")))
    if header in _HEADERS or prefix.startswith(TURTLE_START):
        return True
    return bool(_PAGE_START.match(prefix) or _GRAPHML_START.match(prefix))
