"""Every released name, parameter, flag and JSON field is still there. More may be added."""

from pathlib import Path
from typing import TypedDict, Unpack

import pytest

import interface

RECORDS = sorted(Path(__file__).with_name("interfaces").glob("*.txt"))


@pytest.fixture(scope="module")
def current(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("interface"))
        return interface.describe()


def test_nothing_that_was_released_is_gone(current):
    assert RECORDS
    for record in RECORDS:
        assert interface.losses(interface.parse(record.read_text()), current) == []


def test_the_loss_of_any_one_fact_is_noticed():
    released = interface.parse(RECORDS[0].read_text())
    for thing, words in released.items():
        assert interface.losses({thing: words}, {}) == [f"{thing} is gone"]
        for word in set(words) - {"*"}:
            rest = [other for other in words if other != word]
            assert interface.losses({thing: words}, {thing: rest}), f"{thing}: {word}"


class Options(TypedDict, total=False):
    lazy: bool


@pytest.mark.parametrize(
    ("function", "loss"),
    [
        (lambda tag, *, lazy=False: None, None),
        (lambda tag="a", lazy=False, more=1: None, None),
        (lambda name, *, lazy=False: None, "tag is gone"),
        (lambda tag, /, *, lazy=False: None, "tag is gone"),
        (lambda *, tag, lazy=False: None, "the positions were tag"),
        (lambda tag, *, lazy=True: None, "the default of lazy was False"),
        (lambda tag, *, lazy: None, "lazy is now required"),
        (lambda tag, *, lazy=False, more: None, "more is now required"),
    ],
)
def test_a_signature_may_only_grow(function, loss):
    released = interface.parse("call f: tag * lazy=False")
    losses = interface.losses(released, {"call f": interface.signature(function)})
    assert f"call f: {loss}" in losses if loss else losses == []


def test_a_keyword_may_move_into_a_typed_dict():
    def function(tag, **options: "Unpack[Options]"):
        pass

    released = interface.parse("call f: tag * lazy=False purge=False")
    losses = interface.losses(released, {"call f": interface.signature(function)})
    assert losses == ["call f: purge is gone"]
