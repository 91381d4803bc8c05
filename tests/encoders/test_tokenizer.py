import tokenizers

from ovo_jax import Document, Entity, Mention
from ovo_jax.documents.segmentation import segment_document
from ovo_jax.encoders.tokenizer import SpecialTokenIds, Tokenizer
from tests import support


def test_every_word_has_tokens_and_special_token_strings_are_text(tiny_encoder):
    masked_entity = Entity(10, 17, "Task", mentions=(Mention(10, 17, masked=True),))
    words = ((0, 7), (8, 9), (10, 17), (18, 23))
    document = Document(text="Tagging \u00a0 parsing [SEP]", words=words, entities=(masked_entity,))
    (tokenized,) = tiny_encoder.tokenizer([segment_document(document)])
    tokens = " ".join(support.VOCABULARY[token_id] for token_id in tokenized.ids)
    assert tokens == "tag ##ging [UNK] [MASK] [MASK] [UNK] s ##e ##p [UNK]"
    assert tokenized.offsets.tolist() == [0, 2, 3, 5, 10]


def build_unigram_tokenizer(*pieces):
    special_tokens = ["<s>", "</s>", "<mask>", "<unk>", "<pad>"]
    vocabulary = [(piece, -1.0) for piece in [*special_tokens, "-", *pieces]]
    backend = tokenizers.Tokenizer(tokenizers.models.Unigram(vocabulary, unk_id=3))
    backend.normalizer = tokenizers.normalizers.Strip()
    backend.add_special_tokens(special_tokens)
    return Tokenizer(backend, SpecialTokenIds(cls=0, sep=1, mask=2, unknown=3))


def test_special_pieces_of_a_unigram_vocabulary_are_unknown_in_text():
    token_ids = build_unigram_tokenizer().encode_words(["<s>", "</s>", "<mask>", "<pad>"])
    assert token_ids == [[3]] * 4


def test_only_a_word_of_one_letter_loses_its_space_token():
    backend = build_unigram_tokenizer("▁", "北", "京").backend
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    with_space, without_space = (
        Tokenizer(backend, SpecialTokenIds(0, 1, 2, 3, space)).encode_words(["北", "北京", "-"])
        for space in (None, 6)
    )
    assert with_space == [[6, 7], [6, 7, 8], [6, 5]]
    assert without_space == [[7], *with_space[1:]]


def test_a_broken_word_has_the_tokens_of_its_one_line_spelling():
    tokenizer = build_unigram_tokenizer("trans", "lation", "translation", "nearest", "neighbor")
    actual = tokenizer.encode_words(["trans-\nlation", "trans\u00adlation", "nearest-\nneighbor"])
    assert actual == tokenizer.encode_words(["translation", "translation", "nearest-neighbor"])
