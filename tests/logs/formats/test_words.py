"""The loops that take eight bytes at a time agree with Python, wherever in a word something ends."""

import json
import re

import numpy as np

from replay.logs.formats.parsing.ids import candidate_ids
from replay.logs.formats.parsing.json_tape import BROKEN, Tape
from replay.logs.formats.parsing.spans import Spans


def spans_of(texts):
    return Spans.lines("".join(f"{text}\n" for text in texts).encode())


def random_texts(alphabet, longest, count=3000):
    rng = np.random.default_rng(0)
    return ["".join(rng.choice(list(alphabet), rng.integers(longest + 1))) for _ in range(count)]


def tape_of(texts):
    data = "".join(f"{text}\n" for text in texts).encode()
    return Tape(data, Spans.lines(data))


def test_short_numbers_are_exact():
    texts = random_texts("0123456789" * 3 + "...-+/:é", 11)
    expected = [float(text) if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)", text) else np.nan for text in texts]
    np.testing.assert_array_equal(spans_of(texts).numbers(), expected)


def test_spans_are_cut_and_copied():
    texts = random_texts("aaaaabbbbé!; :", 30)
    spans = spans_of(texts)
    assert spans.cut(ord(":"))[0].strings().to_list() == [text.partition(":")[0] for text in texts]
    assert spans.words(1)[0].strings().to_list() == [[*text.split(), ""][0] for text in texts]
    assert spans.starts_with(b"ab").tolist() == [text.startswith("ab") for text in texts]


def test_json_strings_end_at_their_own_quote():
    texts = [json.dumps(text, ensure_ascii=False) for text in random_texts('aaaaaaaé#]"\\', 30)]
    tape = tape_of([f'{{"KEY":0,"key":{text},"_a_Longer_key":-1.25e+10}}' for text in texts])
    strings, numbers = tape.members(tape.roots, "key", "_a_longer_KEY")
    assert tape.spans(strings).strings().to_list() == [text[1:-1] for text in texts]
    assert (tape.spans(numbers).numbers() == -1.25e10).all()
    assert (tape_of([text[:-1] for text in texts]).roots == BROKEN).all()


def test_json_with_a_value_at_every_other_byte_has_room():
    tape = tape_of(["[" + ",".join("1" * 1000) + "]"] * 20)
    assert tape.spans(tape.items(tape.roots)[0]).numbers().sum() == 20_000


def test_ids_lose_their_padding_and_keep_their_digest():
    texts = random_texts("aaaaaaaa!\t ,:", 30)
    spans = spans_of(texts)
    ids = candidate_ids(spans.where(np.False_), spans, np.arange(len(texts) + 1))
    assert ids.to_list() == [re.sub(r"(^|[ ,:]) +", r"\1", text.replace("\t", " ").rstrip()) for text in texts]
    spans = spans_of(["x" * 70, "a:1", "a: 1", "x" * 70 + "y"])
    ids = candidate_ids(spans.where(np.False_), spans, np.array([0, 4]))
    assert ids.to_list()[:3] == ["x" * 47 + "~dd8a74195f63a315", "a:1", "a:1#2"]
    assert "#" not in ids[3]
