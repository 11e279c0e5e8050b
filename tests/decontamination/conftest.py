import pytest

import kit


@pytest.fixture
def quiz():
    """Five items, each with two fields of 24 words."""
    return [
        {"id": f"q{n}", "question": kit.page(f"q{n}", 2), "answer": kit.page(f"a{n}", 2)}
        for n in range(5)
    ]


@pytest.fixture
def texts(quiz):
    """Eight documents. Rows 1 and 6 hold the first question, and row 4 the third answer."""
    held = {1: quiz[0]["question"], 4: quiz[2]["answer"], 6: quiz[0]["question"].upper()}
    return [f"{kit.page(n)} {held.get(n, '')} {kit.page(-n - 1)}" for n in range(8)]


@pytest.fixture
def clean_texts(texts):
    return [texts[row] for row in (0, 2, 3, 5, 7)]


@pytest.fixture
def files(tmp_path, monkeypatch, quiz, texts):
    """The working folder, with the corpus `in` and the benchmark `quiz.jsonl`."""
    kit.write(tmp_path / "in/a.jsonl", texts[:4])
    kit.write(tmp_path / "in/deep/b.parquet", texts[4:])
    kit.write(tmp_path / "quiz.jsonl", quiz)
    monkeypatch.chdir(tmp_path)
    return tmp_path
