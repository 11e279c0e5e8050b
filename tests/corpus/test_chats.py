"""The canonical form of chats. Keys depend on the pinned texts here, so those never change."""

import json

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firstseen.corpus.texts.values import ValueTexts
from firstseen.errors import InputError

from .support import batches, jsonl, parquet, problems, save, texts

WHOLE = {"whole_messages": True}


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def call(arguments, label="call_1"):
    function = {"name": "heat", "arguments": arguments}
    return say("assistant", None, tool_calls=[{"id": label, "function": function}])


def chats(*lists):
    return [{"text": messages} for messages in lists]


PICTURE = {"type": "image_url", "image_url": {"url": "a.png"}}
#: A chat, its `joined` text, and its `exact` text.
PINNED = {
    "plain": ([say("user", "a"), say("assistant", "b")], "a\nb", b"\xfca\xfeb\xfd"),
    "ShareGPT": (
        [{"from": "human", "value": "a"}, {"from": "GPT", "value": "b"}],
        "a\nb",
        b"\xfca\xfeb\xfd",
    ),
    "roles out of turn": (
        [say("system", "a"), say("user", "b"), say("user", "c")],
        "a\nb\nc",
        b"\xfcsystem\xffa\xfeuser\xffb\xfec\xfd",
    ),
    "notes on a message": ([say("user", "a", time=5, tool_calls=[])], "a", b"\xfca\xfd"),
    "reasoning": (
        [say("user", "a", reasoning_content="é")],
        "a\né",
        b"\xfca\xffreasoning_content\xff\xc3\xa9\xfd",
    ),
    "a call": (
        [say("user", "a"), call('{"to": 21.0, "id": 7, "x": null}')],
        'a\n[{"function":{"arguments":{"id":7,"to":21},"name":"heat"}}]',
        b'\xfca\xfe\xfftool_calls\xff[{"function":{"arguments":{"id":7,"to":21},"name":"heat"}}]\xfd',
    ),
    "an image": (
        [say("user", [PICTURE, {"type": "text", "text": "a"}])],
        '{"url":"a.png"}\na',
        b'\xfc\xfc\xffimage_url\xff{"url":"a.png"}\xfea\xfd\xfd',
    ),
    "another part": (
        [say("user", [{"type": "tool_use", "id": "t1", "input": {"q": 1}}])],
        '{"input":{"q":1},"type":"tool_use"}',
        b'\xfc\xfc\xff\xff{"input":{"q":1},"type":"tool_use"}\xfd\xfd',
    ),
    "encoded data": (
        [say("user", "a", image="QUJD" * 64)],
        "a\nb294cfeebf5879978a04d744e3520faf",
        b"\xfca\xffimage\xffb294cfeebf5879978a04d744e3520faf\xfd",
    ),
    "one message": (say("user", "a"), "a", b"\xfca\xfd"),
}


@pytest.mark.parametrize("name", PINNED)
def test_the_canonical_form(write, name):
    chat, joined, exact = PINNED[name]
    path = write(chats(chat, None))
    assert texts(path, **WHOLE) == [joined, None]
    assert texts(path, mode="exact", **WHOLE) == [exact, None]


def test_the_spelling_of_a_call_does_not_count(write):
    def text_of(*messages):
        return texts(write(chats(*([message] for message in messages))), mode="exact", **WHOLE)

    first, other = text_of(call({"to": 21, "room": "a"}), call({"to": 0.5, "id": 1}))
    assert first != other
    assert text_of(call('{"room":"a", "to":21}', "call_2")) == [first]
    as_string = json.dumps(call({"to": 21, "room": "a"})["tool_calls"])
    assert text_of(say("assistant", None, tool_calls=as_string)) == [first]


@pytest.mark.parametrize("arguments", ["{", "[" * 60 + "]" * 60, "[" * 5000], ids=len)
def test_arguments_that_are_not_usable_json_stay_a_string(write, arguments):
    first, second = texts(write(chats([call(arguments)], [call(arguments + " ")])), **WHOLE)
    assert first != second


