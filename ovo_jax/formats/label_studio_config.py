"""The labeling configuration of a Label Studio project for the tasks that this package writes."""

import logging
from pathlib import Path
from xml.etree import ElementTree

from ovo_jax import files
from ovo_jax.formats import types_file
from ovo_jax.formats.schema_file import AnnotationSchema

logger = logging.getLogger(__name__)

CONFIG_SUFFIX = ".config.xml"

_GENERATED_COMMENT = " Written by ovo, which replaces this file unless this comment is removed. "


def write_config(tasks_path: Path, schema: AnnotationSchema) -> None:
    """Writes NAME.config.xml for the labels in `schema`, beside the NAME.json at `tasks_path`."""
    path = types_file.get_sidecar_path(tasks_path, CONFIG_SUFFIX)
    if path.exists() and _GENERATED_COMMENT not in files.read_text(path):
        logger.warning("%s is kept, and may lack labels. Delete it to have it written.", path)
        return
    view = ElementTree.Element("View")
    view.append(ElementTree.Comment(_GENERATED_COMMENT))
    if schema.relations:
        relations = ElementTree.SubElement(view, "Relations", choice="multiple")
        for label in schema.relations:
            ElementTree.SubElement(relations, "Relation", value=label)
    labels = ElementTree.SubElement(view, "Labels", name="label", toName="text")
    for label, description in schema.entities.items():
        hint = {"hint": description} if description else {}
        ElementTree.SubElement(labels, "Label", {"value": label, **hint})
    ElementTree.SubElement(view, "Text", name="text", value="$text")
    ElementTree.indent(view)
    files.write_text(path, [ElementTree.tostring(view, encoding="unicode"), "\n"])
    logger.info("Wrote the labeling configuration to %s.", path)
