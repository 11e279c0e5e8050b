"""docs/keys.md in plain Python: slow, obvious, and sharing no code with the kernels.

It takes Unicode from the running Python, so it agrees with the shipped tables on the characters
that both know.
"""

import itertools
import string
import unicodedata

import xxhash

MASK = 2**64 - 1
GOLDEN = 0x9E3779B97F4A7C15
WHITE_SPACE = (
    "\t\n\v\f\r \x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000"
)
UNSPACED_NAMES = ("CJK ", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")


def clean(text, cleaning):
    if cleaning == "default":
        text = unicodedata.normalize("NFC", text).casefold()
        text = "".join(" " if unicodedata.category(c)[0] == "P" else c for c in text)
    elif cleaning == "puffer":
        text = text.casefold()
    else:
        text = "".join(c for c in text.lower() if c not in string.punctuation)
    return " ".join(words("".join(" " if c in WHITE_SPACE else c for c in text)))


def words(text):
    return [word for word in text.split(" ") if word]


def is_unspaced(character):
    return unicodedata.name(character, "").startswith(UNSPACED_NAMES)


def shingles(text, settings):
    """The set of shingles, each a tuple of words or characters."""
    cleaned = clean((text or "")[: settings.text_cap_chars], settings.cleaning)
    if settings.shingle_kind == "char":
        parts = list(cleaned)
    elif settings.cleaning == "default":
        parts = words("".join(f" {c} " if is_unspaced(c) else c for c in cleaned))
    else:
        parts = words(cleaned)
    size = min(settings.shingle_size, len(parts))
    return {tuple(parts[i : i + size]) for i in range(len(parts) - size + 1)} - {()}


def mix(x):
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 & MASK
    x = (x ^ x >> 27) * 0x94D049BB133111EB & MASK
    return x ^ x >> 31


def word_token(word):
    utf8, token = word.encode(), 0
    for start in range(0, len(utf8), 16):
        block = bytes(byte ^ 0x20 for byte in utf8[start : start + 16].ljust(16))
        left = int.from_bytes(block[:8], "little") ^ 0xC0AC29B7C97C50DD
        right = int.from_bytes(block[8:], "little") ^ 0x3F84D5B5B5470917 ^ token
        token = (left * right >> 64) ^ (left * right & MASK)
    return token


def shingle_hashes(text, settings):
    hashes = set()
    for shingle in shingles(text, settings):
        value = 0
        for part in shingle:
            token = word_token(part) if settings.shingle_kind == "word" else ord(part) + 1
            value = (value * 0xD1342543DE82EF95 + token) & MASK
        hashes.add(value)
    return hashes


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
