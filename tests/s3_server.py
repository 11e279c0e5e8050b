"""A real S3 server on loopback: moto's, with a log of requests and failures on demand.

`from s3_server import s3, s3_server` gives a test module the fixtures.
"""

from __future__ import annotations

import itertools
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pytest

_SLOW_DOWN = b"<Error><Code>SlowDown</Code><Message>Reduce your request rate.</Message></Error>"
_BUCKET_NUMBERS = itertools.count()


@dataclass
class Request:
    method: str
    path: str
    refused: bool
    is_copy: bool
    answer_bytes: int = 0


class S3Server:
    """Serves while `running`.

    Attributes:
        requests: Every request since the list was last cleared.
        on_request: Called with each request before it is answered, on its own thread.
        environment: The variables that point an S3 client at this server and nowhere else.
    """

    def __init__(self) -> None:
        self.requests: list[Request] = []
        self.on_request: Callable[[Request], object] = lambda _: None
        self.environment: dict[str, str] = {}
        self._to_refuse: tuple[str, str] | None = None
        self._lock = threading.Lock()

    def fail_once(self, method: str = "GET", path_part: str = "") -> None:
        """Answer the next request of this method, with this in its path, with a 503."""
        self._to_refuse = (method, path_part)

    @property
    def refused(self) -> int:
        """How many of `requests` got a 503."""
        return sum(request.refused for request in self.requests)

    def fetched_bytes(self, path_part: str) -> int:
        """How many bytes `requests` have fetched of the objects with this in their path."""
        reads = [each for each in self.requests if each.method == "GET" and path_part in each.path]
        return sum(read.answer_bytes for read in reads)

    @contextmanager
    def running(self) -> Iterator[S3Server]:
        """Serve on a free port, with `environment` set for this process and its children."""
        from moto.server import create_backend_app
        from s3fs import S3FileSystem
        from werkzeug.serving import WSGIRequestHandler, make_server

        class Quiet(WSGIRequestHandler):
            def log_request(self, *_: object) -> None:
                pass

        self._moto = create_backend_app("s3")
        server = make_server("127.0.0.1", 0, self._answer, threaded=True, request_handler=Quiet)
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.port}",
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }
        thread = threading.Thread(target=server.serve_forever, args=[0.02], daemon=True)
        with pytest.MonkeyPatch.context() as patch:
            for name in [name for name in os.environ if name.startswith("AWS_")]:
                patch.delenv(name)
            for name, value in self.environment.items():
                patch.setenv(name, value)
            # A cached client would remember another endpoint.
            S3FileSystem.clear_instance_cache()
            thread.start()
            try:
                yield self
            finally:
                S3FileSystem.clear_instance_cache()
                server.shutdown()
                thread.join()

    def new_bucket(self) -> Bucket:
        """An empty bucket, with the log cleared and no failure pending."""
        from s3fs import S3FileSystem

        self._to_refuse, self.on_request = None, lambda _: None
        files = S3FileSystem(use_listings_cache=False)
        url = f"s3://bucket-{next(_BUCKET_NUMBERS)}"
        files.mkdir(url)
        self.requests.clear()
        return Bucket(url, files, self)

    def _answer(self, environ: dict[str, Any], start_response: Any) -> Any:
        method, path = environ["REQUEST_METHOD"], environ["PATH_INFO"]
        with self._lock:
            wanted = self._to_refuse
            refused = wanted is not None and method == wanted[0] and wanted[1] in path
            if refused:
                self._to_refuse = None
            request = Request(method, path, refused, "HTTP_X_AMZ_COPY_SOURCE" in environ)
            self.requests.append(request)
        self.on_request(request)

        def start_counted(status: str, headers: list[tuple[str, str]]) -> Any:
            lengths = [value for name, value in headers if name.lower() == "content-length"]
            request.answer_bytes = int(lengths[0]) if lengths else 0
            return start_response(status, headers)

        if not refused:
            return self._moto(environ, start_counted)
        environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
        start_response("503 Slow Down", [("Content-Type", "application/xml")])
        return [_SLOW_DOWN]


@dataclass(frozen=True)
class Bucket:
    """A bucket of one test.

    Attributes:
        url: `s3://name`.
        files: An s3fs file system that reaches it.
    """

    url: str
    files: Any
    server: S3Server

    @property
    def name(self) -> str:
        return self.url.removeprefix("s3://")

    def uploads(self) -> list[str]:
        """The keys of the uploads that were begun, and neither finished nor aborted."""
        return sorted(upload["Key"] for upload in self.files.list_multipart_uploads(self.name))

    def put(self, path: str, data: bytes) -> str:
        """Store an object, and return its URL."""
        self.files.pipe_file(f"{self.url}/{path}", data)
        return f"{self.url}/{path}"

    def contents(self, folder: str) -> dict[str, bytes]:
        """The objects below a folder, by relative path."""
        prefix = f"{self.url}/{folder}/".removeprefix("s3://")
        return {
            name.removeprefix(prefix): self.files.cat_file(name) for name in self.files.find(prefix)
        }


@pytest.fixture(scope="module")
def s3_server() -> Iterator[S3Server]:
    with S3Server().running() as server:
        yield server


@pytest.fixture
def s3(s3_server: S3Server) -> Bucket:
    return s3_server.new_bucket()
