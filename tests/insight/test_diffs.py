"""Word diffs lose nothing, and stay small when the change is."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import kit
from firstseen.commands.insight import diffs
from firstseen.commands.insight.diffs import excerpt, word_diff


def changes(old, new):
    diff = word_diff(old, new)
    assert "".join(p.text for p in diff if p.side != "document") == old
    assert "".join(p.text for p in diff if p.side != "match") == new
    return [p.text for p in diff if p.side != "both"]


@given(st.text(), st.text())
def test_any_two_texts_can_be_read_back(old, new):
    assert bool(changes(old, new)) == (old != new)


@pytest.mark.parametrize("seed", range(20))
def test_long_texts_with_moves_and_repeats_can_be_read_back(seed):
    chance = random.Random(seed)
    blocks = [kit.page(n, 1, chance.randrange(1, 40)) for n in range(chance.randrange(2, 30))]
    assert changes(*(" ".join(chance.choices(blocks, k=60)) for _ in range(2)))


def test_unspaced_scripts_and_code_are_cut_finely():
    assert changes("今天天气很好", "今天天气不好") == ["很", "不"]
    assert changes("f(old_name,1)", "f(new_name,1)") == ["old_name", "new_name"]


def test_a_megabyte_with_scattered_edits():
    old = kit.page(0, lines=1, words=200_000)
    new = kit.edited(old, 0, words=300)
    assert 500 < len(changes(old, new)) <= 600
    hunks, omitted = excerpt(word_diff(old[:100_000], new[:100_000]), 1000)
    assert sum(len(p.text) for hunk in hunks for p in hunk) < 1500
    assert omitted > 10


def test_a_megabyte_of_one_phrase():
    body = "again and " * 100_000
    assert changes(f"one {body}two", f"three {body}four") == ["one ", "three ", "two", "four"]


def test_the_end_of_a_huge_text_is_one_word(monkeypatch):
    monkeypatch.setattr(diffs, "_SPLIT_CHARS", 4)
    assert changes("a b c d e", "a b c x e") == ["c d e", "c x e"]


def test_texts_that_need_too_many_edits_are_aligned_only_at_their_start(monkeypatch):
    monkeypatch.setattr(diffs, "_MOST_EDITS", 3)
    assert changes("a b c d e f g", "a x c d e f y") == ["b ", "x ", "g", "y"]
    assert changes("a b c d e f g", "a x c y z f w") == ["b ", "x ", "d e f g", "y z f w"]


def test_a_word_shared_by_chance_does_not_split_a_rewritten_sentence():
    old, new = "a b c d e the f g", "s t u v w the x y"
    assert changes(f"So it goes: {old}", f"So it goes: {new}") == [old, new]
