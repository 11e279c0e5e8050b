"""The signs of short texts, as docs/keys.md gives them, by regular expressions."""

import re
import unicodedata
from functools import cache

from sketch import twin

PLAIN_FORMS = str.maketrans(
    "\u2010\u2011\u2012\u2013－٫．٪％’＊／＃＆＠＼（）［］｛｝\r", "-----..%%'*/#&@\\()[]{}\n"
)
DIGIT = re.compile("[0-9\u0660-\u0669\u06f0-\u06f9\u0966-\u096f０-９]")
OPERATOR = re.compile("[+<>^|~±×÷＋＜＞＝\u2200-\u22ff]")
# These two read an outline: a for a letter, 0 for a digit, + for an operator, U for unspaced.
WORD = re.compile("[a0+=]+|U")
SIGN = re.compile(
    r"""
    [*/%#&@\\‰‱′″‴‖·⌈⌉⌊⌋()\[\]{}]
    | (?<![a0])- | -(?![a0]) | (?<=0)-(?=0)
    | (?<![aU.])\.(?=0)
    | (?<=0)[,:](?=0)
    | !(?==) | (?<=0)!(?=[^!\n]) | (?<![aU!])!(?=[a0(])
    | (?<=[a'])'(?=\()
    """,
    re.VERBOSE,
)


@cache
def outline(character):
    if character in twin.WHITE_SPACE + "\u3099\u309a=" or unicodedata.category(character)[0] == "P":
        return character
    if DIGIT.match(character):
        return "0"
    if OPERATOR.match(character):
        return "+"
    return "U" if twin.UNSPACED.match(character) else "a"


def sign_hash(text, settings, brackets=False):
    """That of a formula or, with `brackets`, also of a text that has no other signs."""
    if not text or len(text.encode()) > 2048 or settings.cleaning not in ("default", "web"):
        return 0
    text = text[: settings.text_cap_chars]
    if settings.cleaning == "web":
        text = twin.for_web(text)
    shape = "".join(map(outline, text.translate(PLAIN_FORMS)))
    signs = list(SIGN.finditer(shape))
    is_formula = "+" in shape or "=" in shape or any(sign[0] not in "()[]{}" for sign in signs)
    if not (signs and (is_formula or brackets) and 0 < len(WORD.findall(shape)) < 40):
        return 0
    places = [len(WORD.findall(shape[: sign.start()])) << 21 | ord(sign[0]) for sign in signs]
    return twin.chain(1, places)


def folded(fingerprint, sign_hash, slots):
    """The words of a fingerprint, scrambled by a sign hash."""
    if not sign_hash:
        return list(fingerprint)
    return [
        word ^ twin.mix((sign_hash + (w + 1) * twin.GOLDEN) & twin.MASK) % 4 ** (slots - 32 * w)
        for w, word in enumerate(fingerprint)
    ]
