"""The public packages whose text makes up the corpora, and how that text is taken out of them.

The text is the work of the projects named in `CORPORA` and of their translators, and stays under
their licences. "code" is from the wheels of ansible-core, Django, pandas, SQLAlchemy, SymPy and
Transformers. "prose" is from Debian's packages of the Linux, Python and PostgreSQL documentation,
The Debian Administrator's Handbook, LibreOffice's help and the translated manual pages. None of it
is in this repository: pip and apt fetch it, from wherever they are set up to look.

Packages are only unpacked, never installed or run. The wheels are pinned. Debian drops superseded
versions, so its packages are not: `source` records them, and the same cache gives the same corpus.
"""

from __future__ import annotations

import gzip
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from html.parser import HTMLParser
from pathlib import Path
from typing import NamedTuple

from firstseen import InputError

SOURCE_SUFFIXES = (
    ".py", ".pyi", ".pyx", ".pxd", ".c", ".h", ".cpp", ".cu", ".cs", ".js", ".css",
    ".html", ".md", ".rst", ".txt", ".yml", ".yaml", ".ps1", ".psm1", ".sh",
)  # fmt: skip


class Doc(NamedTuple):
    id: str
    text: str
    source: str


class TextExtractor(HTMLParser):
    """Collects the visible text of a page, navigation and footers included."""

    HIDDEN = frozenset({"script", "style"})
    BLOCKS = frozenset({
        "br", "dd", "div", "dt", "h1", "h2", "h3", "h4", "h5", "h6", "li", "p", "pre", "td", "th",
        "title", "tr",
    })  # fmt: skip

    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self.hidden = False

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.hidden = tag in self.HIDDEN
        if tag in self.BLOCKS:
            self.parts.append("\n")

    def handle_endtag(self, tag: str) -> None:
        self.hidden = False
        if tag in self.BLOCKS:
            self.parts.append("\n")

    def handle_data(self, data: str) -> None:
        if not self.hidden:
            self.parts.append(data)


def html_to_text(html: str) -> str:
    parser = TextExtractor()
    parser.feed(html)
    parser.close()
    lines = (" ".join(line.split()) for line in "".join(parser.parts).splitlines())
    return "\n".join(filter(None, lines))


def roff_to_text(roff: str) -> str:
    """Roughly strip a manual page's comments, request names and font escapes."""
    text = re.sub(r"""(?m)^[.']\\".*|^\.\S* *|\\f(?:\(..|\[\w*\]|.)|\\[&,/]""", "", roff)
    return "\n".join(filter(None, text.replace("\\-", "-").splitlines()))


def download(command: Sequence[str], folder: Path) -> Path:
    """Return the file in `folder`, running `command` to fetch it if it is missing."""
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            staging = Path(scratch, "download")
            staging.mkdir()
            if not shutil.which(command[0]):
                raise InputError(f"{command[0]} is missing; build the corpora on Debian 12")
            done = subprocess.run(command, cwd=staging, capture_output=True, text=True)
            if done.returncode:
                raise InputError(
                    f"{' '.join(command)} failed; it needs pip, or Debian 12 after "
                    f"`apt-get update`:\n{done.stderr}"
                )
            staging.rename(folder)
    (file,) = folder.iterdir()
    return file


@dataclass(frozen=True)
class Wheel:
    """The source and documentation files of one pinned wheel."""

    name: str
    version: str

    def docs(self, cache: Path) -> Iterator[Doc]:
        source = f"{self.name}=={self.version}"
        command = [
            sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary", ":all:",
            "--python-version", "3.11", "--platform", "manylinux2014_x86_64", source,
        ]  # fmt: skip
        with zipfile.ZipFile(download(command, cache / "wheels" / source)) as wheel:
            for path in wheel.namelist():
                if path.endswith(SOURCE_SUFFIXES):
                    text = wheel.read(path).decode(errors="replace")
                    yield Doc(f"{source}/{path}", text, source)


@dataclass(frozen=True)
class Deb:
    """The HTML and manual pages of one Debian package whose path matches `pattern`."""

    name: str
    pattern: str = r"\.html$"

    def docs(self, cache: Path) -> Iterator[Doc]:
        deb = download(["apt-get", "download", self.name], cache / "debs" / self.name)
        source = f"{self.name}={deb.name.split('_')[1].replace('%3a', ':')}"
        command = ["dpkg-deb", "--fsys-tarfile", str(deb)]
        with (
            subprocess.Popen(command, stdout=subprocess.PIPE) as unpack,
            tarfile.open(fileobj=unpack.stdout, mode="r|") as tar,
        ):
            for member in tar:
                path = member.name.removeprefix("./")
                wanted = member.isfile() and re.search(self.pattern, path)
                if wanted and (file := tar.extractfile(member)):
                    if path.endswith(".gz"):
                        text = roff_to_text(gzip.decompress(file.read()).decode(errors="replace"))
                    else:
                        text = html_to_text(file.read().decode(errors="replace"))
                    yield Doc(f"{source}/{path}", text, source)
            if unpack.communicate() and unpack.returncode:
                raise InputError(f"could not unpack {deb}; delete its folder and run again")


Corpus = Sequence[Sequence[Wheel | Deb]]


def wheel_releases(versions: Mapping[str, str]) -> Corpus:
    """Release N holds the Nth of each project's space-separated versions."""
    projects = ([Wheel(name, v) for v in pins.split()] for name, pins in versions.items())
    return list(zip(*projects, strict=True))


def handbook(languages: str) -> Deb:
    return Deb("debian-handbook", rf"/html/({'|'.join(languages.split())})-\w+/.*\.html$")


def office_help(languages: str) -> list[Deb]:
    return [Deb(f"libreoffice-help-{language}") for language in languages.split()]


def manpages(languages: str) -> list[Deb]:
    return [Deb(f"manpages-{language}", r"/man/.*\.gz$") for language in languages.split()]


CORPORA: Mapping[str, Corpus] = {
    "code": wheel_releases(
        {
            "ansible-core": "2.13.13 2.14.18 2.15.13 2.16.14 2.17.7 2.18.1",
            "django": "3.2.25 4.0.10 4.1.13 4.2.16 5.0.9 5.1.4",
            "pandas": "1.5.3 2.0.3 2.1.0 2.1.4 2.2.0 2.2.3",
            "sqlalchemy": "1.4.46 1.4.54 2.0.0 2.0.12 2.0.24 2.0.36",
            "sympy": "1.8 1.9 1.10.1 1.11.1 1.12.1 1.13.3",
            "transformers": "4.12.5 4.15.0 4.18.0 4.21.3 4.24.0 4.27.4",
        }
    ),
    # Overlap comes from two kernel versions, regional variants (en-us and en-gb, pt and
    # pt-br), passages that translations leave in English, and page boilerplate.
    "prose": [
        [
            Deb("linux-doc-6.1"),
            handbook("en ar ca cs da de"),
            *office_help("en-us ja"),
            *manpages("zh"),
        ],
        [
            Deb("python3.11-doc"),
            handbook("el es fa fr hr id"),
            *office_help("ru zh-cn pt"),
            *manpages("ja"),
        ],
        [
            Deb("linux-doc-6.12"),
            handbook("it ja ko nb nl pl"),
            *office_help("en-gb"),
            *manpages("ru"),
        ],
        [
            Deb("postgresql-doc-15"),
            handbook("pt ro ru sv tr vi zh"),
            *office_help("ko zh-tw hi pt-br"),
            *manpages("de"),
        ],
    ],
}
