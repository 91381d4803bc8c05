"""Loads a run, and extracts entities and relations from text."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import overload

import numpy as np
from msgspec.structs import replace

from ovo_jax import evaluation
from ovo_jax.documents import Document, Provenance, Schema
from ovo_jax.documents.assertion import mark_assertions
from ovo_jax.documents.chunking import merge_chunk_predictions, split_document
from ovo_jax.errors import InputError
from ovo_jax.files import PathLike
from ovo_jax.inference.pipeline import LoadedStage, prepare_input, run_stages
from ovo_jax.inference.predictor import load_predictor
from ovo_jax.inference.score_calibration import Coefficients, calibrate_scores, read_coefficients
from ovo_jax.inference.streaming import iter_chunks, map_across_processes
from ovo_jax.inference.warm_up import warm_up_stages
from ovo_jax.models.interface import Annotation, Stage
from ovo_jax.runs import Run
from ovo_jax.runs.hub import is_hub_id
from ovo_jax.runtime.backend import Precision, get_backend

Text = str | Document


def load(
    run: PathLike, *, entities_from: PathLike | None = None, precision: Precision = "auto"
) -> "Extractor":
    """Loads a trained model.

    Args:
        run: A run directory, or its Hugging Face Hub id.
        entities_from: Another run, whose entity model replaces that of `run`.
        precision: The dtype of matmul operands. "auto" takes the run's setting.

    Returns:
        The extractor.

    Raises:
        InputError: If a run is missing, unfinished or damaged, or `entities_from` has no entity
            model.
    """
    main_run = Run.resolve(run)
    stages = main_run.build_stages()
    # Of several relation stages, each trains the next, and only the last one extracts.
    relation_stages = [stage for stage in stages if Annotation.RELATIONS in stage.provides][-1:]
    if entities_from is None:
        entity_run = main_run
        entity_stages = [stage for stage in stages if Annotation.RELATIONS not in stage.provides]
    else:
        entity_run = Run.resolve(entities_from)
        entity_stages = [
            stage for stage in entity_run.build_stages() if Annotation.MENTIONS in stage.provides
        ]
        if not entity_stages:
            raise InputError(f"{entities_from} has no entity model.")
    loaded_stages = [
        *(_load_stage(entity_run, stage, precision) for stage in entity_stages),
        *(_load_stage(main_run, stage, precision) for stage in relation_stages),
    ]
    extractor = Extractor(main_run, loaded_stages, name=str(run) if is_hub_id(run) else None)
    extractor.score_coefficients = read_coefficients(main_run)
    if entities_from is not None:
        sources = {"entity.": entity_run, "given_relation.": main_run}
        extractor.score_coefficients = {
            key: value
            for prefix, source in sources.items()
            for key, value in read_coefficients(source).items()
            if key.startswith(prefix)
        }
    return extractor


class Extractor:
    """Extracts entities and relations. `load` and `train` return one.

    Attributes:
        run: The run that it was loaded from.
        stages: The stages that it runs, in order.
        schema: The run's labels.
        provenance: What its predictions record of it. The model is `name`, or else the name of the
            run's directory.
        entity_labels: The entity labels that it predicts, which `entities_from` may change.
        needs_entities: Whether it is a document-level model without an entity model, so that its
            inputs must have entities.
        score_coefficients: The calibration of its scores. If empty, they are the model's.
    """

    def __init__(self, run: Run, stages: Sequence[LoadedStage], name: str | None = None) -> None:
        self.run, self.stages = run, stages
        self.schema: Schema = run.manifest.recipe.schema
        name = name or run.directory.resolve().name
        self.provenance = Provenance("run", name, self.schema.negated)
        self.score_coefficients: Coefficients = {}
        self._input_schema = stages[0].stage.context.schema
        self.entity_labels = self._input_schema.entities
        self.needs_entities = Annotation.COREFERENCE in stages[0].stage.requires

    def __repr__(self) -> str:
        return f"Extractor(run={str(self.run.directory)!r})"

    @overload
    def __call__(self, texts: Text, *, gold_entities: bool = False) -> Document: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, texts: Sequence[Text], *, gold_entities: bool = False) -> list[Document]: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(
        self, texts: Iterable[Text], *, gold_entities: bool = False
    ) -> Iterator[Document]: ...
    def __call__(
        self, texts: Text | Iterable[Text], *, gold_entities: bool = False
    ) -> Document | Iterable[Document]:
        """Extracts from one text or from many.

        Args:
            texts: A string or a Document, or an iterable of them. Annotations are ignored.
            gold_entities: Whether to keep the Documents' entities and predict only relations.
                `needs_entities` implies it.

        Returns:
            A Document for one text, a list for a sequence, and otherwise a lazy iterator.

        Raises:
            InputError: If the run lacks a stage that the call needs, or a document is invalid or
                too long for the model.
        """
        if isinstance(texts, Mapping):
            raise InputError("`texts` is a mapping. Pass a list of Document(id=..., text=...).")
        if isinstance(texts, np.ndarray):
            texts = texts.tolist()
        gold_entities |= self.needs_entities
        extract_chunk = functools.partial(
            self._extract_chunk, self._select_stages(gold_entities), gold_entities
        )
        is_single, is_sequence = isinstance(texts, str | Document), isinstance(texts, Sequence)
        if not isinstance(texts, str | Document):
            texts = (
                Document(id=str(number), text=text) if isinstance(text, str) else text
                for number, text in enumerate(texts, start=1)
            )
        chunks = iter_chunks(
            [texts] if isinstance(texts, str | Document) else texts, get_backend().chunk_characters
        )
        results = itertools.chain.from_iterable(map_across_processes(extract_chunk, chunks))
        if is_single:
            return next(results)
        return list(results) if is_sequence else results

    def warm_up(self) -> None:
        """Compiles a fixed set of shapes, and restricts later calls to them, so none compiles."""
        warm_up_stages(self.stages)

    def evaluate(
        self,
        documents: Sequence[Document],
        *,
        gold_entities: bool = False,
        symmetric: str | None = None,
    ) -> evaluation.Scores:
        """Scores the model on labeled documents.

        Args:
            documents: Gold documents.
            gold_entities: Whether the model is given their entities.
            symmetric: The convention for symmetric relations. By default, the run's.

        Returns:
            Precision, recall and F1, overall and by label.

        Raises:
            InputError: If the documents lack the labels to score against.
        """
        evaluation.require_labels(documents)
        if self.needs_entities:
            evaluation.require_relations(documents)
        return self.run.score_predictions(
            documents,
            self(documents, gold_entities=gold_entities),
            symmetric=symmetric,
            gold_entities=gold_entities or self.needs_entities,
        )

    def _select_stages(self, gold_entities: bool) -> Sequence[LoadedStage]:
        directory = self.run.directory
        if not gold_entities:
            if Annotation.MENTIONS not in self.stages[0].stage.provides:
                raise InputError(
                    f"{directory} has no entity model. Pass --gold_entities or --entities_from."
                )
            return self.stages
        if Annotation.RELATIONS not in self.stages[-1].stage.provides:
            raise InputError(f"{directory} has no relation model to give the entities to.")
        return self.stages[-1:]

    def _extract_chunk(
        self, stages: Sequence[LoadedStage], gold_entities: bool, chunk: list[Document]
    ) -> list[Document]:
        def extract_documents(documents: list[Document]) -> list[Document]:
            inputs = [self._prepare_input(document, gold_entities) for document in documents]
            return [
                self._finalize_predictions(
                    calibrate_scores(d, self.score_coefficients, gold_entities)
                )
                for d in run_stages(stages, inputs)
            ]

        if self.run.constraints.relation_scope == "sentence":
            # Only a document that is alone in its chunk can exceed the chunk size.
            parts = list(split_document(chunk[0], get_backend().chunk_characters))
            if len(parts) > 1:
                return [merge_chunk_predictions(extract_documents([part])[0] for part in parts)]
        return extract_documents(chunk)

    def _finalize_predictions(self, document: Document) -> Document:
        relations = document.relations and tuple(
            replace(relation, symmetric=relation.label in self.schema.symmetric)
            for relation in document.relations
        )
        return mark_assertions(replace(document, relations=relations, provenance=self.provenance))

    def _prepare_input(self, document: Document, gold_entities: bool) -> Document:
        document.validate()
        if self.needs_entities and document.entities is None:
            raise InputError(
                f"{self.run.directory} relates entities but does not find them. Give it documents "
                "with entities, or name a run that finds them with --entities_from."
            )
        if gold_entities:
            evaluation.require_labels([document])
        return prepare_input(document, self._input_schema, keep_entities=gold_entities)


def _load_stage(run: Run, stage: Stage, precision: Precision) -> LoadedStage:
    decoder_params = run.read_decoder_params(stage.name) if stage.calibrator else {}
    return LoadedStage(stage, load_predictor(run, stage, precision), decoder_params)
