from experiments import node_merging


def test_pairwise_scores_match_a_manual_count():
    assignments = [("a", 1), ("a", 1), ("a", 2), ("b", 2)]
    assert node_merging.score_pairs(assignments) == (1 / 3, 1 / 2)


def test_merging_is_precise_on_biored(shared_directory):
    path = shared_directory / "data/biored/Test.PubTator.gz"
    documents, concepts = node_merging.read_mentions(path)
    nodes = node_merging.assign_nodes(documents)
    precision, recall = node_merging.score_pairs(zip(nodes, concepts, strict=True))
    assert precision >= 0.97 and recall >= 0.6
