import shutil
from pathlib import Path

from msgspec.structs import replace

from ovo_jax.documents import Provenance
from ovo_jax.runs import Run
from ovo_jax.training.model_card import write_model_card
from ovo_jax.training.splits import load_splits
from tests import support

RELEASED_RUN = Path(__file__).parents[1] / "released/format_1/plmarker"


def test_card_names_the_model_that_labeled_its_data_also_after_init(tmp_path):
    def write_card(name, train, **arguments):
        directory = shutil.copytree(RELEASED_RUN, tmp_path / name)
        Run(directory).write_split_record(load_splits(train, **arguments).record)
        write_model_card(Run(directory))
        return Run(directory).card_path.read_text()

    gold = support.CORPUS
    labeled = [replace(d, provenance=Provenance("language_model", "big")) for d in gold]
    assert "Model-labeled" not in write_card("gold", gold, dev="none")
    card = write_card("first", [gold[0], *labeled[:3]], dev=labeled[3:])
    assert "`big` labeled 2 of 3 training texts and 1 dev" in card and "agreement" in card
    arguments = {"dev": "none", "source_run": Run(tmp_path / "first")}
    assert "`big` labeled 1 of 3 training texts and 0 dev" in write_card("a", gold[:2], **arguments)
    assert "the run that it started from" in write_card("b", gold, **arguments)
