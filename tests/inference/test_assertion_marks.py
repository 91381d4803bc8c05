import json
import shutil
from pathlib import Path

import pytest

import ovo_jax
from ovo_jax.documents import Provenance
from ovo_jax.inference import extractor
from tests import support

STORED_RUN = Path(__file__).parents[1] / "released" / "format_1" / "spert_pl"
PREDICTION = support.make_document(
    "[Method CRFs] are never used for [Task tagging].", (0, 1, "USED-FOR")
)


@pytest.mark.parametrize(("negated_labels", "edge_count"), [((), 0), (("USED-FOR",), 1)])
def test_marks_and_negated_labels_reach_the_graph_through_a_file(
    negated_labels, edge_count, tmp_path, monkeypatch
):
    manifest_path = shutil.copytree(STORED_RUN, tmp_path / "tagger") / "run.json"
    manifest = json.loads(manifest_path.read_text())
    manifest["recipe"]["schema"]["negated"] = negated_labels
    manifest_path.write_text(json.dumps(manifest))
    monkeypatch.setattr(extractor, "run_stages", lambda stages, inputs: [PREDICTION])

    predicted = ovo_jax.load(manifest_path.parent)(PREDICTION.text)
    ovo_jax.write(path := tmp_path / "predicted.jsonl", [predicted])
    (document,) = ovo_jax.read(path)
    assert [relation.assertion for relation in document.relations] == ["negated"]
    assert document.provenance == Provenance("run", "tagger", negated_labels)
    assert ovo_jax.graph.build([document]).number_of_edges() == edge_count
