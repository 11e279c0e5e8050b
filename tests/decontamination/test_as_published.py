"""Benchmarks in the shapes in which they are published, and items as they are copied."""

import json
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kit
from firstseen import InputError, decontaminate


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def words(seed, count):
    chance = random.Random(str(seed))
    return " ".join("".join(chance.choices("abcdefghiklmnoprstuw", k=6)) for _ in range(count))


def several(count, length, seed=""):
    return [words((seed, length, number), length) for number in range(count)]


def letters(seed, count, alphabet):
    return "".join(random.Random(seed).choices(alphabet, k=count))


def han(seed, count):
    return letters(seed, count, [chr(point) for point in range(0x5000, 0x6000)])


def saved(name, value):
    """A list of rows as JSON Lines or as CSV without a header, or else one JSON value."""
    Path(name).parent.mkdir(exist_ok=True)
    if name.endswith(".csv"):
        pd.DataFrame(value).to_csv(name, header=False, index=False)
    elif name.endswith(".json"):
        Path(name).write_text(json.dumps(value, indent=1))
    else:
        kit.write(name, value)
    return name


def counts(documents, against, **options):
    """The documents removed, and the benchmark's items in all and found."""
    report = decontaminate(saved("in.jsonl", documents), against, items="items.jsonl", **options)
    return report.removed, report.benchmarks[0].items, report.benchmarks[0].found


@pytest.mark.parametrize(
    "columns", ["", "#examples", "#examples.input", "#Examples.input,examples"]
)
def test_the_examples_inside_one_object_are_its_items(columns):
    canary, prompts = words("canary", 20), several(5, 30)
    examples = [{"id": f"e{n}", "input": text, "target": "(A)"} for n, text in enumerate(prompts)]
    saved("task.json", {"canary": canary, "examples": examples})
    assert counts([canary, *prompts[:4]], f"task.json{columns}") == (4, 5, 4)
    assert kit.rows_in("items.jsonl")[4]["item_id"] == "e4"


@pytest.mark.parametrize(
    ("columns", "expected"),
    [("context", (3, 3, 3)), ("qas.question", (1, 6, 1)), ("context,data.parts.qas", (4, 3, 3))],
)
def test_items_are_in_the_innermost_list_that_all_columns_pass_through(columns, expected):
    contexts, questions = several(3, 60), several(6, 14)
    parts = [
        {"context": context, "qas": [{"question": text} for text in questions[n::3]]}
        for n, context in enumerate(contexts)
    ]
    saved("dev.json", {"version": "1", "data": [{"parts": parts[:2]}, {"parts": parts[2:]}]})
    assert counts([*contexts, questions[0]], f"dev.json#data.parts.{columns}") == expected


def test_one_object_may_be_one_item_or_have_items_by_their_ids():
    first, second = several(2, 20)
    saved("one.json", {"problem": first, "solution": second, "tags": []})
    assert counts([first, second], "one.json") == (2, 1, 1)
    saved("keyed.json", {"17": {"question": first}, "18": {"question": second}})
    assert counts([second], "keyed.json") == counts([second], "keyed.json#question") == (1, 2, 1)
    assert [row["item_id"] for row in kit.rows_in("items.jsonl")] == ["17", "18"]


def test_nested_late_and_listed_strings_are_all_fields():
    stem, late, *turns = several(4, 20)
    rows = [{"question": {"stem": stem, "choices": [{"text": "a b", "label": "A"}]}}]
    rows += [{"question": text} for text in several(1100, 15)]
    rows += [{"question": "Why?", "passage": late}, {"turns": turns}]
    assert counts([stem, late, turns[0]], saved("quiz.jsonl", rows)) == (3, 1103, 3)
    assert counts([stem, late, turns[0]], "quiz.jsonl#turns") == (1, 1103, 1)


@pytest.mark.parametrize("first", [words(0, 20), "What is the capital of Peru?"])
def test_a_csv_file_without_a_header_has_numbered_columns(first):
    rows = [(text, "yes", "no", "B") for text in [first, *several(4, 20)]]
    saved("test.csv", rows)
    assert counts([row[0] for row in rows], "test.csv#0,1,2") == (5, 5, 5)
    with pytest.raises(InputError, match="the first line looks like an item"):
        counts(["text"], "test.csv")


