"""Writes documents in any format, with the files that declare their labels."""

import logging
from collections.abc import Iterable
from pathlib import Path

from ovo_jax import files, formats
from ovo_jax.corpora.symmetry import find_symmetric_labels
from ovo_jax.documents import Document
from ovo_jax.formats import types_file
from ovo_jax.formats.conversion import Conversion
from ovo_jax.formats.overwriting import require_replaceable
from ovo_jax.formats.schema_file import AnnotationSchema
from ovo_jax.formats.spec import FormatSpec

logger = logging.getLogger(__name__)


def write_corpus(
    output: Path,
    documents: Iterable[Document],
    spec: FormatSpec,
    schema: AnnotationSchema,
    *,
    symmetric_labels: Iterable[str] = (),
    drop: bool = False,
    overwrite: bool = False,
) -> None:
    """Writes documents atomically, and logs what the format omits.

    Args:
        output: The file to write, or a new directory for a directory format.
        documents: The documents.
        spec: The output format.
        schema: The labels to declare, besides those of `documents`.
        symmetric_labels: The relations without a direction, among those that `schema` lacks.
        drop: Whether the entities and relations that the format cannot represent may be omitted.
        overwrite: Whether the annotations in an existing `output` may be lost.

    Raises:
        InputError: If there is no document, or labels would be lost without `drop` or `overwrite`.
    """
    conversion = Conversion(spec, drop=drop)
    conversion.require_supported_labels(schema)
    outputs = conversion.convert_documents(documents)
    if output.is_file() and not overwrite:
        with files.write_file_atomically(output) as temporary_path:
            formats.write(temporary_path, outputs, spec.name)
            require_replaceable(output, temporary_path)
    else:
        formats.write(output, outputs, spec.name)

    schema = schema.add_labels(conversion.build_schema(symmetric_labels))
    if spec.write_schema:
        spec.write_schema(output, schema)
        if not schema.entities:
            logger.warning("The configuration has no labels. Pass --schema=FILE to declare them.")
    if set(schema.symmetric_labels) != schema.relations.keys() & find_symmetric_labels(output):
        types_path = types_file.get_sidecar_path(output)
        types_file.write_symmetric_labels(types_path, schema.symmetric_labels)
        logger.info("Wrote the symmetric relations to %s.", types_path)
    conversion.warn_about_losses()
    logger.info("Wrote %d documents to %s.", conversion.document_count, output)
