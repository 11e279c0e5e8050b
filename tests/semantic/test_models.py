"""The semantic method with a tiny model, in which each word has a vector at right angles to all."""

import json
import pickle
import sys

import numpy as np
import onnx
import pyarrow as pa
import pytest
from onnx import TensorProto, helper, numpy_helper

import firstseen
from firstseen import SettingsError, find_duplicates
from firstseen.methods.semantic import embedding, models
from firstseen.methods.semantic.search import MeaningSearch
from kit import texts_in, write

WORDS = [f"w{number}" for number in range(60)]
TOKENS = {token: n for n, token in enumerate(["[UNK]", "[CLS]", "[SEP]", "a", "same", *WORDS])}
#: Windows have eight words, between the two special tokens.
LIMIT = 10


def words(first, end):
    return " ".join(WORDS[first:end])


@pytest.fixture
def model(tmp_path):
    """`same` means what `w0` does. The special tokens weigh little."""
    folder, table = tmp_path / "model", np.eye(len(TOKENS), dtype=np.float32)
    table[TOKENS["same"]], table[1:3] = table[TOKENS["w0"]], table[1:3] / 1000
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["last_hidden_state"])],
        "tiny",
        [
            helper.make_tensor_value_info(name, TensorProto.INT64, ["rows", "tokens"])
            for name in ("input_ids", "attention_mask")
        ],
        [helper.make_tensor_value_info("last_hidden_state", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(table, "table")],
    )
    (folder / "onnx").mkdir(parents=True)
    network = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    onnx.save(network, folder / "onnx/model.onnx")
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        # A tokenizer's own truncation is often shorter than its model's limit.
        "truncation": {
            "direction": "Right",
            "max_length": 4,
            "strategy": "LongestFirst",
            "stride": 0,
        },
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
        "model": {"type": "WordLevel", "vocab": TOKENS, "unk_token": "[UNK]"},
    }
    save(folder / "tokenizer.json", tokenizer)
    save(folder / "tokenizer_config.json", {"model_max_length": 512})
    save(folder / "sentence_bert_config.json", {"max_seq_length": LIMIT})
    return folder


def save(path, value):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value))


class BagOfWords:
    """Like a sentence transformer, it reads no more than its limit."""

    max_seq_length = LIMIT

    def encode(self, texts):
        return [[text.split()[:LIMIT].count(word) for word in WORDS] for text in texts]


def kept(data, model, *columns, **options):
    found = find_duplicates(
        data, *columns, method="semantic", threshold=0.8, model=model, **options
    )
    return np.flatnonzero(found.keep).tolist()


def test_other_words_for_the_same_are_removed(run, tmp_path, model):
    texts = ["w0 w1 w2 w3 w4", "w4 w3 w2 w1 same", "w0 w1 w2 w3 w5", "w0 w1 w6 w7 w8", "", None, ""]
    write(tmp_path / "in.jsonl", texts)
    options = "--method", "semantic", "--model", model, "--threshold", "0.75"
    run("dedup", "in.jsonl", "--output", "out", *options)
    assert texts_in(tmp_path / "out") == [texts[0], *texts[3:]]
    found = find_duplicates(texts, method="semantic", threshold=0.75, model=model)
    assert found.removals["similarity"].to_pylist() == [1, 0.8]


@pytest.mark.parametrize("is_own", [False, True])
def test_long_texts_must_be_alike_throughout(model, is_own):
    start, end = words(0, 40), words(50, 58)
    texts = [
        f"{start} {words(40, 48)}",
        f"{start} {end}",  # It only begins like the first.
        f"{words(0, 8)} {' '.join([words(41, 49)] * 4)} {end}",  # Its middle differs.
        start,
        words(0, 8),
        f"{start} {end}".replace("w20", "w59"),
    ]
    assert kept(texts, BagOfWords() if is_own else model) == [0, 1, 2, 3, 4]


def test_each_field_must_match(model):
    rows = [{"context": words(0, 7), "question": each} for each in ("w8", "w9", "w8", None, "")]
    assert kept(rows, model, ["context", "question"]) == [0, 1, 3]
    assert kept(rows, model, ["context", "question"], whole=True) == [0]


def test_each_role_of_a_chat_must_match(model):
    chats = [
        [{"role": "user", "content": words(0, 7)}, {"role": "assistant", "content": answer}]
        for answer in ("w0", "w9", "same")
    ]
    assert kept(chats, model) == [0, 1]
    assert kept(chats, model, roles="user") == [0]


