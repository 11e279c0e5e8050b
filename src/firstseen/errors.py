"""The errors that callers can act on. Each message names the cause and the remedy."""


class FirstseenError(Exception):
    """Something that the user can put right. The command line prints it and exits with 1."""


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
