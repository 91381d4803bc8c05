"""CrossRE's cross-domain protocol: train on one domain, and test on each of the others.

python -m experiments.cross_domain --data=DIR --domain=ai --output=runs/ai [--gold_entities]
"""

import statistics
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from absl import app, flags

import ovo_jax
from experiments import commands, results
from ovo_jax.errors import make_unknown_choice_error
from ovo_jax.evaluation import Scores
from ovo_jax.evaluation.tables import format_table
from ovo_jax.training.settings import get_model_spec

_TRAIN_FLAG_NAMES = "model", "encoder", "debias", "preset", "seed", "symmetric_labels"


def evaluate_across_domains(
    data_directory: Path,
    domain: str,
    output_directory: Path,
    *,
    gold_entities: bool = False,
    **train_arguments: Any,
) -> dict[str, Scores]:
    """Trains on one domain, and scores the run on the test set of every other domain.

    Args:
        data_directory: Contains DOMAIN-train.json, DOMAIN-dev.json and DOMAIN-test.json.
        domain: The training domain.
        output_directory: The run directory. The result file is written there too.
        gold_entities: Whether the model is given the test entities.
        **train_arguments: Passed to `ovo_jax.train`.

    Returns:
        The scores by test domain.

    Raises:
        InputError: If `data_directory` has no test file for `domain`.
    """
    test_paths = {
        path.name.split("-test.")[0]: path for path in sorted(data_directory.glob("*-test.json*"))
    }
    if domain not in test_paths:
        raise make_unknown_choice_error(f"domain of {data_directory}", domain, test_paths)
    in_domain_path = test_paths.pop(domain)
    test_sets = {name: ovo_jax.read(path) for name, path in test_paths.items()}
    train_path, dev_path = (
        in_domain_path.with_name(in_domain_path.name.replace("-test.", f"-{split}."))
        for split in ("train", "dev")
    )
    model = train_arguments.setdefault("model", "plmarker")
    if gold_entities and len(get_model_spec(model).stage_types) > 1:
        train_arguments["stages"] = ["relations"]
    extractor = ovo_jax.train(
        train=train_path, dev=dev_path, output=output_directory, **train_arguments
    )
    scores_by_domain = {
        name: extractor.evaluate(documents, gold_entities=gold_entities)
        for name, documents in test_sets.items()
    }
    file_name = "cross_domain_gold_entities.json" if gold_entities else "cross_domain.json"
    results.write_run_result(
        output_directory / file_name,
        extractor.run,
        {name: scores.as_dict() for name, scores in scores_by_domain.items()},
    )
    return scores_by_domain


def format_scores(scores_by_domain: Mapping[str, Scores]) -> str:
    """Returns a table of each domain's F1 values and of their means, in percent."""
    f1_by_domain = {
        domain: [score.f1 for score in scores.values()]
        for domain, scores in scores_by_domain.items()
    }
    f1_by_domain["mean"] = list(map(statistics.fmean, zip(*f1_by_domain.values(), strict=True)))
    rows = [[name, *(f"{100 * f1:.1f}" for f1 in values)] for name, values in f1_by_domain.items()]
    table = format_table(rows, ["", "Ent", "Rel", "Rel+"][: len(rows[0])])
    return f"{table}\nSymmetric convention: {next(iter(scores_by_domain.values())).symmetric}."


def define_flags() -> None:
    """Defines the command's flags in `flags.FLAGS`."""
    flags.DEFINE_string("data", None, "CrossRE's directory.", required=True)
    flags.DEFINE_string("domain", None, "The domain to train on.", required=True)
    flags.DEFINE_string("output", None, "The run directory, also for the scores.", required=True)
    flags.DEFINE_bool("gold_entities", False, "Give the model the test entities.")
    flags.DEFINE_string("model", "plmarker", "As for `ovo train`.")
    flags.DEFINE_string("encoder", None, "As for `ovo train`.")
    flags.DEFINE_string("debias", None, "As for `ovo train`.")
    flags.DEFINE_string("preset", None, "As for `ovo train`.")
    flags.DEFINE_integer("seed", 0, "As for `ovo train`.")
    flags.DEFINE_list("symmetric_labels", None, "As for `ovo train`.")
    flags.DEFINE_multi_string("set", [], "KEY=VALUE, as --config.KEY=VALUE for `ovo train`.")


def main(_: list[str]) -> None:
    flag_values = flags.FLAGS
    with commands.report_like_cli():
        scores_by_domain = evaluate_across_domains(
            Path(flag_values.data),
            flag_values.domain,
            Path(flag_values.output),
            gold_entities=flag_values.gold_entities,
            config=commands.parse_assignments(flag_values.set),
            **{name: flag_values[name].value for name in _TRAIN_FLAG_NAMES},
        )
    print(format_scores(scores_by_domain))


if __name__ == "__main__":
    define_flags()
    app.run(main)
