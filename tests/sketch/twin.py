"""docs/keys.md in plain Python: slow, obvious, and sharing no code with the kernels.

It takes Unicode from the running Python, so it agrees with the shipped tables on the characters
that both know.
"""

import html.entities
import itertools
import re
import string
import unicodedata
from functools import cache

import xxhash

MASK = 2**64 - 1
GOLDEN = 0x9E3779B97F4A7C15
WHITE_SPACE = (
    "\t\n\v\f\r \x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000"
)
UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u19e0-\u19ff\u2e80-\u2fdf\u3005-\u3007"
    "\u3021-\u3029\u3031-\u3035\u3038-\u303c\u3040-\u30ff\u31f0-\u31ff\u3400-\u4dbf"
    "\u4e00-\u9fff\ua9e0-\ua9ff\uaa60-\uaa7f\uf900-\ufaff\uff66-\uff9f\U000116d0-\U000116ff"
    "\U0001aff0-\U0001b16f\U00020000-\U0003347f]"
)
REFERENCE = re.compile("&(?:#([0-9]{1,8});|#[xX]([0-9a-fA-F]{1,8});|([0-9a-zA-Z]+;))")
INVISIBLE = re.compile(
    "[\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e"
    "\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufff8\U0001bca0-\U0001bca3"
    "\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
)


@cache
def joiners():
    """The characters that NFC can join to an earlier one."""
    found = {chr(point) for point in [*range(0x1161, 0x1176), *range(0x11A8, 0x11C3)]}
    for character in map(chr, range(0x20000)):
        parts = unicodedata.decomposition(character).split()
        if len(parts) == 2 and parts[0][0] != "<" and unicodedata.is_normalized("NFC", character):
            found.add(chr(int(parts[1], 16)))
    return found


@cache
def is_boundary(character):
    return (
        unicodedata.combining(character) == 0
        and unicodedata.is_normalized("NFC", character)
        and unicodedata.normalize("NFD", character)[0] not in joiners()
    )


def normalise(text):
    pieces = []
    for character in text:
        if not pieces or is_boundary(character) or len(pieces[-1]) == 32:
            pieces.append("")
        pieces[-1] += character
    return "".join(unicodedata.normalize("NFC", piece) for piece in pieces)


def meaning(reference):
    """What a match of REFERENCE stands for."""
    decimal, hexadecimal, name = reference.groups()
    if name:
        return html.entities.html5.get(name, reference[0])
    number = int(decimal) if decimal else int(hexadecimal, 16)
    if 128 <= number < 160:
        return bytes([number]).decode("cp1252", "ignore") or chr(number)
    is_valid = 0 < number < 0xD800 or 0xE000 <= number < 0x110000
    return chr(number) if is_valid else "\ufffd"


def is_vowel_mark(character):
    is_mark = unicodedata.category(character) == "Mn" and character not in "\u0653\u0654\u0655"
    return is_mark and unicodedata.name(character).startswith(("ARABIC", "HEBREW"))


@cache
def plain_form(character):
    visible = INVISIBLE.sub("", unicodedata.normalize("NFKC", character))
    form = "".join(c for c in visible if not is_vowel_mark(c) and c != "\u0640")
    return character if form == unicodedata.normalize("NFC", character) else form


def for_web(text):
    """What `web` hands on to the steps of `default`."""
    return "".join(map(plain_form, REFERENCE.sub(meaning, text)))


def stands_alone_in_code(character):
    is_sign = unicodedata.category(character)[0] in "PS" and character != "_"
    return is_sign or UNSPACED.match(character)


def clean(text, cleaning):
    if cleaning == "web":
        return clean(for_web(text), "default")
    if cleaning == "code":
        text = "".join(f" {c} " if stands_alone_in_code(c) else c for c in text)
    elif cleaning == "default":
        text = normalise(text).casefold()
        text = "".join(" " if unicodedata.category(c)[0] == "P" else c for c in text)
    elif cleaning == "puffer":
        text = text.casefold()
    else:
        text = "".join(c for c in text.lower() if c not in string.punctuation)
    return " ".join(words("".join(" " if c in WHITE_SPACE else c for c in text)))


def words(text):
    return [word for word in text.split(" ") if word]


def shingles(text, settings):
    """The set of shingles, each a tuple of words or characters."""
    cleaned = clean((text or "")[: settings.text_cap_chars], settings.cleaning)
    if settings.shingle_kind == "char":
        parts = list(cleaned)
    elif settings.cleaning in ("default", "web"):
        parts = words(UNSPACED.sub(r" \g<0> ", cleaned))
    else:
        parts = words(cleaned)
    return runs(parts, settings.shingle_size)


def runs(parts, size):
    size = min(size, len(parts))
    return {tuple(parts[i : i + size]) for i in range(len(parts) - size + 1)} - {()}


def mix(x):
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 & MASK
    x = (x ^ x >> 27) * 0x94D049BB133111EB & MASK
    return x ^ x >> 31


@cache
def word_token(word):
    utf8, token = word.encode(), 0
    for start in range(0, len(utf8), 16):
        block = bytes(byte ^ 0x20 for byte in utf8[start : start + 16].ljust(16))
        left = int.from_bytes(block[:8], "little") ^ 0xC0AC29B7C97C50DD
        right = int.from_bytes(block[8:], "little") ^ 0x3F84D5B5B5470917 ^ token
        token = (left * right >> 64) ^ (left * right & MASK)
    return token


def char_token(character):
    return ord(character) + 1


def polynomial(tokens):
    value = 0
    for token in tokens:
        value = (value * 0xD1342543DE82EF95 + token) & MASK
    return value


def shingle_hashes(text, settings):
    token = word_token if settings.shingle_kind == "word" else char_token
    return {polynomial(map(token, shingle)) for shingle in shingles(text, settings)}


def verbatim_hashes(text, size):
    """The shingle hashes of the `MinHash` transform, which does not clean."""
    return {polynomial(map(char_token, shingle)) for shingle in runs(text, size)}


def signature(hashes, slots, seed):
    salt = mix((seed + GOLDEN) & MASK)
    least = {}
    for round_ in itertools.count():
        for value in hashes:
            draw = mix((value + salt + round_ * GOLDEN) & MASK)
            slot, offer = (draw % 2**24) * slots >> 24, round_ << 40 | draw >> 24
            least[slot] = min(offer, least.get(slot, offer))
        if len(least) == slots:
            return [least[slot] for slot in range(slots)]


def chain(number, values):
    key = number * GOLDEN & MASK
    for value in values:
        key = mix(key ^ value)
    return key


def sketch(text, settings):
    """The band keys and the fingerprint words of a text, or None if it has nothing to compare."""
    hashes = shingle_hashes(text, settings)
    if not hashes:
        return None
    slots = signature(hashes, settings.num_perms, settings.seed)
    rows = len(slots) // settings.bands
    keys = [chain(b + 1, slots[b * rows : (b + 1) * rows]) for b in range(settings.bands)]
    fingerprint = [
        sum(value % 4 << 2 * lane for lane, value in enumerate(slots[first : first + 32]))
        for first in range(0, len(slots), 32)
    ]
    return keys, fingerprint


def signature_key(keys):
    return chain(-1, keys)


def halves(data):
    """The key and the fingerprint of the exact methods."""
    return divmod(xxhash.xxh3_128_intdigest(data), 2**64)


def lines(text):
    """Each piece between line feeds, with its start and end in bytes."""
    start = 0
    for line in (text or "").split("\n"):
        end = start + len(line.encode())
        yield line, start, end
        start = end + 1
