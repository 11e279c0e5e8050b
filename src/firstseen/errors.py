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
