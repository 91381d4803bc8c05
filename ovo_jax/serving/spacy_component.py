"""The spaCy component "ovo".

spaCy imports this module for every pipeline, through an entry point. It therefore imports JAX only
when a model is loaded, and defines `doc._.relations` only when a component is created.
"""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import more_itertools
from msgspec.structs import replace
from spacy.language import Language
from spacy.tokens import Doc
from spacy.util import raise_error

from ovo_jax import files, graph
from ovo_jax.documents import Document
from ovo_jax.documents.segmentation import restore_segmentation
from ovo_jax.errors import InputError
from ovo_jax.serving import spacy_annotations

if TYPE_CHECKING:
    from ovo_jax.inference.extractor import Extractor

ErrorHandler = Callable[[str, Any, list[Doc], Exception], Any]

_RUN_DIRECTORY, _ENTITY_RUN_DIRECTORY, _MODEL_NAME_FILE = "run", "entities_from", "model_name.txt"


@Language.factory(
    "ovo",
    default_config={
        "entities_from": None,
        "min_score": 0.0,
        "spans_key": spacy_annotations.DEFAULT_SPANS_KEY,
        "set_ents": True,
    },
    assigns=["doc.spans", "doc.ents", "token.ent_iob", "token.ent_type", "doc._.relations"],
)
def create_component(
    nlp: Language,
    name: str,
    run: str,
    entities_from: str | None,
    min_score: float,
    spans_key: str,
    set_ents: bool,
) -> "ExtractorComponent":
    """Creates the component for `nlp.add_pipe("ovo", config={"run": ...})`.

    Args:
        nlp: The pipeline.
        name: The component's name in it.
        run: A run directory, or its Hugging Face Hub id.
        entities_from: Another run, whose entity model replaces that of `run`.
        min_score: The score below which entities and relations are dropped.
        spans_key: The key of its entities in `doc.spans`.
        set_ents: Whether to also add entities to `doc.ents`.

    Returns:
        The component, which has not loaded the model yet.

    Raises:
        InputError: If `min_score` is out of range, or other code defines `doc._.relations`.
    """
    if not 0 <= min_score <= 1:
        raise InputError(f"`min_score` is {min_score}. It must be from 0 to 1.")
    spacy_annotations.register_extension()
    return ExtractorComponent(name, run, entities_from, min_score, spans_key, set_ents)


class ExtractorComponent:
    """Annotates Docs with a run's predictions. `create_component` describes its arguments."""

    def __init__(
        self,
        name: str,
        run: str,
        entities_from: str | None,
        min_score: float,
        spans_key: str,
        set_ents: bool,
    ) -> None:
        self.name = name
        self._run = _make_absolute(run)
        self._entities_from = _make_absolute(entities_from) if entities_from else None
        self._min_score, self._spans_key, self._set_ents = min_score, spans_key, set_ents
        self._extractor: Extractor | None = None
        self._loading_process_id = 0
        self._saved_model_name: str | None = None
        self._error_handler: ErrorHandler = raise_error

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_extractor": None}  # Compiled functions cannot be pickled.

    @property
    def extractor(self) -> "Extractor":
        """The model. It loads on first use, since `from_disk` replaces the configured run."""
        if self._extractor is None:
            return self._load_extractor()
        if self._loading_process_id != os.getpid():
            raise InputError(
                "The model was loaded before this process was forked, and JAX would deadlock. Use "
                'n_process=1, or call `multiprocessing.set_start_method("spawn")` first.'
            )
        return self._extractor

    def __call__(self, doc: Doc) -> Doc:
        """Annotates `doc` in place, and returns it."""
        self._annotate_docs(self.extractor, [doc])
        return doc

    def pipe(self, stream: Iterable[Doc], *, batch_size: int = 128) -> Iterator[Doc]:
        """Annotates `batch_size` Docs at a time. The error handler gets each Doc that fails."""
        for docs in more_itertools.chunked(stream, batch_size):
            yield from self._annotate_or_bisect(self.extractor, docs)

    def set_error_handler(self, error_handler: ErrorHandler) -> None:
        """Sets what `pipe` calls with a Doc that fails. `nlp.set_error_handler` calls this."""
        self._error_handler = error_handler

    def to_disk(self, path: files.PathLike, *, exclude: Iterable[str] = ()) -> None:
        """Copies the run into the directory `path`, so that a saved pipeline is self-contained."""
        files.write_text(Path(path, _MODEL_NAME_FILE), [self.extractor.provenance.model])
        _copy_run(self._run, Path(path, _RUN_DIRECTORY))
        if self._entities_from:
            _copy_run(self._entities_from, Path(path, _ENTITY_RUN_DIRECTORY))

    def from_disk(
        self, path: files.PathLike, *, exclude: Iterable[str] = ()
    ) -> "ExtractorComponent":
        """Replaces the configured run with the one that `to_disk` saved in `path`."""
        directory = Path(path).absolute()
        self._run = str(directory / _RUN_DIRECTORY)
        self._entities_from = self._entities_from and str(directory / _ENTITY_RUN_DIRECTORY)
        self._saved_model_name = files.read_text(directory / _MODEL_NAME_FILE)
        self._load_extractor()
        return self

    def _load_extractor(self) -> "Extractor":
        from ovo_jax.serving.loading import load_text_extractor

        self._loading_process_id = os.getpid()
        self._extractor = extractor = load_text_extractor(self._run, self._entities_from)
        if self._saved_model_name:
            extractor.provenance = replace(extractor.provenance, model=self._saved_model_name)
        return extractor

    def _annotate_or_bisect(self, extractor: "Extractor", docs: list[Doc]) -> list[Doc]:
        try:
            self._annotate_docs(extractor, docs)
            return docs
        except Exception as error:
            if len(docs) == 1:
                self._error_handler(self.name, self, docs, error)
                return []
        halves = more_itertools.divide(2, docs)
        return [doc for half in halves for doc in self._annotate_or_bisect(extractor, list(half))]

    def _annotate_docs(self, extractor: "Extractor", docs: list[Doc]) -> None:
        documents = [Document(text=doc.text) for doc in docs]
        predictions = map(restore_segmentation, extractor(documents), documents)
        for doc, prediction in zip(docs, predictions, strict=True):
            prediction = graph.filtered(prediction, self._min_score)
            spacy_annotations.store_prediction(doc, prediction, self._spans_key)
            if self._set_ents:
                spacy_annotations.add_named_entities(doc, self._spans_key)


def _make_absolute(run: str) -> str:
    """The working directory may change before the model is loaded. A Hub id stays as it is."""
    return str(Path(run).absolute()) if Path(run).is_dir() else run


def _copy_run(name: str, destination: Path) -> None:
    from ovo_jax.runs import Run, list_run_files

    run = Run.resolve(name)
    if not run.exists():
        raise InputError(f"Cannot save the component: its run {name} has been moved or deleted.")
    if destination.exists() and destination.samefile(run.directory):
        return
    destination.mkdir(parents=True, exist_ok=True)
    for path in list_run_files(destination):  # They are from an earlier save, of any run.
        path.unlink()
    for path in list_run_files(run.directory):
        shutil.copyfile(path, destination / path.name)
