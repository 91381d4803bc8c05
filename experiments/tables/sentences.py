"""Splits annotated documents into sentences, to score a model without their context."""

from collections.abc import Iterator

from ovo_jax.documents import Document, Entity, Mention, Relation


def split_into_sentences(document: Document) -> Iterator[Document]:
    """Yields each sentence with at least two entities, and all the facts between those."""
    for sentence_index, (start, end) in enumerate(document.sentences or ()):
        entities: dict[int, Entity] = {}
        for index, entity in enumerate(document.entities or ()):
            spans = [(s - start, e - start) for s, e in entity.spans if start <= s and e <= end]
            if spans:
                mentions = tuple(Mention(*span) for span in spans)
                entities[index] = Entity(*spans[0], entity.label, mentions=mentions)
        if len(entities) < 2:
            continue
        new_indices = {index: new_index for new_index, index in enumerate(entities)}
        words = ((s - start, e - start) for s, e in document.words or () if start <= s and e <= end)
        yield Document(
            id=f"{document.id}/{sentence_index}",
            text=document.text[start:end],
            words=tuple(words),
            sentences=((0, end - start),),
            entities=tuple(entities.values()),
            relations=tuple(
                Relation(new_indices[relation.head], new_indices[relation.tail], relation.label)
                for relation in document.relations or ()
                if relation.head in entities and relation.tail in entities
            ),
        )
