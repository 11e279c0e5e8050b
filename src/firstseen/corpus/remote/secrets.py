"""Keeping a URL's password and query out of all that is stored or shown.

`hidden` takes them out as a URL comes in, and only `revealed` puts them back, for a driver. In
between, a query has a stand-in such as `?hidden-1`, since it may also say which file is meant.
"""

from __future__ import annotations

import re
import threading
from dataclasses import dataclass, field

WEB = ("http://", "https://")
#: A chain of fsspec's ends in such a URL. The second kind of login has a `/` in its password.
_URL = re.compile(
    r"(?P<chain>[^/].*::)?(?P<scheme>[a-z][a-z0-9+.-]*://)"
    r"(?P<login>[^/?#]*@|[^/?#:\[]*:(?!\d*[/?#])[^@]*@)?(?P<host>[^/?#]*)(?P<rest>.*)",
    re.IGNORECASE | re.DOTALL,
)
_WEB_QUERY = re.compile(r"[?#].*", re.DOTALL)
#: Elsewhere a `?` may belong to a name or a glob. A signature always has several parameters.
_OTHER_QUERY = re.compile(r"\?([\w-]+=[^/]*&.*|(\w*token|password|sig)=.*|hidden-\d+)\Z")
_VERSION = re.compile(r"(?<=[?&])(?:versionId|generation)=[^&#]*")
_STAND_IN = re.compile(r"[?&]hidden-(\d+)\Z")


@dataclass
class Keyring:
    """The secrets that this process was given. A server is a URL up to the end of its host."""

    #: By server and by file: the last login given, as in `user:password@`.
    logins: dict[str, str] = field(default_factory=dict)
    #: By server: its queries, each with the number of its stand-in.
    queries: dict[str, dict[str, int]] = field(default_factory=dict)
    #: By file or folder: the stand-in for the last query given.
    stand_ins: dict[str, str] = field(default_factory=dict)

    def install(self) -> None:
        """In a cluster's worker, take over the driver's secrets."""
        vars(keyring).update(vars(self))


keyring = Keyring()
_lock = threading.Lock()


def public(url: str) -> str:
    """A path or URL as it may be stored or shown: with no password, and no query but a version."""
    server, path, _, query = _parts(url)
    versions = "&".join(_VERSION.findall(query))
    return server + path + (versions and f"?{versions}")


def hidden(url: str) -> str:
    """A URL whose secrets have moved to the keyring."""
    server, path, login, query = _parts(url)
    with _lock:
        if login:
            keyring.logins[server] = keyring.logins[server + path] = login
        if server + path + query == public(url) or _STAND_IN.search(query):
            return server + path + query
        numbers = keyring.queries.setdefault(server, {})
        number, shown = numbers.setdefault(query, len(numbers) + 1), public(url)
        url = f"{shown}{'?' if shown == server + path else '&'}hidden-{number}"
        keyring.stand_ins[server + path.rstrip("/")] = url.removeprefix(server + path)
    return url


def revealed(url: str) -> str:
    """A result of `hidden`, or a URL below it, as its server needs it."""
    server, path, _, query = _parts(url)
    if stand_in := _STAND_IN.search(query):
        queries = dict(enumerate(keyring.queries.get(server, ()), 1))
        query = queries.get(int(stand_in[1]), "")
    if login := keyring.logins.get(server + path) or keyring.logins.get(server):
        scheme, _, host = server.rpartition("://")
        server = f"{scheme}://{login}{host.rpartition('@')[2]}"
    return server + path + query


def recalled(url: str) -> str:
    """A recorded URL, with the last query that was given for it or for a folder above it."""
    place = url
    while place and place not in keyring.stand_ins:
        place = place.rpartition("/")[0]
    return url + keyring.stand_ins.get(place, "")


def public_text(text: str) -> str:
    """A driver's message, with each URL in it made public."""
    for login in list(keyring.logins.values()):
        text = text.replace(login, "")
    return re.sub(r"""\w+://[^\s'"]+""", lambda url: public(url[0]), text)


def _parts(url: str) -> tuple[str, str, str, str]:
    """A URL's server and path, which are public, and its login and query."""
    found = _URL.fullmatch(url)
    if not found:
        return "", url, "", ""
    chain, scheme, login, host, rest = found.groups("")
    is_web = scheme.lower() in WEB
    query = (_WEB_QUERY if is_web else _OTHER_QUERY).search(rest)
    cut = query.start() if query else len(rest)
    if not is_web and ":" not in login:  # A name alone, as in Azure's container@account.
        host, login = login + host, ""
    elif not is_web:  # A web server may take a token in place of a name, so there it goes too.
        host = f"{login.partition(':')[0]}@{host}"
    return chain + scheme.lower() + host, rest[:cut], login, rest[cut:]
