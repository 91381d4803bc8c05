"""Label Studio's JSON export of a text project: tasks, with labeled regions and relations."""

import functools
import logging
import re
import statistics
import urllib.parse
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath

import msgspec
from msgspec.structs import replace

from ovo_jax import files
from ovo_jax.documents import Document, Provenance
from ovo_jax.errors import InputError
from ovo_jax.formats import label_studio_config, label_studio_results, offsets, review
from ovo_jax.formats.capabilities import FormatCapabilities
from ovo_jax.formats.input_file import InputFile
from ovo_jax.formats.json_records import Fields, get_metadata, get_record_id, serialize_json_array
from ovo_jax.formats.label_studio_results import Region
from ovo_jax.formats.record_reader import parse_records
from ovo_jax.formats.spec import FormatSpec, ReadOptions
from ovo_jax.formats.spool import open_spool

logger = logging.getLogger(__name__)

# The value of a field that a <Text valueType="url"> tag loads.
_TEXT_LOCATION = re.compile(r"/data/(upload|local-files)/.+|[a-z][a-z0-9-]*://\S+")
# The keys of a task's `meta`.
_RELATIONS_ANNOTATED = "relations_annotated"
_PROVENANCE = "ovo_provenance"


class _Annotation(msgspec.Struct):
    result: list[Fields] | None = None
    was_cancelled: bool = False
    ground_truth: bool = False
    updated_at: str | None = None
    parent_prediction: int | None = None
    lead_time: float | None = None

    @property
    def is_copied_prediction(self) -> bool:
        """Whether "Create Annotations From Predictions" made it. The editor sets `lead_time`."""
        return self.parent_prediction is not None and not (self.lead_time or self.ground_truth)


class _Task(msgspec.Struct):
    data: Fields
    annotations: list[_Annotation] | None = None
    completions: list[_Annotation] | None = None  # The former name of `annotations`.
    predictions: list[_Annotation | int] | None = None  # An export may have only their ids.
    meta: Fields | None = None


def _read_documents(file: InputFile, options: ReadOptions) -> Iterator[Document]:
    records, use_predictions = file.iter_json_records(), False
    if options.predicted:
        buffered_records = list(records)
        use_predictions = any(record.fields.get("predictions") for record in buffered_records)
        records = iter(buffered_records)
    parse_task = functools.partial(
        _parse_task, use_predictions=use_predictions, directory=file.path and file.path.parent
    )
    # A task without an annotation is unlabeled even if it has predictions.
    documents = parse_records(records, parse_task, file, replace(options, is_format_detected=False))
    if use_predictions and options.gold is not None:
        # The gold side omits the tasks that nobody annotated, which may have predictions.
        gold_texts = {document.text for document in options.gold}
        return (document for document in documents if document.text in gold_texts)
    return documents if options.keep_unannotated else _skip_unannotated(documents, file)


def _skip_unannotated(documents: Iterable[Document], file: InputFile) -> Iterator[Document]:
    """Skips the tasks without an annotation, unless no task has one."""
    has_annotations = False
    with open_spool() as unannotated:
        for document in documents:
            if document.entities is None:
                unannotated.append(document)
            else:
                has_annotations = True
                yield document
        if not has_annotations:
            yield from unannotated
        elif count := len(unannotated):
            logger.warning("%s: %d tasks have no annotation, and are skipped.", file.name, count)


def _parse_task(
    fields: Fields, options: ReadOptions, *, use_predictions: bool, directory: Path | None
) -> Document:
    task = msgspec.convert(fields, _Task, strict=False)
    task_id = get_record_id(task.data) or get_record_id(fields)
    selected = _select_prediction(task) if use_predictions else _select_annotation(task, task_id)
    results = (selected and selected.result) or []
    regions = label_studio_results.list_regions(results)
    text_field = _select_text_field(task.data, regions, options.offset_unit)
    text = _load_text(text_field, task.data[text_field], regions, directory)
    metadata = get_metadata(fields["data"], {"id", text_field})
    if selected is None:
        return Document(id=task_id, text=text, metadata=metadata)
    entities, relations = label_studio_results.parse_results(
        text, results, regions, options.offset_unit
    )
    meta = task.meta or {}
    has_relations = relations or meta.get(_RELATIONS_ANNOTATED, True)
    document = Document(
        id=task_id,
        text=text,
        entities=entities,
        relations=relations if has_relations else None,
        metadata=metadata,
    )
    provenance = msgspec.convert(meta.get(_PROVENANCE), Provenance | None)
    if use_predictions:
        return replace(document, provenance=provenance)
    if selected.is_copied_prediction:
        return replace(document, provenance=provenance or review.UNKNOWN_RUN)
    # A region that a person accepted keeps the score of its prediction.
    return document if options.predicted else review.mark_reviewed(document)


