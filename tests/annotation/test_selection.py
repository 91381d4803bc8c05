from ovo_jax import Document, Entity
from ovo_jax.annotation.selection import CandidatePool

REPORT = "the pump in hall three feeds the old boiler through a long steel pipe"


def select_indices(items, annotated_texts=()):
    pool = CandidatePool()
    pool.add_annotated_texts(annotated_texts)
    for text, score in items:
        pool.add_candidate(Document(text=text, entities=(Entity(0, 1, "A", score=score),)))
    return list(pool.iter_selection()), pool.duplicate_count


def test_lower_scores_rank_first_however_overconfident_they_are():
    items = [("a b c", 0.99999), ("d e f", 0.999), ("g h i", 0.9999)]
    assert select_indices(items) == ([1, 2, 0], 0)


def test_words_that_are_annotated_or_selected_lower_the_rank():
    items = [("a b c d", 0.5), ("d c b a", 0.5), ("e f g h", 0.5)]
    assert select_indices(items)[0] == [0, 2, 1]
    assert select_indices(items, ["b d a c"])[0][0] == 2


def test_near_duplicates_and_texts_without_words_are_skipped():
    copies = [REPORT.upper() + "!", REPORT.replace("three", "four"), REPORT[:-11]]
    items = [(REPORT, 0.1), *((text, 0.9) for text in copies), ("---", 0.1), ("a pump leaks", 1)]
    assert select_indices(items) == ([0, 5], 3)
    assert select_indices(items, [REPORT]) == ([5], 4)


def test_near_duplicates_in_a_script_without_spaces():
    text = "北京大学的研究人员使用条件随机场进行中文分词"
    assert select_indices([(text, 0.5), (text.replace("北京", "南京"), 0.9)]) == ([0], 1)
