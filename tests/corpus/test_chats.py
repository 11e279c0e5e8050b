"""The canonical form of chats. Keys depend on the pinned texts here, so those never change."""

import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

import firstseen
from firstseen.corpus import Reading
from firstseen.errors import InputError
from kit import page, seeds

from .support import batches, jsonl, parquet, problems, save, texts
from .twin import NotText, Twin, strings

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


WORDS = ["", "a", "b\n", 'é"\\\x01', "😀", "QUJD" * 64, "long " * 60, "[]", '{"b": 1.0, "id": [2]}']
KEYS = ["id", "function", "arguments", "input", "call_id", "é", "b", "a\t"]
ROLES = [None, "system", "user", "Human", "gpt", "prompter", "tool"]


def any_value(rng, depth=3):
    kind = rng.randrange(5 if depth else 2)
    if kind < 2:
        return rng.choice([WORDS, [None, True, 0, -7, 2.0, 0.1, 1e22, 2**70]][kind])
    if kind == 2:
        return [any_value(rng, depth - 1) for _ in range(rng.randrange(3))]
    members = {key: any_value(rng, depth - 1) for key in rng.sample(KEYS, rng.randrange(4))}
    return members if kind == 3 else json.dumps(members)


def any_chat(rng, is_typed, depth=2):
    """With `is_typed`, each field has one type, so that Parquet can hold it."""

    def message():
        fields = {
            "content": lambda: rng.choice([None, *WORDS]),
            "role": lambda: rng.choice(ROLES),
            "text": lambda: any_chat(rng, is_typed, depth - 1) if depth else None,
            "reasoning": lambda: rng.choice(WORDS),
            "context": lambda: rng.choice(WORDS),
            "tool_calls": lambda: call(rng.choice(WORDS))["tool_calls"] * rng.randrange(3),
            "image_url": lambda: {"url": rng.choice(WORDS), "width": rng.choice([None, 1, 0.5])},
            "replies": lambda: any_chat(rng, is_typed, depth - 1) if depth else None,
            "weight": lambda: 1,
        }
        chosen = ["content", "role", *rng.sample(list(fields), rng.randrange(3))]
        made = {key: fields[key]() for key in fields if key in chosen}
        if not is_typed and rng.random() < 0.3:
            made[rng.choice([*fields, "value", "from"])] = any_value(rng)
        return made if is_typed or rng.random() < 0.95 else any_value(rng)

    return [message() for _ in range(rng.randrange(4))]


FORMS = [{}, WHOLE, WHOLE | {"every_field": True}]
TURNS = [{}, {"skips_system": True}, {"roles": ("user",)}]