def test_every_file_of_a_benchmark_is_read_or_the_run_is_refused():
    texts = several(5, 20)
    saved("quiz/a.jsonl", [{"question": text} for text in texts[:3]])
    saved("quiz/b.jsonl", [{"Question": texts[3]}])
    saved("quiz/c.csv", [["question"], [texts[4]]])
    assert counts(texts, "quiz#question") == counts(texts, "quiz") == (5, 5, 5)
    saved("quiz/d.jsonl", [{"prompt": texts[0], "answer": "4"}])
    with pytest.raises(InputError, match=r"d\.jsonl has no text column 'question'.*prompt"):
        counts(texts, "quiz#question,answer")
    Path("quiz/e.xlsx").write_bytes(b"PK\x03\x04 sheets")
    with pytest.raises(InputError, match=r"e\.xlsx"):
        counts(texts, "quiz")


def test_a_column_in_another_encoding_is_refused():
    question = " ".join(letters(n, 6, "бгджзилпфцчшщэюя") for n in range(20))
    Path("quiz.csv").write_bytes(f"question,answer\n{question},{words(0, 20)}\n".encode("cp1251"))
    for options in {}, {"on_error": "skip"}:
        with pytest.raises(InputError, match="encoding"):
            counts([question], "quiz.csv", **options)


def test_a_bare_column_is_a_benchmark():
    datasets, texts = pytest.importorskip("datasets"), several(3, 20)
    column = datasets.Dataset.from_dict({"problem": texts[:2]})["problem"]
    for given in column, np.array(texts[:2]), pd.Series(texts[:2]):
        assert decontaminate({"text": texts[1:]}, {"quiz": given}).keep.tolist() == [False, True]


@pytest.mark.parametrize("suffix", [".jsonl", ".parquet"])
def test_every_string_of_a_document_is_searched_unless_columns_are_named(suffix):
    item, other = several(2, 30)
    kit.write(f"in/a{suffix}", [{"text": other, "reply": {"parts": [each]}} for each in (item, "")])
    kit.write("in/b.jsonl", [{"content": item}] * 3)
    saved("quiz.jsonl", [item])
    assert decontaminate("in", "quiz.jsonl", output="out").removed == 4
    assert kit.texts_in("out") == [other]
    assert decontaminate(f"in/a{suffix}", "quiz.jsonl", text_column="text").removed == 0
    with pytest.raises(InputError, match=r"b\.jsonl"):
        decontaminate("in", "quiz.jsonl", text_column="text")


def test_short_fields_are_found_side_by_side():
    rows = [{"q": q, "topic": "tides", "choices": several(4, 2, q)} for q in several(5, 10)]
    pages = [row["q"] + "".join(map("\n{}) {}".format, "abcd", row["choices"])) for row in rows]
    assert counts([*pages, f"Only {rows[0]['q']}"], saved("quiz.jsonl", rows)) == (5, 5, 5)

    rows = [("Sky", q, words((q, 1), 7), words((q, 2), 30)) for q in several(5, 9)]
    saved("qa.csv", [("Topic", "Question", "Right", "Wrong"), *rows])
    assert counts([f"Q: {row[1]}?\nA: {row[2]}" for row in rows], "qa.csv") == (5, 5, 5)


MATHS = "Find $m$ and $n$ such that $m - n = 5$ and $mn = 36$. Given $m > 0$, what is $m^2 + n$?"
CODE = "def total(rows):\n" + "".join(f"\t{words(n, 1)} = sum(rows[{n}:])\n" for n in range(8))
SUMS = [(words(n, 3), f"{n}+7", n + 7) for n in range(30, 36)]
COPIES = {
    "other delimiters": (MATHS, MATHS.replace(" $", r" \( ").replace("$", r" \)")),
    "no delimiters": (MATHS, MATHS.replace("$", "")),
    "code in JSON": (CODE, json.dumps({"arguments": CODE})),
    "Chinese in JSON": (han(0, 40), json.dumps({"arguments": han(0, 40)})),
    "radicals": tuple(sign.join(han(n, 6) for n in range(6)) for sign in "\u2f24\u5927"),
    "no notes": (
        "\n".join(f"{text} {terms} = <<{terms}={total}>>{total}" for text, terms, total in SUMS),
        "\n".join(f"{text} {terms} = {total}" for text, terms, total in SUMS),
    ),
}


@pytest.mark.parametrize("form", COPIES)
def test_an_item_is_found_however_it_is_spelt(form):
    item, copy = COPIES[form]
    page = f"{words(1, 30)} {copy} {words(2, 30)}"
    assert counts([page, words(1, 30)], saved("quiz.jsonl", [item])) == (1, 1, 1)


def test_a_short_item_is_found_only_as_a_whole_prompt_and_is_never_clean():
    items = [f"{text}?" for text in several(5, 7)]
    documents = [*items[:4], f"{words(1, 40)} {items[4]} {words(2, 40)}"]
    assert counts(documents, saved("quiz.jsonl", items)) == (4, 5, 4)
    last = kit.rows_in("items.jsonl")[4]
    assert (last["state"], last["whole_only"]) == ("unchecked", True)


