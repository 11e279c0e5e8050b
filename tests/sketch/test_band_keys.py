"""What `band_keys` accepts, and what it says of the rest."""

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from firstseen import band_keys
from firstseen.errors import InputError, SettingsError
from firstseen.methods.settings import Settings
from sketch import twin

TEXTS = ["red kite", None, "blue heron", "", "???", "red kite"]


@pytest.mark.parametrize(
    "texts",
    [
        TEXTS,
        tuple(TEXTS),
        np.array(TEXTS, object),
        pa.array(TEXTS),
        pa.array(TEXTS, pa.large_string()),
        pa.array(TEXTS, pa.string_view()),
        pa.array(TEXTS).dictionary_encode(),
        pa.chunked_array([TEXTS[:1], [], TEXTS[1:]], pa.string()),
        pl.Series(TEXTS),
        pl.Series(TEXTS, dtype=pl.Categorical),
        [np.nan if text is None else text for text in TEXTS],
    ],
)
def test_any_column_of_text(texts):
    expected = [(twin.sketch(text, Settings()) or [[0] * 16])[0] for text in TEXTS]
    keys = band_keys(texts)
    assert keys.dtype == np.uint64
    assert keys.tolist() == expected


@pytest.mark.parametrize("texts", [[], pa.array([]), pa.chunked_array([], pa.string())])
def test_no_texts(texts):
    assert band_keys(texts).shape == (0, 16)


@pytest.mark.parametrize("dtype", [None, object, "string", "category"])
def test_a_pandas_series_with_missing_texts(dtype):
    pd = pytest.importorskip("pandas")
    series = pd.Series(["red kite", np.nan, None], index=["columns", "schema", 0], dtype=dtype)
    expected = band_keys(["red kite", None, None]).tolist()
    assert band_keys(series).tolist() == band_keys(series.tolist()).tolist() == expected
    assert band_keys(pd.Series([np.nan, np.nan])).tolist() == expected[1:]
    with pytest.raises(InputError, match="text 1 must be a str or None, not int"):
        band_keys(pd.Series(["a", 1]))
    with pytest.raises(InputError, match="one column, not DataFrame"):
        band_keys(series.to_frame("text"))


@pytest.mark.parametrize(
    "convert",
    [pa.table, pa.Table.to_reader, pl.DataFrame, pl.LazyFrame, duckdb.from_arrow],
)
def test_a_table_is_refused(convert):
    with pytest.raises(InputError, match=r"one column.*pass its column"):
        band_keys(convert(pa.table({"text": ["red kite"]})))


def test_a_lone_surrogate_is_a_replacement_character():
    assert band_keys(["a\ud800b", None]).tolist() == band_keys(["a\ufffdb", None]).tolist()


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ("one text", "not str"),
        (None, "not NoneType"),
        (pa.table({"text": ["a"]}), "not Table"),
        (["a", b"b"], "text 1 must be a str or None, not bytes"),
        (["a", 1.5], "text 1 must be a str or None, not float"),
        (pa.array([1]), "not int64"),
    ],
)
def test_other_things_are_refused(texts, message):
    with pytest.raises(InputError, match=message):
        band_keys(texts)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (Settings.preset(method="paragraph"), "keys lines"),
        (Settings.for_keys(), "bare keys"),
        ("marin", "Settings.preset"),
    ],
)
def test_settings_without_keys_for_texts_are_refused(settings, message):
    with pytest.raises(SettingsError, match=message):
        band_keys(["a"], settings)
