import pytest

from firstseen import Settings, SettingsError
from firstseen.methods.settings import Choice, slots_to_agree
from firstseen.runtime.budget import parse_size, share_out


def test_presets():
    def facts(name):
        settings = Settings.preset(name)
        return settings.shingle, settings.num_perms, settings.bands, settings.threshold

    assert facts("default") == ("word:5", 128, 16, 0.75)
    assert facts("puffer") == ("char:20", 128, 16, None)
    assert facts("marin") == ("char:5", 286, 26, None)
    assert Settings.preset("marin").text_cap_chars == 500_000
    assert Settings.preset("marin", text_cap_chars=0).text_cap_chars is None


@pytest.mark.parametrize(
    ("threshold", "bands"), [(0.3, 64), (0.5, 32), (0.75, 16), (0.9, 8), (0.95, 8), (1.0, 1)]
)
def test_a_threshold_picks_the_most_rows_that_find_four_pairs_in_five(threshold, bands):
    assert Settings.preset(threshold=threshold).bands == bands
    assert Settings.preset(threshold=threshold, bands=4).bands == 4


def test_a_threshold_turns_verification_on():
    assert Settings.preset("puffer", threshold=0.8).verify
    assert slots_to_agree(Settings.preset(threshold=0.75)) == 104
    assert slots_to_agree(Settings.preset(threshold=1.0)) == 128
    assert slots_to_agree(Settings.preset(verify=False)) == 0


@pytest.mark.parametrize(
    ("overrides", "named"),
    [
        ({"threshold": float("nan")}, "threshold"),
        ({"threshold": 0}, "threshold"),
        ({"num_perms": 10**9}, "num_perms"),
        ({"bands": 0}, "bands"),
        ({"seed": -1}, "seed"),
        ({"fanout": 1}, "fanout"),
        ({"shingle": "word:0"}, "shingle"),
        ({"min_chars": 3}, "min_chars does not apply"),
        ({"method": "exact", "threshold": 0.8}, "threshold does not apply"),
    ],
)
def test_bad_settings_are_named(overrides, named):
    with pytest.raises(SettingsError, match=named):
        Settings.preset(**overrides)


@pytest.mark.parametrize(
    ("preset", "overrides"),
    [
        ("default", {"verify": False, "num_perms": 64, "bands": 8}),
        ("marin", {"threshold": 0.8, "text_cap_chars": 0}),
        ("default", {"method": "paragraph", "min_chars": 9}),
    ],
)
def test_repeating_the_first_runs_options_is_no_contradiction(preset, overrides):
    stored = Settings.preset(preset, **overrides)
    assert Choice(None, preset, overrides).for_index(stored) == stored
    assert Choice(None, None, {}).for_index(stored) == stored


def test_a_memory_budget_is_shared_out():
    sizes = ["4GiB", "4g", "1.5 GB", "256MiB", 5 << 20]
    assert list(map(parse_size, sizes)) == [4 << 30, 4 << 30, 1_500_000_000, 256 << 20, 5 << 20]
    assert share_out(64, 256 << 20) == (2, 128 << 20)
    assert share_out(2, 4 << 30) == (2, 2 << 30)