def test_a_short_item_is_found_in_columns_of_any_order():
    saved("quiz.jsonl", [{"question": "Herons eat", "answer": "small fish"}])
    rows = [{"a": answer, "id": "17", "q": "Herons eat..."} for answer in ("Small fish", "Grass")]
    assert counts([*rows, "Herons eat small fish."], "quiz.jsonl") == (2, 1, 1)


def test_an_item_with_a_long_field_of_signs_is_never_clean():
    rows = [{"task": words(0, 20), "input": "[({<" * 10}, {"task": words(1, 20), "input": "?"}]
    counts(["[({<" * 10], saved("quiz.jsonl", rows))
    assert [row["state"] for row in kit.rows_in("items.jsonl")] == ["unchecked", "clean"]


def test_stock_phrases_in_scripts_without_spaces_remove_nothing():
    month = "เดือนกุมภาพันธ์"
    questions = [letters(n, 300, "กขคงจชดตทนบปพมยรลวสหอาเแ") for n in range(6)]
    saved("thai.jsonl", [{"question": questions[0], "answer": month}])
    assert counts([f"{question} {month}" for question in questions], "thai.jsonl") == (1, 1, 1)

    stem = "根据上面的短文，下列哪一项说法正确"
    rows = [(stem, *(han(4 * n + k, 12) for k in range(4))) for n in range(10)]
    saved("quiz.csv", [("Question", *"ABCD"), *rows[:2]])
    assert counts(["\n".join(row) for row in rows[1:]], "quiz.csv") == (1, 2, 1)


def test_variants_of_one_question_do_not_hide_each_other():
    template = " {} ".join(several(4, 15))
    questions = [template.format(x, y, z) for x in (1, 4, 6) for y in (15, 25) for z in (2, 3, 8)]
    rows = [{"question": question, "answer": words(question, 30)} for question in questions]
    pages = [f"Solve this: {question}" for question in questions[1:]]
    assert counts(pages, saved("quiz.jsonl", rows)) == (17, 18, 17)


def test_a_field_that_most_items_share_is_left_out_unless_it_is_the_only_one():
    notice, questions = words(0, 25), several(60, 20)
    saved("quiz.jsonl", [{"notice": notice, "question": text} for text in questions[:50]])
    pages = [f"{notice}\n{question}" for question in questions[49:]]
    assert counts(pages, "quiz.jsonl") == (1, 50, 1)
    assert counts(pages, "quiz.jsonl#notice") == (11, 50, 50)


def test_many_items_on_one_context_are_stored_once_for_each_document(monkeypatch):
    from firstseen.commands.decontamination import findings

    stored, tally = [], findings._tally
    monkeypatch.setattr(findings, "_WINDOW_MATCHES", 1000)
    monkeypatch.setattr(findings, "_tally", lambda found: stored.append(found) or tally(found))
    context = words(0, 25)
    saved("quiz.jsonl", [{"context": context, "question": f"Number {n}"} for n in range(200)])
    pages = [f"{n} {context}" for n in range(100)]
    assert counts(pages, "quiz.jsonl#context", matches="m.parquet") == (100, 200, 200)
    assert sum(piece.summary.lengths["row"] for piece in stored[0].scanned.pieces) == 100
    pairs = [(row["row"], row["item_row"]) for row in kit.rows_in("m.parquet")]
    assert pairs == [(row, item) for row in range(100) for item in range(200)]


class BagOfWords:
    """A model for which the order of words does not matter."""

    def encode(self, texts):
        places = [[kit.VOCABULARY.index(word) for word in text.split()] for text in texts]
        return np.array(
            [np.bincount(each, minlength=len(kit.VOCABULARY)) for each in places], float
        )


def test_matches_in_meaning_are_told_apart_from_those_on_letters():
    items = [kit.page(n, 1, 20) for n in range(3)]
    reworded = " ".join(reversed(items[1].split()))
    chats = [{"id": "a", "turns": [kit.page(9, 1), text]} for text in (items[0], reworded, None)]
    options = {"model": BagOfWords(), "threshold": 0.9, "report": "r.html"}
    report = decontaminate(chats, {"quiz": {"q": items}}, **options)
    assert (report.removed, report.removed_in_meaning) == (2, 1)
    assert (report.benchmarks[0].found, report.benchmarks[0].found_in_meaning) == (2, 1)
    on_letters, in_meaning = report.matches.to_pylist()
    assert (on_letters["match"], in_meaning["match"]) == ("letters", "meaning")
    assert f"a\n{kit.page(9, 1)}\n{reworded}"[in_meaning["start"] : in_meaning["end"]] == reworded
    assert "<b>1.00</b> in meaning" in Path("r.html").read_text()