@pytest.mark.parametrize("suffix", ["jsonl", "parquet", "JSON in parquet"])
@pytest.mark.parametrize("mode", ["joined", "exact"])
@pytest.mark.parametrize("case", seeds(3, 9))
def test_texts_and_fields_are_those_of_the_twin(tmp_path, suffix, mode, case):
    form, turns = case % 3, TURNS[(case + case // 3 + 2) % 3]
    rng = random.Random(f"{suffix} {mode} {case}")
    values = [any_chat(rng, suffix == "parquet") for _ in range(150)] + [None]
    if suffix == "parquet":
        path = save(tmp_path / "a.parquet", parquet({"text": values}))
    else:
        values += [any_value(rng) for _ in range(20)] + [say("user", "a")]
        spelt = pa.array(map(json.dumps, values)).cast(pa.json_())
        data = jsonl(chats(*values)) if suffix == "jsonl" else parquet({"text": spelt})
        path = save(tmp_path / f"a.{suffix.split()[-1]}", data)

    def expected(value, options):
        try:
            newest = Twin(Reading(**options | FORMS[-1]))
            return [Twin(Reading(**options)).text(value), *newest.fields(value)]
        except NotText:
            return [None] * 4

    options = {"mode": mode, **FORMS[form], **turns}
    (batch,) = batches(path, skip_bad=True, with_fields=True, **options)
    columns = [each.view(pa.large_binary()).to_pylist() for each in (batch.texts, *batch.fields)]
    for value, *found in zip(values, *columns, strict=True):
        assert found == expected(value, options), value
    stored = pq.read_table(path)["text"].to_pylist() if suffix == "parquet" else values
    assert texts(path, mode="strings", text_columns=()) == list(map(strings, stored))


@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
def test_every_arrow_type_of_a_chat_gives_the_same_text(tmp_path, suffix):
    lists = [[say("user", "a", z="1", b="2"), say("gpt", "c", z="3", b="4")], None, []] * 2
    expected = texts(save(tmp_path / "a.jsonl", jsonl(chats(*lists))), **FORMS[-1])
    assert expected[0] == "a\n2\n1\nc\n4\n3"
    view = pa.string_view() if suffix == "arrow" else pa.large_string()
    strings = [view, pa.binary(), pa.dictionary(pa.int32(), pa.string())]
    kinds = [pa.list_(pa.map_(pa.string(), pa.string()))]
    for kind, list_of in zip(strings, [pa.list_, pa.large_list, pa.list_], strict=True):
        fields = {"role": kind, "content": kind, "z": pa.string(), "b": pa.string()}
        kinds.append(list_of(pa.struct(fields)))
    for kind in kinds:
        table, path = pa.table({"text": pa.array(lists, kind)}), tmp_path / f"a.{suffix}"
        (pq.write_table if suffix == "parquet" else feather.write_feather)(table, path)
        assert texts(path, batch_bytes=100, **FORMS[-1]) == expected, kind


def test_a_field_of_any_type_counts(tmp_path):
    fields = {"content": ["a"], "ok": [True], "sent": pa.array([2**62], pa.timestamp("us"))}
    messages = pa.table(fields).to_struct_array()
    (text,) = texts(save(tmp_path / "a.parquet", parquet({"text": messages})), **FORMS[-1])
    assert text.startswith('a\ntrue\n"')


@pytest.mark.parametrize("key", ["content", "replies", "tool_calls"])
def test_chats_as_deep_as_a_record_may_be(tmp_path, key):
    chat = "deepest" if key == "content" else [say("user", "deepest")]
    for _ in range(98):
        chat = [{"value": None, "text": "x", key: chat}]
    (text,) = texts(save(tmp_path / "a.jsonl", jsonl(chats(chat))), **FORMS[-1])
    assert "deepest" in text


def kept(tmp_path, lists, **options):
    source = save(tmp_path / "in.jsonl", jsonl(chats(*lists)))
    return firstseen.dedup(source, output=tmp_path / "out", overwrite=True, **options).kept


def test_a_document_in_the_system_turn_counts(tmp_path):
    rest = [say("user", "Is the message above spam?"), say("assistant", "Yes")]
    assert kept(tmp_path, [[say("system", page(n % 4)), *rest] for n in range(6)]) == 4


def test_short_answers_to_one_long_prompt_count(tmp_path):
    lists = [
        [say("user", page(0, lines=40)), say("assistant", page(n, 1, 20))] for n in range(1, 6)
    ]
    assert (kept(tmp_path, lists), kept(tmp_path, lists, roles="user")) == (5, 1)


@pytest.mark.parametrize("method", ["fuzzy", "exact"])
def test_attachments_and_replies_count_but_not_bookkeeping(tmp_path, method):
    lists = [[say("user", "Sum this up.", context=page(n % 3), id=n, weight=n)] for n in range(6)]
    assert kept(tmp_path, lists, method=method) == 3
    replies = [[{"role": "assistant", "text": page(n % 2), "replies": []}] for n in range(4)]
    trees = [{"role": "prompter", "text": page(9), "replies": each} for each in replies]
    assert kept(tmp_path, trees, method=method) == 2


def test_roles_must_select_what_the_user_says(tmp_path):
    def asked_by(role):
        return [[say(role, page(n)), say("assistant", "Yes.")] for n in range(5)]

    assert kept(tmp_path, asked_by("prompter"), roles="user,assistant") == 5
    assert kept(tmp_path, asked_by("customer"), roles="customer") == 5
    for role, roles in ("customer", "user,assistant"), ("user", "usr"), ("user", "assistant"):
        with pytest.raises(InputError, match=f"roles found are 'assistant', '{role}'"):
            kept(tmp_path, asked_by(role), roles=roles)


def test_chats_that_datasets_holds_as_json(tmp_path):
    datasets = pytest.importorskip("datasets")
    ends = [call({"q": 1}) if n % 9 == 0 else say("assistant", "Yes") for n in range(20)]
    lists = [
        [say("system", page(0, 40)), say("user", page(n, 1)), end] for n, end in enumerate(ends)
    ]
    source = save(tmp_path / "in.jsonl", jsonl(chats(*lists, lists[0])))
    data = datasets.Dataset.from_json(str(source), cache_dir=str(tmp_path / "cache"))
    assert firstseen.find_duplicates(data).keep.sum() == 20
    data.save_to_disk(tmp_path / "saved")
    data.to_parquet(tmp_path / "a.parquet")
    for name in "saved", "a.parquet":
        assert firstseen.dedup(tmp_path / name, output=tmp_path / f"out-{name}").kept == 20
