"""Write the Unicode tables that key scheme 1 is defined on.

    python3.15 tools/make_unicode_tables.py > src/firstseen/sketch/unicode_tables.json

The tables are part of the stored format: other tables give other keys and need a new KEY_SCHEME.
Everything comes from the standard library, so the interpreter must carry the right Unicode version.
"""

import json
import sys
import unicodedata
from collections.abc import Callable, Iterator

UNICODE_VERSION = "17.0.0"
HANGUL_SYLLABLES = range(0xAC00, 0xD7A4)
HANGUL_VOWELS_AND_FINALS = [*range(0x1161, 0x1176), *range(0x11A8, 0x11C3)]

#: The parts of Unicode that hold the scripts written without spaces, ends included.
UNSPACED_BLOCKS = [
    (0x0E00, 0x0EFF),  # Thai, Lao
    (0x1000, 0x109F),  # Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x19E0, 0x19FF),  # Khmer symbols
    (0x2E80, 0x2FDF),  # Han radicals
    (0x3005, 0x3007),  # Han iteration mark, closing mark and zero
    (0x3021, 0x3029),  # Hangzhou numerals
    (0x3031, 0x3035),  # kana repeat marks
    (0x3038, 0x303C),  # more Han numerals and marks
    (0x3040, 0x30FF),  # hiragana, katakana
    (0x31F0, 0x31FF),  # katakana extensions
    (0x3400, 0x4DBF),  # Han extension A
    (0x4E00, 0x9FFF),  # Han
    (0xA9E0, 0xA9FF),  # Myanmar extension B
    (0xAA60, 0xAA7F),  # Myanmar extension A
    (0xF900, 0xFAFF),  # Han compatibility
    (0xFF66, 0xFF9F),  # half-width katakana
    (0x116D0, 0x116FF),  # Myanmar extension C
    (0x1AFF0, 0x1B16F),  # historic and small kana
    (0x20000, 0x3347F),  # Han extensions B to J
]


def characters() -> Iterator[str]:
    """Every code point but the surrogates."""
    return (chr(point) for point in range(0x110000) if not 0xD800 <= point <= 0xDFFF)


def ranges(has_property: Callable[[str], bool]) -> list[list[int]]:
    """The code points with a property, as [first, last] rows."""
    rows: list[list[int]] = []
    for point in map(ord, filter(has_property, characters())):
        if rows and rows[-1][1] == point - 1:
            rows[-1][1] = point
        else:
            rows.append([point, point])
    return rows


def changes(convert: Callable[[str], str]) -> list[list[int]]:
    """A row [code point, *result] for each character that `convert` changes."""
    return [[ord(c), *map(ord, convert(c))] for c in characters() if convert(c) != c]


def decompose(character: str) -> str:
    """The full canonical decomposition. Hangul is left to arithmetic."""
    if ord(character) in HANGUL_SYLLABLES:
        return character
    return unicodedata.normalize("NFD", character)


def compositions() -> list[list[int]]:
    """A row [first, second, composite] for each pair that NFC joins, Hangul aside."""
    rows = []
    for character in characters():
        parts = unicodedata.decomposition(character).split()
        is_canonical_pair = len(parts) == 2 and not parts[0].startswith("<")
        is_hangul = ord(character) in HANGUL_SYLLABLES
        if is_canonical_pair and not is_hangul and unicodedata.is_normalized("NFC", character):
            rows.append([int(parts[0], 16), int(parts[1], 16), ord(character)])
    return sorted(rows)


# Python does not expose Cased and Case_Ignorable, but its rule for the final sigma reveals them.
def is_cased(character: str) -> bool:
    """Cased and not Case_Ignorable."""
    return f"{character}Σ".lower().endswith("ς")


def is_case_ignorable(character: str) -> bool:
    """Case_Ignorable."""
    return f"A{character}Σ".lower().endswith("ς") and not is_cased(character)


def tables() -> dict[str, list[list[int]]]:
    """All tables, by name."""
    pairs = compositions()
    joiners = {second for _, second, _ in pairs}.union(HANGUL_VOWELS_AND_FINALS)

    def is_unstable(character: str) -> bool:
        """NFC_Quick_Check is No or Maybe."""
        joins = ord(decompose(character)[0]) in joiners
        return joins or unicodedata.normalize("NFC", character) != character

    return {
        "punctuation": ranges(lambda c: unicodedata.category(c).startswith("P")),
        "unspaced": [list(block) for block in UNSPACED_BLOCKS],
        "cased": ranges(is_cased),
        "case_ignorable": ranges(is_case_ignorable),
        "casefold": changes(str.casefold),
        "lower": changes(str.lower),
        "unstable": ranges(is_unstable),
        "combining_classes": [
            [ord(c), unicodedata.combining(c)] for c in characters() if unicodedata.combining(c)
        ],
        "decompositions": changes(decompose),
        "compositions": pairs,
    }


def main() -> None:
    if unicodedata.unidata_version != UNICODE_VERSION:
        sys.exit(
            f"this Python has Unicode {unicodedata.unidata_version}, the tables need "
            f"{UNICODE_VERSION}; run this with Python 3.15"
        )
    lines = (
        f'"{name}":{json.dumps(rows, separators=(",", ":"))}' for name, rows in tables().items()
    )
    print("{\n" + ",\n".join(lines) + "\n}")


if __name__ == "__main__":
    main()
