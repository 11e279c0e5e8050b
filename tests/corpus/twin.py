"""The rules for texts, one Python value at a time: slow and obvious."""

import json

from firstseen.corpus.texts.form import (
    BOOKKEEPING_KEYS,
    EXTRA_KEYS,
    ROLE_KEYS,
    WORD_KEYS,
    canonical_json,
    role_named,
    utf8,
)

SYSTEM = ("system", "developer")


class NotText(Exception):
    pass


def strings(value):
    """Every string at any depth, as mode `strings` gives them."""
    if isinstance(value, dict | list):
        inner = value.values() if isinstance(value, dict) else value
        return b"\xff".join(filter(None, map(strings, inner))) or None
    return utf8(value) or None if isinstance(value, str) else None


class Twin:
    def __init__(self, reading):
        self.reading = reading
        self.is_exact = reading.mode == "exact"
        self.message_keys = WORD_KEYS + EXTRA_KEYS if reading.whole_messages else WORD_KEYS

    def text(self, value):
        if value is None or isinstance(value, str):
            return self.item(value)
        return self.of_list(self.chat(value), self.reading.skips_system)

    def fields(self, value):
        if value is None or isinstance(value, str):
            return [None, None, self.item(value) or None]
        fields = [], [], []
        for role, text in self.turns(self.chat(value)):
            fields[0 if role in SYSTEM else 1 if role == "user" else 2].append(text)
        return list(map(self.join, fields))

    def chat(self, value):
        if not isinstance(value, dict | list):
            raise NotText
        items = value if isinstance(value, list) else [value]
        others = [
            x for x in items if isinstance(x, dict) and x.keys().isdisjoint(self.message_keys)
        ]
        if items and others == items:
            raise NotText
        return items

    def turns(self, items):
        found, waiting, every_field = [], list(items), self.reading.every_field
        chosen = [role_named(role, every_field) for role in self.reading.roles or ()]
        while waiting:
            item, role = waiting.pop(0), None
            if isinstance(item, dict):
                names = [item[key] for key in ROLE_KEYS if isinstance(item.get(key), str)]
                role = role_named(names[0], every_field) if names else None
            text = self.message(item, waiting) if isinstance(item, dict) else self.item(item)
            if not chosen or role is None or role in chosen:
                found.append((role, text))
        return found

    def of_list(self, items, skips_system):
        texts = []
        for role, text in self.turns(items):
            if skips_system and not self.reading.roles and role in SYSTEM:
                continue
            is_unusual = role not in (None, ("user", "assistant")[len(texts) % 2])
            if text and is_unusual and self.is_exact and self.reading.whole_messages:
                text = utf8(role) + b"\xff" + text
            texts.append(text)
        return self.join(texts)

    def item(self, value):
        if isinstance(value, list):
            return self.of_list(value, self.reading.skips_system and not self.reading.every_field)
        if value is not None and not isinstance(value, str):
            raise NotText
        return None if value is None else utf8(value)

    def message(self, message, waiting):
        words, extras, has_words = None, {}, False
        for key in WORD_KEYS + EXTRA_KEYS:
            if key in WORD_KEYS and isinstance(message.get(key), str | list):
                text, has_words = self.item(message[key]), True
                if words is None:
                    words = text
                    continue
                if not self.reading.every_field:
                    continue
            if text := extra_text(key, message.get(key)):
                extras[key] = text
        if not self.reading.whole_messages:
            return words
        rest = {k: v for k, v in message.items() if k not in ROLE_KEYS + self.message_keys}
        if not has_words and not extras:
            extras[""] = extra_text("", rest)
        elif self.reading.every_field:
            replies = rest.pop("replies") if isinstance(rest.get("replies"), list) else []
            waiting += replies
            extras |= {k: extra_text(k, rest[k]) for k in sorted(rest) if k not in BOOKKEEPING_KEYS}
            if replies and self.is_exact and not self.reading.roles:
                extras["replies"] = b"%d" % len(replies)
        if not (extras := {key: text for key, text in extras.items() if text}):
            return words
        if self.is_exact:
            return b"\xff".join(
                [words or b"", *(k.encode() + b"\xff" + x for k, x in extras.items())]
            )
        return b"\n".join(filter(None, [words, *extras.values()]))

    def join(self, texts):
        if not any(texts):
            return None
        if self.is_exact:
            return b"\xfc" + b"\xfe".join(text or b"" for text in texts) + b"\xfd"
        return b"\n".join(text for text in texts if text is not None)


def extra_text(key, value):
    if key in ("tool_calls", "function_call", "function_calls"):
        value = list(map(parsed, value)) if isinstance(value, list) else parsed(value)
    text = canonical_json(without_call_ids(value))
    if isinstance(value, str):
        return utf8(json.loads(text))
    return b"" if text in (b"null", b"[]", b"{}") else text


def without_call_ids(value):
    if isinstance(value, list):
        return list(map(without_call_ids, value))
    if not isinstance(value, dict):
        return value
    is_call = any(value.get(key) is not None for key in ("function", "arguments", "input"))
    return {
        key: parsed(inner) if key in ("arguments", "input") else without_call_ids(inner)
        for key, inner in value.items()
        if key not in ("call_id", "tool_call_id", "tool_use_id") and not (is_call and key == "id")
    }


def parsed(value):
    try:
        inner = json.loads(value)
    except (TypeError, ValueError):
        return value
    return inner if isinstance(inner, dict | list) else value
