"""Simulates `ovo select` against random choice, with a corpus's gold labels as the annotator.

python -m experiments.selection --data=scierc --output=runs/selection/scierc [--seeds=0,1,2]

Each round trains a new model on a share of the training words, and writes one result file. The same
command resumes.
"""

import itertools
import json
import random
import shutil
import statistics
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags

import ovo_jax
from experiments import commands, results
from ovo_jax import corpora, files
from ovo_jax.annotation.selection import CandidatePool, split_words
from ovo_jax.documents import Document
from ovo_jax.errors import InputError
from ovo_jax.evaluation.tables import format_table
from ovo_jax.runtime.allocator import configure_glibc_malloc

STRATEGIES = ("random", "select")
DEFAULT_SHARES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6)

Result = dict[str, Any]


def simulate_seed(
    corpus: corpora.Corpus,
    output_directory: Path,
    seed: int,
    shares: Sequence[float] = DEFAULT_SHARES,
    **train_arguments: Any,
) -> dict[str, list[Result]]:
    """Runs the rounds that have no result file yet. Both strategies share a random first round.

    Args:
        corpus: Its train split is the pool, dev selects the epoch, and test gives the scores.
        output_directory: For the result files, and for the run of an unfinished round.
        seed: The seed of the random order and of training.
        shares: The share of the pool's words that is annotated after each round, ascending.
        **train_arguments: Passed to `ovo_jax.train`.

    Returns:
        The contents of each round's result file, by strategy.

    Raises:
        InputError: If `output_directory` has a result with other settings.
    """
    pool, dev, test = map(corpus.read, ("train", "dev", "test"))
    word_counts = [len(split_words(document.text)) for document in pool]
    random_order = random.Random(seed).sample(range(len(pool)), len(pool))
    settings = json.loads(json.dumps({"data": corpus.name, **train_arguments}, default=str))

    def run_round(name: str, order: Iterable[int], share: float) -> Result:
        indices = _take_words(order, word_counts, share * sum(word_counts))
        path = output_directory / f"{name}-{share:g}-seed{seed}.json"
        run_directory = path.with_suffix("")
        if not path.exists():
            extractor = ovo_jax.train(
                train=[pool[index] for index in sorted(indices)],
                dev=dev,
                output=run_directory,
                seed=seed,
                symmetric_labels=_list_symmetric_labels(corpus, [pool[i] for i in indices]),
                **train_arguments,
            )
            selection = {
                "settings": settings,
                "words": sum(word_counts[index] for index in indices),
                "indices": indices,
                "ranking": _rank_pool(extractor, pool, indices) if name != "random" else [],
            }
            scores = {"test": extractor.evaluate(test).as_dict(), "selection": selection}
            results.write_run_result(path, extractor.run, scores)
        shutil.rmtree(run_directory, ignore_errors=True)
        scores = json.loads(files.read_text(path))["scores"]
        if (scores["selection"]["settings"], scores["selection"]["indices"]) != (settings, indices):
            raise InputError(f"{path} has other settings or documents. Choose another --output.")
        return scores

    first_round = run_round("initial", random_order, shares[0])
    rounds = {strategy: [first_round] for strategy in STRATEGIES}
    for share in shares[1:]:
        rounds["random"].append(run_round("random", random_order, share))
        previous = rounds["select"][-1]["selection"]
        order = [*previous["indices"], *previous["ranking"]]
        rounds["select"].append(run_round("select", order, share))
    return rounds


def compute_word_saving(curves: Mapping[str, Sequence[tuple[float, float]]]) -> float | None:
    """Compares the words at which each strategy first reaches random choice's last F1.

    Args:
        curves: The (words, F1) points of each strategy, which are interpolated linearly.

    Returns:
        The share of random choice's words that selection saves, or None if it never gets there.
    """
    target_f1 = curves["random"][-1][1]

    def find_word_count(curve: Sequence[tuple[float, float]]) -> float | None:
        if curve[0][1] >= target_f1:
            return curve[0][0]
        for (words, f1), (next_words, next_f1) in itertools.pairwise(curve):
            if next_f1 >= target_f1:
                return float(np.interp(target_f1, [f1, next_f1], [words, next_words]))
        return None

    random_words, select_words = (find_word_count(curves[name]) for name in STRATEGIES)
    return None if select_words is None or not random_words else 1 - select_words / random_words