def test_texts_that_the_model_cannot_read_match_only_their_copies(run, tmp_path, model):
    write(tmp_path / "in.jsonl", ["你好 世界", "再见 朋友", "你好 世界", "w1 w2"])
    options = "--method", "semantic", "--model", model, "--threshold", "0.9"
    assert (
        "3  in words that the model does not know"
        in run("dedup", "in.jsonl", "--output", "out", *options).out
    )
    assert texts_in(tmp_path / "out") == ["你好 世界", "再见 朋友", "w1 w2"]


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"pooling_mode_mean_tokens": True, "pooling_mode_cls_token": False}, [0, 1]),
        ({"pooling_mode_mean_tokens": False, "pooling_mode_max_tokens": True}, [0, 2]),
        ({"pooling_mode": "cls"}, [0]),
    ],
)
def test_the_models_own_pooling(model, config, expected):
    save(model / "1_Pooling/config.json", config)
    assert kept(["w1 w1 w1 w1 w2", "w1 w2 w2 w2 w2", "w1"], model) == expected


def test_an_export_takes_its_recipe_from_the_model_that_it_names(model, tmp_path, monkeypatch):
    import huggingface_hub.constants

    def cached(name):
        (repository := tmp_path / "hub" / f"models--{name}" / "refs").mkdir(parents=True)
        (repository / "main").write_text("0" * 40)
        (repository.parent / "snapshots").mkdir()
        return repository.parent / "snapshots" / ("0" * 40)

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    (model / "README.md").write_text("---\nbase_model: makers/tiny\n---\n")
    model.rename(cached("exporters--tiny"))
    (original := cached("makers--tiny")).mkdir()
    save(original / "1_Pooling/config.json", {"pooling_mode_cls_token": True})
    assert kept(["w1", "w2"], "exporters/tiny") == [0]
    with pytest.raises(SettingsError, match="exporters/absent is not a folder, and the Hugging"):
        kept(["w1"], "exporters/absent")


def test_a_retry_embeds_only_what_is_left(model, tmp_path, monkeypatch):
    monkeypatch.setattr(embedding, "CHUNK_ROWS", 5)
    source, seen, vectors = write(tmp_path / "in.jsonl", WORDS[:20] * 2), [], models._Onnx.vectors

    def interrupted(self, windows):
        if len(windows) > 1:  # Loading tries one window.
            seen.append(windows)
            if len(seen) == 3:
                raise KeyboardInterrupt
        return vectors(self, windows)

    monkeypatch.setattr(models._Onnx, "vectors", interrupted)
    options = {"method": "semantic", "threshold": 0.9, "model": model, "workers": 1}
    with pytest.raises(KeyboardInterrupt):
        firstseen.dedup(source, output=tmp_path / "out", **options)
    firstseen.dedup(source, output=tmp_path / "out", **options)
    assert [windows[0][0] for windows in seen] == [TOKENS[f"w{n}"] for n in (0, 5, 10, 10, 15)]
    assert texts_in(tmp_path / "out") == WORDS[:20]


def test_a_search_of_a_list_crosses_processes(model, tmp_path):
    listed = pa.array(["w1 w2", None, "w3 w4", "w2 w1"])
    search = pickle.loads(pickle.dumps(MeaningSearch.build(listed, model, 0.9, tmp_path / "list")))
    found = search.nearest(pa.array(["w9"] * 300 + ["w1 w2", "", "w4 w3"]))
    assert [each.tolist() for each in found] == [[300, 300, 302], [0, 3, 2], [1, 1, 1]]


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("onnx/model.onnx", None, "choose one that has ONNX weights"),
        ("onnx/model.onnx", "no model", "cannot be used"),
        ("tokenizer.json", "no tokenizer", "cannot be used"),
        ("modules.json", [{"type": "sentence_transformers.models.Dense"}], "its Dense step"),
        ("1_Pooling/config.json", {"pooling_mode": "weightedmean"}, "pooling is weightedmean"),
    ],
)
def test_a_model_that_cannot_serve_is_refused(model, tmp_path, file, content, cause):
    save(model / file, content) if content else (model / file).unlink()
    source, output = write(tmp_path / "in.jsonl", ["w1"]), tmp_path / "out"
    with pytest.raises(SettingsError, match=cause):
        firstseen.dedup(source, output=output, method="semantic", threshold=0.9, model=model)
    assert not output.exists()


def test_the_extra_is_named(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(SettingsError, match=r"firstseen\[semantic\]"):
        kept(["w1"], model)
    assert kept(["w1", "w1"], BagOfWords()) == [0]


@pytest.mark.parametrize(
    ("result", "cause"),
    [([1.0, 2.0], "a vector of numbers for each text"), ([[1.0], [np.nan]], "not finite")],
)
def test_an_object_must_give_sound_vectors(result, cause):
    with pytest.raises(SettingsError, match=cause):
        kept(["w1", "w2"], type("Model", (), {"encode": lambda self, texts: result})())