def _select_annotation(task: _Task, task_id: str) -> _Annotation | None:
    """Of several annotations, selects the ground truth, or else the most recently updated."""
    annotations = [a for a in task.annotations or task.completions or () if not a.was_cancelled]
    if not annotations:
        return None
    annotations = [a for a in annotations if not a.is_copied_prediction] or annotations
    selected = max(reversed(annotations), key=lambda a: (a.ground_truth, a.updated_at or ""))
    if len(annotations) > 1 and not selected.ground_truth:
        logger.warning("Task %s has %d annotations. The latest is read.", task_id, len(annotations))
    return selected


def _select_prediction(task: _Task) -> _Annotation:
    """Selects the most recently updated prediction. Its annotations are never a substitute."""
    predictions = [item for item in task.predictions or () if isinstance(item, _Annotation)]
    if task.predictions and not predictions:
        raise InputError(
            "its `predictions` are only ids. Export them with their results, or remove the field "
            "to score the annotations."
        )
    return max(reversed(predictions), key=lambda p: p.updated_at or "", default=_Annotation())


def _select_text_field(data: Fields, regions: Sequence[Region], unit: str | None) -> str:
    """Only the project's settings record which field is displayed, so the regions determine it."""
    tag_names = {str(region.to_name).lower() for region in regions}
    names = sorted(name for name, value in data.items() if isinstance(value, str))
    if not names or len(tag_names) > 1:
        raise InputError("its `data` must have one text. Label one field of each task.")

    def rank_field(name: str) -> tuple[int, ...]:
        text = data[name]
        spans = label_studio_results.resolve_regions(text, regions, unit)
        boundaries = [offset for span in spans if span for offset in span]
        return (
            None not in spans,
            name in tag_names,
            name == "text",
            sum(not offsets.is_inside_word(text, offset) for offset in boundaries),
            len(text),
        )

    return names[0] if len(names) == 1 else max(names, key=rank_field)


def _load_text(name: str, value: str, regions: Sequence[Region], directory: Path | None) -> str:
    """If `value` is the location of the text, reads the file of that name beside the export."""
    if not _TEXT_LOCATION.fullmatch(value):
        return value
    is_quoted = any(region.value.text and region.value.text in value for region in regions)
    if is_quoted or not (regions or value.startswith("/") or value.lower().endswith(".txt")):
        return value
    location = value if "local-files" in value else value.split("?")[0]
    file_name = PurePosixPath(urllib.parse.unquote(location).replace("?d=", "/")).name
    if directory is None or not (directory / file_name).is_file():
        raise InputError(
            f"`data.{name}` is a path ({value[:80]!r}), and the export does not contain its text. "
            f"Copy {file_name} into the export's directory, or replace the path by the text."
        )
    return files.read_text(directory / file_name)


def _build_record(document: Document) -> Fields:
    """Targets `label_studio_config`. A model's labels are a prediction, never an annotation."""
    # Label Studio renumbers tasks on import, but preserves `data`.
    data: Fields = {"text": document.text, "id": document.id}
    has_conflict = any(name.lower() in (*data, "metadata") for name in document.metadata)
    data |= {"metadata": document.metadata} if has_conflict else document.metadata
    task: Fields = {"id": document.id, "data": data}
    if document.entities is None:
        return task
    meta: Fields = {} if document.relations is not None else {_RELATIONS_ANNOTATED: False}
    item: Fields = {"result": label_studio_results.build_results(document)}
    if provenance := review.get_provenance(document):
        meta[_PROVENANCE] = provenance
        item["model_version"] = provenance.model
        if scores := review.list_scores(document):
            item["score"] = statistics.fmean(scores)
    task["predictions" if provenance else "annotations"] = [item]
    return task | ({"meta": meta} if meta else {})


FORMAT_SPEC = FormatSpec(
    name="label_studio",
    key_field="data",
    matches_format=lambda file: isinstance(file.first_fields["data"], dict),
    read_documents=_read_documents,
    capabilities=FormatCapabilities(
        fields=("metadata", "scores", "provenance"), unannotated_relations=False
    ),
    write_schema=label_studio_config.write_config,
    serialize_documents=lambda documents: serialize_json_array(map(_build_record, documents)),
)