def format_curves(seed_rounds: Sequence[Mapping[str, Sequence[Result]]]) -> str:
    """Returns a table of each round's mean words and Rel F1 over the seeds in `seed_rounds`."""
    rows = []
    curves: dict[str, list[tuple[float, float]]] = {name: [] for name in STRATEGIES}
    for name in STRATEGIES:
        for round_results in zip(*(rounds[name] for rounds in seed_rounds), strict=True):
            words = statistics.fmean(result["selection"]["words"] for result in round_results)
            values = [100 * result["test"]["rel"]["f1"] for result in round_results]
            curves[name].append((words, f1 := statistics.fmean(values)))
            rows.append(
                [name, f"{words:,.0f}", f"{f1:.1f}", f"{min(values):.1f}-{max(values):.1f}"]
            )
    table = format_table(rows, ["", "Words", "Rel F1", "Range"])
    if (saving := compute_word_saving(curves)) is None:
        return f"{table}\nSelection does not reach random choice's last F1."
    return f"{table}\nWords saved at random choice's last F1: {saving:.0%}."


def _take_words(order: Iterable[int], word_counts: Sequence[int], budget: float) -> list[int]:
    """Returns the shortest prefix of `order` with at least `budget` words."""
    indices, total = [], 0
    for index in order:
        if total >= budget:
            break
        indices.append(index)
        total += word_counts[index]
    return indices


def _list_symmetric_labels(corpus: corpora.Corpus, documents: Sequence[Document]) -> list[str]:
    """A small sample may lack one, which `train` would refuse as a typo."""
    labels = ovo_jax.Schema.from_documents(documents).relations
    return [label for label in corpus.symmetric_labels if label in labels]


def _rank_pool(
    extractor: ovo_jax.Extractor, pool: Sequence[Document], annotated_indices: Sequence[int]
) -> list[int]:
    candidate_indices = sorted(set(range(len(pool))).difference(annotated_indices))
    candidates = CandidatePool()
    candidates.add_annotated_texts(pool[index].text for index in annotated_indices)
    for document in extractor([pool[index].remove_annotations() for index in candidate_indices]):
        candidates.add_candidate(document)
    return [candidate_indices[index] for index in candidates.iter_selection()]


def define_flags() -> None:
    """Defines the command's flags in `flags.FLAGS`."""
    flags.DEFINE_string("data", None, "A corpus with train, dev and test splits.", required=True)
    flags.DEFINE_string("output", None, "The directory for the result files.", required=True)
    flags.DEFINE_string("sources", None, "As for `ovo train`.")
    flags.DEFINE_string("encoder", None, "As for `ovo train`.")
    flags.DEFINE_list("seeds", "0,1,2", "The seeds.")
    flags.DEFINE_list("shares", list(map(str, DEFAULT_SHARES)), "Each round's share of the words.")
    flags.DEFINE_multi_string("set", [], "KEY=VALUE, as --config.KEY=VALUE for `ovo train`.")


def main(_: list[str]) -> None:
    configure_glibc_malloc()
    flag_values = flags.FLAGS
    with commands.report_like_cli():
        corpus = corpora.resolve_corpus(flag_values.data, sources=flag_values.sources)
        seed_rounds = [
            simulate_seed(
                corpus,
                Path(flag_values.output),
                int(seed),
                sorted(map(float, flag_values.shares)),
                model="onepass",
                preset="small",
                encoder=flag_values.encoder,
                config=commands.parse_assignments(flag_values.set),
            )
            for seed in flag_values.seeds
        ]
    print(format_curves(seed_rounds))


if __name__ == "__main__":
    define_flags()
    app.run(main)
