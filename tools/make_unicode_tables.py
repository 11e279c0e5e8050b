"""Write the Unicode and HTML tables that key scheme 1 is defined on, into a folder.

    python3.15 tools/make_unicode_tables.py src/firstseen/sketch

The tables are part of the stored format: other tables give other keys and need a new KEY_SCHEME.
Everything comes from the standard library, so the interpreter must carry the right Unicode version.
"""

import html.entities
import json
import sys
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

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

#: The characters with the property Default_Ignorable_Code_Point, ends included.
INVISIBLE = [
    (0x00AD, 0x00AD),  # soft hyphen
    (0x034F, 0x034F),  # grapheme joiner
    (0x061C, 0x061C),  # Arabic letter mark
    (0x115F, 0x1160),  # Hangul fillers
    (0x17B4, 0x17B5),  # Khmer inherent vowels
    (0x180B, 0x180F),  # Mongolian selectors
    (0x200B, 0x200F),  # zero-width space, joiners and direction marks
    (0x202A, 0x202E),  # direction controls
    (0x2060, 0x206F),  # word joiner, invisible operators and more controls
    (0x3164, 0x3164),  # Hangul filler
    (0xFE00, 0xFE0F),  # variation selectors
    (0xFEFF, 0xFEFF),  # byte order mark
    (0xFFA0, 0xFFA0),  # half-width Hangul filler
    (0xFFF0, 0xFFF8),  # reserved
    (0x1BCA0, 0x1BCA3),  # shorthand controls
    (0x1D173, 0x1D17A),  # musical controls
    (0xE0000, 0xE0FFF),  # tags and more variation selectors
]
TATWEEL = "\u0640"
#: These Arabic marks are parts of letters: NFC joins them to an alef, for one.
MADDA_AND_HAMZAS = "\u0653\u0654\u0655"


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
    """The tables that all cleanings share, by name."""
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


def is_ignored(character: str) -> bool:
    """Whether `web` drops it: it is invisible, or an Arabic or Hebrew vowel or reading mark."""
    if unicodedata.category(character) == "Mn" and character not in MADDA_AND_HAMZAS:
        is_vowel_mark = unicodedata.name(character).startswith(("ARABIC", "HEBREW"))
    else:
        is_vowel_mark = character == TATWEEL
    return is_vowel_mark or any(first <= ord(character) <= last for first, last in INVISIBLE)


def plain_form(character: str) -> str:
    """The character's NFKC, without what `web` drops."""
    return "".join(c for c in unicodedata.normalize("NFKC", character) if not is_ignored(c))


def compatibility() -> list[list[int]]:
    """Rows [first, last, *plain form of first]. Along a row, the form's last code point counts up.

    Characters that vanish are left out, and so are those for which NFC does the same.
    """
    rows: list[list[int]] = []
    for point, *form in changes(plain_form):
        if not form or plain_form(chr(point)) == unicodedata.normalize("NFC", chr(point)):
            continue
        first, last, *prefix, final = rows[-1] if rows else [0, 0, 0]
        if point == last + 1 and form == [*prefix, final + point - first]:
            rows[-1][1] = point
        else:
            rows.append([point, point, *form])
    return rows


def rewriting_tables() -> dict[str, object]:
    """The tables of the `web` and `code` cleanings, by name."""
    return {
        "symbols": ranges(lambda c: unicodedata.category(c).startswith("S")),
        "dropped": ranges(lambda c: not plain_form(c)),
        "compatibility": compatibility(),
        "references": {
            name.removesuffix(";"): list(map(ord, meaning))
            for name, meaning in sorted(html.entities.html5.items())
            if name.endswith(";")
        },
    }


def write(path: Path, named_tables: Mapping[str, object]) -> None:
    """Write a JSON object with a line per table."""
    lines = (
        f'"{name}":{json.dumps(rows, separators=(",", ":"))}' for name, rows in named_tables.items()
    )
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main() -> None:
    if unicodedata.unidata_version != UNICODE_VERSION:
        sys.exit(
            f"this Python has Unicode {unicodedata.unidata_version}, the tables need "
            f"{UNICODE_VERSION}; run this with Python 3.15"
        )
    if len(sys.argv) != 2:
        sys.exit("name the folder to write to, such as src/firstseen/sketch")
    write(Path(sys.argv[1], "unicode_tables.json"), tables())
    write(Path(sys.argv[1], "rewriting_tables.json"), rewriting_tables())


if __name__ == "__main__":
    main()
