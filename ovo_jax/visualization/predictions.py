"""Documents with their entities, relation arcs and graph, as a page or as notebook output."""

from collections.abc import Callable, Iterable, Iterator

from ovo_jax.documents import Document
from ovo_jax.graph import KnowledgeGraph
from ovo_jax.visualization.annotated import (
    SentenceLayout,
    assign_hues,
    find_sentence_starts,
    lay_out_sentences,
)
from ovo_jax.visualization.coreference import CoreferentEntity, list_coreferent_entities
from ovo_jax.visualization.explorer import build_explorer_variables
from ovo_jax.visualization.rendering import render_template


def render_page(
    get_documents: Callable[[], Iterable[Document]], graph: KnowledgeGraph
) -> Iterator[str]:
    """Renders an interactive graph, and then each annotated text.

    Args:
        get_documents: Returns the gold or predicted documents. It is called twice.
        graph: Their graph.

    Returns:
        The HTML, in chunks.
    """
    hues = assign_hues(get_documents())
    documents = ((document, *_lay_out_document(document)) for document in get_documents())
    variables = build_explorer_variables(graph)
    return render_template("predictions", hues=hues, documents=documents, **variables)


def render_fragment(document: Document) -> str:
    """Renders `document` for a notebook. Its graph is a page in a sandboxed frame."""
    hues, graph = assign_hues([document]), KnowledgeGraph.from_documents([document])
    graph_page = None
    if graph.edges:
        variables = build_explorer_variables(graph)
        graph_page = "".join(render_template("explorer", hues=hues, **variables))
    layout = _lay_out_document(document)
    return "".join(render_template("fragment", hues=hues, layout=layout, graph_page=graph_page))


def _lay_out_document(document: Document) -> tuple[list[SentenceLayout], list[CoreferentEntity]]:
    sentences = lay_out_sentences(document, find_sentence_starts(document))
    return sentences, list_coreferent_entities(document)
