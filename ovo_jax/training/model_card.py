"""A run's model card, in the form that the Hugging Face Hub shows."""

import json
from collections.abc import Iterator
from pathlib import Path

from ovo_jax import files
from ovo_jax.encoders.hub import split_revision
from ovo_jax.models.interface import Annotation
from ovo_jax.runs import Run


def write_model_card(run: Run) -> None:
    """Writes the README.md of `run`. It names no path and quotes no text, so it is publishable."""
    sections = (_iter_summary, _iter_model_labels, _iter_dev_scores, _iter_labels, _iter_limits)
    files.write_text(run.card_path, (line + "\n" for section in sections for line in section(run)))


def _iter_summary(run: Run) -> Iterator[str]:
    recipe, encoder = run.manifest.recipe, run.config.encoder
    is_local = Path(encoder).exists() or encoder.count("/") > 1
    yield from ("---", "library_name: ovo_jax", "pipeline_tag: token-classification")
    if not is_local:
        yield f"base_model: {json.dumps(split_revision(encoder)[0])}"
    yield from ("tags: [relation-extraction, jax]", "---", "", f"# {recipe.model}", "")
    yield (
        f"Trained with ovo_jax from {_format_code(Path(encoder).name if is_local else encoder)}, "
        f"with the `{recipe.preset}` preset and seed {recipe.seed}. "
        f"Debiasing: {', '.join(recipe.debias) or 'none'}. `run.json` has every setting."
    )
    has_entity_model = Annotation.MENTIONS in run.build_stages()[0].provides
    arguments = '"THIS_RUN"' if has_entity_model else '"THIS_RUN", entities_from="AN_ENTITY_RUN"'
    yield from ("", "```python", "import ovo_jax", "", f"extractor = ovo_jax.load({arguments})")
    yield from ('document = extractor("Your text.")', "```")


def _iter_model_labels(run: Run) -> Iterator[str]:
    if not (record := run.split_record) or not record.model_labeled:
        return
    yield from ("", "## Model-labeled data", "")
    yield "It learned from labels that another model wrote, so it may repeat that model's errors."
    yield ""
    for model, digests in record.model_labeled.items():
        train_count = len(digests & record.train)
        dev_count = len(digests) - train_count
        description = "distant data, or the data of the run that it started from"
        if digests:
            description = (
                f"{train_count:,} of {len(record.train):,} training texts and {dev_count:,} dev "
                "texts, without a review"
            )
        note = " On those dev texts, a score measures agreement with it." * bool(dev_count)
        yield f"- {_format_code(model)} labeled {description}.{note}"


def _iter_dev_scores(run: Run) -> Iterator[str]:
    yield from ("", "## Dev scores", "")
    rows = []
    for stage in run.build_stages():
        scores = run.read_dev_scores(stage) if run.get_weights_path(stage.name).exists() else {}
        if (metric := stage.metric_for_best_model) in scores:
            note = "" if Annotation.MENTIONS in stage.provides else ", given the gold entities"
            rows.append(f"| {stage.name} | `{metric}`{note} | {100 * scores[metric]:.1f} |")
    if not rows:
        yield "It was trained without dev data."
        return
    yield from ("| Stage | Score | F1 |", "|---|---|--:|", *rows, "")
    yield "These scores selected the best epoch, so expect slightly lower ones on new data."


def _iter_labels(run: Run) -> Iterator[str]:
    for kind, counts in run.manifest.label_counts.items():
        if counts:
            yield from ("", f"## Labels of {kind}", "")
            yield from ("| Label | Training examples |", "|---|--:|")
        for label, count in counts.items():
            is_symmetric = kind == "relations" and label in run.manifest.recipe.schema.symmetric
            yield f"| {_format_code(label)}{' (symmetric)' if is_symmetric else ''} | {count:,} |"


def _iter_limits(run: Run) -> Iterator[str]:
    yield from ("", "## Limits", "")
    yield "It predicts only these labels, and will score lower on text unlike its training data."
    if run.constraints.relation_scope == "sentence":
        yield "Entities are continuous, and a relation lies within one sentence."


def _format_code(text: str) -> str:
    """Returns `text` as inline Markdown code that is also valid in a table cell."""
    return "`" + " ".join(text.replace("`", "'").split()).replace("|", "\\|") + "`"
