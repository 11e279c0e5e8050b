"""The report."""

import html
import re

import kit
from firstseen import decontaminate


def page_for(tmp_path, texts, items, **options):
    decontaminate({"text": texts}, {"<b>quiz": items}, report=tmp_path / "r.html", **options)
    return (tmp_path / "r.html").read_text()


def marked(page):
    return [html.unescape(text) for text in re.findall("<mark>(.*?)</mark>", page, re.DOTALL)]


def test_matching_words_are_marked_on_both_sides(tmp_path):
    first, second = kit.page(0, 1), "東京の天気は晴れですね今日も"
    item, text = f"{first} pink {second} at last", f"Né {first.upper()}, blue: {second}!"
    page = page_for(tmp_path, [text], {"q": [item]})
    assert marked(page) == [first, second, first.upper(), second]
    assert "--ngram 8 --min-share 0.5 --min-words 13" in page


def test_the_items_found_most_often_come_first_and_then_the_weakest(tmp_path):
    items = [kit.page(n, 1, 30) for n in range(20)]
    texts = [text for n in range(10) for text in [items[n]] * (n + 2)]
    texts += [" ".join(items[n].split()[: 40 - n]) for n in range(10, 20)]
    page = page_for(tmp_path, texts, {"q": items}, ignore_common=10)
    rows = re.findall(r"row&nbsp;(\d+), <bdi>q", page)
    assert list(map(int, rows)) == [*range(9, -1, -1), *range(19, 14, -1)]
    assert page.count("ignored as common") == 1


def test_text_stays_text_and_the_page_needs_nothing_else(tmp_path):
    item = f"<script>alert(1)</script> {kit.page(0, 1)} <img src=x> \x1b[31m"
    page = page_for(tmp_path, [f"</div><script>{item}"], [{"id": "<i>", "<u>": item}])
    assert not re.search("<(script|img|i|u|b>quiz)[ >]|\x1b|https?:", page)
    assert "&lt;img src=x&gt;" in page


def test_long_texts_are_cut(tmp_path):
    item = kit.page(0, lines=2000)
    page = page_for(tmp_path, [f"{kit.page(1, 2000)} {item}"], {"q": [item]})
    assert len(page) < 20_000
    assert marked(page) == [item[:2000]] * 2


def test_a_clean_corpus_has_a_page_too(files):
    kit.write("empty.jsonl", [])
    decontaminate("empty.jsonl", "quiz.jsonl", report="r.html")
    page = (files / "r.html").read_text()
    assert "quiz.jsonl" in page
    assert "found most often" not in page.lower()
