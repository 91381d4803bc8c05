"""Usage: ovo evaluate --run=RUN --data=NAME|DIR|FILE [FLAGS]

Scores a run on labeled data. Symmetric labels and their convention default to the run's.
"""

import functools
import json
import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

from absl import flags

from ovo_jax import corpora, evaluation, files, graph
from ovo_jax.cli import shared
from ovo_jax.documents import Document, Schema, match_label_case
from ovo_jax.evaluation import attacks, confidence, robustness
from ovo_jax.evaluation.constraints import format_unsupported_labels
from ovo_jax.evaluation.document import is_document_level
from ovo_jax.evaluation.scores import Scores
from ovo_jax.formats import overwriting

if TYPE_CHECKING:
    from ovo_jax.inference.extractor import Extractor

logger = logging.getLogger(__name__)


def define_flags(values: flags.FlagValues) -> None:
    """Defines the command's flags in `values`."""
    define_string = functools.partial(flags.DEFINE_string, flag_values=values)
    define_string("run", None, "The run directory, or its Hub id.")
    define_string("data", None, "A named corpus, a directory of splits, or one file.")
    define_string("split", "test", "The split. In training data, dev is what the run held out.")
    shared.define_entity_source_flags(values)
    define_fraction = functools.partial(
        flags.DEFINE_float, lower_bound=0, upper_bound=1, flag_values=values
    )
    define_fraction("min_score", 0, "Drop the entities and relations with a lower score first.")
    define_fraction("target_precision", 0.9, "Report the --min_score that reaches this precision.")
    define_string("errors", None, "Also write a page of errors to this .html file.")
    define_string("predictions", None, "Also write the predictions to this .jsonl file.")
    flags.DEFINE_bool(
        "overwrite", False, "Let --predictions replace a file of annotations.", flag_values=values
    )
    flags.DEFINE_enum(
        "attack", None, attacks.NAMES, "Change the entities' names first.", flag_values=values
    )
    define_string("names", None, "For the substitute attack: a file with one unseen name per line.")
    flags.DEFINE_bool(
        "robustness", False, "Also score attacks, unseen names and rare labels.", flag_values=values
    )
    define_string("train", None, "For --robustness: the run's training data, if --data lacks it.")
    shared.define_reader_flags(values)
    shared.define_sources_flag(values)
    shared.define_symmetry_flags(values, default=None)
    shared.define_host_flags(values)
    shared.define_json_flag(values)


def run_command(values: flags.FlagValues, arguments: list[str]) -> None:
    """Prints the scores of --run on --data. `arguments` must be empty."""
    shared.validate_arguments(values, arguments, "run", "data")
    resolve_corpus = functools.partial(
        corpora.resolve_corpus, sources=values.sources, read_options=shared.get_read_options(values)
    )
    corpus = resolve_corpus(values.data, file_split=values.split)
    training_corpus = resolve_corpus(values.train) if values.train else corpus
    input_paths = [*corpus.files, *training_corpus.files]

    from ovo_jax.runs import Run, list_run_files
    from ovo_jax.runs.gold import read_gold_documents, read_training_documents

    if values.predictions:
        shared.validate_output_path(values.predictions, [*input_paths, *list_run_files(values.run)])
        files.require_writable(values.predictions)
        if not (values.overwrite or overwriting.may_hold_given_entities(values.predictions)):
            overwriting.require_replaceable(values.predictions)
    if values.errors:
        shared.validate_output_path(values.errors, input_paths, [".html"])
        files.require_writable(values.errors)
    gold = read_gold_documents(Run.resolve(values.run), corpus, values.split)
    if is_document_level(gold):
        evaluation.require_relations(gold)
    names = files.read_lines(values.names) if values.names else []
    if values.attack:
        gold = _apply_attack(gold, values.attack, names)
    training_documents = []
    if values.robustness:
        training_documents = read_training_documents(Run.resolve(values.run), training_corpus)

    is_main_process = shared.connect_hosts(values)
    extractor = shared.load_extractor(values)
    run, gold_schema = extractor.run, Schema.from_documents(gold)
    _log_unseen_labels(extractor, gold_schema)
    symmetric_labels = shared.resolve_symmetric_labels(
        values, gold_schema.relations, extractor.schema.relations, run.get_symmetric_labels(corpus)
    )

    def extract_and_score(documents: Sequence[Document]) -> tuple[list[Document], Scores]:
        predicted = extractor(documents, gold_entities=values.gold_entities)
        predicted = [graph.filtered(document, values.min_score) for document in predicted]
        return predicted, run.score_predictions(
            documents,
            predicted,
            symmetric_labels=symmetric_labels,
            symmetric=values.symmetric,
            gold_entities=values.gold_entities or extractor.needs_entities,
        )

    predicted, scores = extract_and_score(gold)
    robustness_report = None
    if values.robustness:
        robustness_report = robustness.RobustnessReport(
            robustness.score_attacks(gold, lambda d: extract_and_score(d)[1], names),
            *robustness.score_by_familiarity(gold, predicted, scores, training_documents),
            robustness.score_by_frequency(scores, run.manifest.label_counts),
        )
    if is_main_process:
        if not (values.gold_entities or values.entities_from):
            _log_unreachable_labels(extractor, gold)
        _write_reports(
            values, gold, predicted, scores, robustness_report, run.manifest.label_counts
        )


def _write_reports(
    values: flags.FlagValues,
    gold: list[Document],
    predicted: list[Document],
    scores: Scores,
    robustness_report: robustness.RobustnessReport | None,
    label_counts: dict[str, dict[str, int]],
) -> None:
    if values.predictions:
        overwriting.write_predictions(values.predictions, predicted, values.overwrite)
    outcomes = confidence.collect_outcomes(
        gold, predicted, scores.symmetric_labels, scores.symmetric
    )
    if scores.gold_entities:
        outcomes.pop("ent", None)
    report = confidence.ConfidenceReport(outcomes, values.target_precision)
    if values.errors:
        from ovo_jax.visualization import errors

        page = errors.render_page(gold, predicted, scores, label_counts, report, robustness_report)
        files.write_text(values.errors, page)
    if values.json:
        fields = scores.as_dict() | {"confidence": report.as_dict()}
        fields |= {"robustness": robustness_report.as_dict()} if robustness_report else {}
        print(json.dumps(fields, ensure_ascii=False))
    else:
        print(*filter(None, [str(scores), str(report), robustness_report]), sep="\n\n")


def _apply_attack(gold: list[Document], attack_name: str, names: list[str]) -> list[Document]:
    attackable_documents = list(filter(attacks.can_attack, gold))
    if skipped_count := len(gold) - len(attackable_documents):
        logger.warning("The attack skips %d documents whose mentions overlap.", skipped_count)
    return list(map(attacks.get_attack(attack_name, names), attackable_documents))


def _log_unreachable_labels(extractor: "Extractor", gold: list[Document]) -> None:
    from ovo_jax.inference.reach import count_unreachable_labels

    if reasons := count_unreachable_labels(extractor, gold):
        logger.info("Out of the model's reach: %s.", format_unsupported_labels(reasons))


def _log_unseen_labels(extractor: "Extractor", gold_schema: Schema) -> None:
    model_labels = {*extractor.schema.entities, *extractor.schema.relations}
    entity_labels = () if extractor.needs_entities else gold_schema.entities
    if unseen_labels := [
        label
        for label in (*entity_labels, *gold_schema.relations)
        if match_label_case(label, model_labels) not in model_labels
    ]:
        logger.warning("The model was not trained on these labels: %s.", ", ".join(unseen_labels))