def test_an_image_is_the_same_as_bytes_and_as_base64(tmp_path):
    table = {"text": [[say("user", "a", image=b"ABC" * 64)]]}
    assert texts(save(tmp_path / "a.parquet", parquet(table)), **WHOLE) == [
        PINNED["encoded data"][1]
    ]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "s\nd\nu\na"),
        ({"skips_system": True}, "u\na"),
        ({"roles": ("gpt",)}, "a"),
        ({"roles": ("system", "user"), "skips_system": True}, "s\nu"),
        ({"roles": ("tool",)}, None),
    ],
    ids=str,
)
def test_turns_are_chosen_by_role(write, options, expected):
    chat = [say(role, role[0]) for role in ("system", "developer")]
    chat += [{"from": "human", "value": "u"}, say("assistant", "a")]
    (batch,) = batches(write(chats(chat)), **options)
    assert batch.texts.to_pylist() == [expected]
    assert batch.is_plain == (not options)


def test_one_message_is_a_text_column_without_any_option(write):
    path = write(chats({"from": "gpt", "value": "a"}, {"from": "gpt", "value": None}, None))
    assert texts(path) == ["a", None, None]
    with pytest.raises(InputError, match="not text"):
        texts(path, mode="plain")


@pytest.mark.parametrize("value", [{"a": "b"}, [{"words": "a"}]], ids=str)
def test_other_objects_are_still_not_text(write, value):
    with pytest.raises(InputError, match=r"'text' (is|holds) "):
        texts(write(chats(value)), **WHOLE)


def test_a_call_that_is_not_utf8_is_a_bad_record(tmp_path):
    broken = pa.array([b"ok", b"\xff"]).view(pa.string())
    messages = pa.StructArray.from_arrays([pa.array(["a", "b"]), broken], ["content", "reasoning"])
    path = save(tmp_path / "a.parquet", parquet({"text": messages}))
    assert problems(path, **WHOLE) == {1: "row 1: the text is not valid UTF-8"}


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
def test_ordinary_chats_are_not_taken_one_by_one(tmp_path, monkeypatch, suffix):
    records = chats([say("system", "s"), say("user", "a", tool_calls=[], refusal=None)])
    data = jsonl(records) if suffix == "jsonl" else parquet(pa.Table.from_pylist(records))
    monkeypatch.delattr(ValueTexts, "of_list")
    assert texts(save(tmp_path / f"a.{suffix}", data), skips_system=True, **WHOLE) == ["a"]


def messages_of(contents):
    optional = {
        "role": st.sampled_from([None, "system", "user", "Human", "gpt"]),
        "reasoning": st.sampled_from([None, None, "", "r"]),
        "tool_calls": st.sampled_from([None, None, [], call("{}")["tool_calls"]]),
        "weight": st.just(1),
    }
    message = st.fixed_dictionaries({"content": st.none() | contents}, optional=optional)
    return st.lists(st.none() | st.lists(message, max_size=3), min_size=1, max_size=3)


PARTS = st.lists(st.sampled_from([{"text": "p"}, {"text": ""}, PICTURE, {"id": 1}]), max_size=2)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    lists=messages_of(st.sampled_from(["", "a", "b"])) | messages_of(PARTS),
    mode=st.sampled_from(["joined", "exact"]),
    turns=st.sampled_from([{}, {"skips_system": True}, {"roles": ("user",)}]),
)
def test_all_readers_agree(tmp_path_factory, lists, mode, turns):
    folder, records = tmp_path_factory.getbasetemp(), chats(*lists)
    by_json = save(folder / "slow.jsonl", jsonl(record | {"odd": "\ud800"} for record in records))
    (expected,) = batches(by_json, mode=mode, **WHOLE, **turns)
    for name, data in [("a.jsonl", jsonl(records)), ("a.parquet", parquet({"text": lists}))]:
        (batch,) = batches(save(folder / name, data), mode=mode, **WHOLE, **turns)
        assert (batch.texts, batch.is_plain) == (expected.texts, expected.is_plain)
    if expected.is_plain:
        assert expected.texts.to_pylist() == texts(by_json, mode=mode)
