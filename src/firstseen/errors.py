"""The errors that callers can act on. Each message names the cause and the remedy.

A message is written with the command line's flags. In Python it shows arguments in their place.
"""

import re

#: The command line sets this, to show messages as they are written.
shows_flags = False

#: The flags that messages name, which have a value or are switches. No others are touched.
_VALUES = (
    "against|bands|block(?:-urls|-domains|-texts)?|cut|dataset|delimiter|embedding-column|file|format"
    "|group-by|id|id-column|index|items|keep-by|matches|max-seen|memory|method|min-(?:chars|words)"
    "|model|ngram|on-error|order|outputs?|preset|quoting|ray|receipt|removals|report|roles|row|rule"
    "|scratch|seed|signatures|sources|test-size|text-column|threshold|workers"
)
_SWITCHES = "annotate|dry-run|lazy|overwrite|protect|prune|purge-output|rebuild|replace|whole"
#: The words after a flag that are its value, and not the rest of the sentence.
_WORDS = "skip|fail|kept|seen|none|edges|arguments|paths|fuzzy|exact|semantic|paragraph|passage"
_FLAG = re.compile(
    r"""(?P<quoted>`[^`]*`|(?<!\w)'[^']*'|(?<!\w)"[^"]*")"""
    rf"|(?<![^\s(])--(?:no-(?P<off>verify|header|marker)|(?P<on>{_SWITCHES})|(?P<name>{_VALUES})"
    rf"(?: (?:(?P<word>{_WORDS})|(?P<number>\d+(?:\.\d+)?)|NAME=PATH))?)"
    # A flag ends a word. Within a path, a `/` or a suffix follows it.
    r"(?=[.:]?(?:[\s,;)]|\Z))(?! \S*/)"
)


class FirstseenError(Exception):
    """Something that the user can put right. The command line prints it and exits with 1."""

    def __str__(self) -> str:
        message = super().__str__()
        return message if shows_flags else _FLAG.sub(_as_argument, message)


def _as_argument(flag: re.Match[str]) -> str:
    if flag["quoted"]:
        return flag["quoted"]
    name = (flag["off"] or flag["on"] or flag["name"]).replace("-", "_")
    if not flag["name"]:
        return f"`{name}={bool(flag['on'])}`"
    value = f'"{flag["word"]}"' if flag["word"] else flag["number"]
    return f"`{name}={value}`" if value else f"`{name}`"


class SettingsError(FirstseenError, ValueError):
    """A setting or option is invalid, or contradicts another one or the index."""


class InputError(FirstseenError, ValueError):
    """An input is missing, damaged, changed, or not what the options say."""


class OutputError(FirstseenError):
    """The output cannot be written without harming other files."""


class DatasetError(FirstseenError):
    """A tag is unknown or taken, or a dataset is in the wrong state for the operation."""


class IndexBusyError(FirstseenError):
    """Another writer holds the index."""


class IndexDamagedError(FirstseenError):
    """A file of the index is missing, damaged, or of a format that this version cannot read."""


def damaged(name: object, cause: str) -> IndexDamagedError:
    """The error for a file of the index that is not what it should be."""
    return IndexDamagedError(f"{name} is damaged: {cause}; restore it from a backup")


def too_new(name: object, cause: str) -> IndexDamagedError:
    """The error for a file of the index that a later release wrote."""
    return IndexDamagedError(f"{name} needs a newer firstseen: {cause}; upgrade firstseen")


def check_whole(name: str, value: object, least: int, most: int = 2**62) -> None:
    """Refuse anything but an integer in the given range."""
    if type(value) is not int or not least <= value <= most:
        limits = f"at least {least}" if most == 2**62 else f"from {least} to {most}"
        raise SettingsError(f"{name} must be a whole number {limits}, not {value!r}")
