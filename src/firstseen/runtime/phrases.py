"""Text for people to read, in a terminal or on a page."""

from __future__ import annotations

import unicodedata

_BIDI_CONTROLS = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def plain(text: str) -> str:
    """Text with every character that a terminal would act on spelt out, as in `\\x1b`."""
    if text.isprintable():
        return text
    return "".join(
        ascii(character)[1:-1]
        if unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp")
        or unicodedata.bidirectional(character) in _BIDI_CONTROLS
        else character
        for character in text
    )


def abridged(text: str, chars: int) -> str:
    """A text without its middle, if it is much longer than `chars`."""
    if len(text) <= 1.2 * chars:
        return text
    return f"{text[: chars // 2]} … {len(text) - chars:,} characters … {text[-(chars // 2) :]}"


def counted(number: int, noun: str) -> str:
    """Such as `1 file` or `2,048 files`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size(count: int) -> str:
    """Such as `1.2 MB`."""
    from rich.filesize import decimal

    return decimal(count)
