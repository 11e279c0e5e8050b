"""Small loopback servers for Google Cloud Storage, the Hugging Face Hub and plain HTTP.

Each speaks as much of its protocol as the real client uses.
"""

import gzip
import hashlib
import itertools
import re
import threading
from contextlib import contextmanager
from typing import NamedTuple

from werkzeug import Request, Response
from werkzeug.serving import WSGIRequestHandler, make_server


class _Quiet(WSGIRequestHandler):
    def log_request(self, *_):
        pass


class Server:
    """`paths` logs the requests. The next ones get the statuses in `failures`, but for None."""

    def __init__(self):
        self.paths = []
        self.failures = []

    @contextmanager
    def running(self):
        @Request.application
        def application(request):
            self.paths.append(request.path)
            if self.failures and (status := self.failures.pop(0)):
                return Response(status=status, headers={"Retry-After": "0"})
            return self.answer(request)

        server = make_server("127.0.0.1", 0, application, threaded=True, request_handler=_Quiet)
        self.url = f"http://127.0.0.1:{server.port}"
        thread = threading.Thread(target=server.serve_forever, args=[0.01], daemon=True)
        thread.start()
        try:
            yield self
        finally:
            server.shutdown()
            thread.join()


def as_json(value, status=200, headers=None):
    response = Response(Response.json_module.dumps(value), status, headers)
    response.mimetype = "application/json"
    return response


def in_ranges(request, data):
    return Response(data).make_conditional(request, accept_ranges=True, complete_length=len(data))


def level(names, prefix):
    """The files and the folders directly below a prefix."""
    below = [name.removeprefix(prefix) for name in sorted(names) if name.startswith(prefix)]
    folders = {prefix + name.partition("/")[0] for name in below if "/" in name}
    return [prefix + name for name in below if "/" not in name], sorted(folders)


class Web(Server):
    """Serves `data` at every path, given the signature or the login. `fault` names a bad habit."""

    data = b""
    fault = None
    signature, password = "a/b.c", "pa55word"
    modified = "Mon, 05 Jan 2026 10:00:00 GMT"

    def answer(self, request):
        login = request.authorization
        has_login = login and (login.username, login.password) == ("reader", self.password)
        if request.args.get("signature") != self.signature and not has_login:
            return Response(status=403)
        if "part" in request.args:
            return in_ranges(request, self.data.splitlines(True)[int(request.args["part"])])
        if self.fault == "no size":
            return Response(iter([self.data]))
        if self.fault == "cut" and request.range:
            return Response(self.data[: len(self.data) // 2], 206)
        if self.fault == "no ranges":
            return Response(self.data)
        if "gzip" in request.headers.get("Accept-Encoding", ""):
            response = in_ranges(request, gzip.compress(self.data, 0))
            response.content_encoding = "gzip"
            return response
        response = in_ranges(request, self.data)
        response.headers["Last-Modified"] = self.modified
        return response


class Object(NamedTuple):
    data: bytes
    generation: str
    encoding: str | None


class CloudStorage(Server):
    """The JSON API, for the one bucket `b`."""

    def __init__(self):
        super().__init__()
        self.objects = {}
        self.uploads = {}
        self._numbers = itertools.count(1)

    def put(self, name, data, encoding=None):
        self.objects[name] = Object(data, str(next(self._numbers)), encoding)
        return f"gs://b/{name}"

    def answer(self, request):
        if request.path.startswith("/upload/"):
            return self._upload(request)
        name = request.path.partition("/b/b/o")[2].removeprefix("/")
        if not name:
            return self._list(request.args.get("prefix", ""), request.args.get("delimiter"))
        name, _, target = name.partition("/rewriteTo/b/b/o/")
        stored = self.objects.get(name)
        if not stored or request.args.get("generation", stored.generation) != stored.generation:
            return as_json({"error": {"code": 404, "message": "No such object"}}, 404)
        if target:
            self.put(target, stored.data)
            return as_json({"done": True, "resource": self._about(target)})
        if request.method == "DELETE":
            del self.objects[name]
            return Response(status=204)
        if request.args.get("alt") != "media":
            return as_json(self._about(name))
        if stored.encoding:  # The service ignores the range of an object that it decodes.
            return Response(gzip.decompress(stored.data))
        return in_ranges(request, stored.data)

    def _about(self, name):
        data, generation, encoding = self.objects[name]
        about = {"bucket": "b", "name": name, "size": str(len(data)), "generation": generation}
        return about | ({"contentEncoding": encoding} if encoding else {})

    def _list(self, prefix, delimiter):
        files, folders = level(self.objects, prefix)
        if not delimiter:
            files, folders = sorted(n for n in self.objects if n.startswith(prefix)), []
        items, prefixes = [self._about(name) for name in files], [f"{name}/" for name in folders]
        return as_json({"kind": "storage#objects", "items": items, "prefixes": prefixes})

    def _upload(self, request):
        body = request.get_data()
        if request.args.get("uploadType") == "multipart":
            boundary = b"\n--" + request.mimetype_params["boundary"].encode()
            about, data = (part.partition(b"\n\n")[2] for part in body.split(boundary)[:2])
            name = Response.json_module.loads(about)["name"]
        elif "upload_id" not in request.args:
            number = str(next(self._numbers))
            self.uploads[number] = request.json["name"]
            return Response(headers={"Location": f"{self.url}/upload/?upload_id={number}"})
        else:  # The tests' files fit in one chunk.
            name, data = self.uploads.pop(request.args["upload_id"]), body
        self.put(name, data)
        return as_json(self._about(name))


class Hub(Server):
    """The one dataset `someone/data`, whose listings come 20 to a page."""

    _PATH = re.compile(
        r"(?:/api)?/datasets/someone/data"
        r"(?:/(revision|tree|resolve)/(refs/convert/parquet|[^/]+)/?(.*))?"
    )

    def __init__(self):
        super().__init__()
        self.commits = {}
        self.branches = {}
        self.is_hidden = False

    @property
    def api_calls(self):
        return sum(path.startswith("/api/") for path in self.paths)

    def commit(self, files, branch="main"):
        commit = hashlib.sha1(repr((self.url, files)).encode()).hexdigest()
        self.commits[commit], self.branches[branch] = files, commit
        return commit

    def answer(self, request):
        found = self._PATH.fullmatch(request.path)
        if not found or self.is_hidden:
            return as_json({}, 404, {"X-Error-Code": "RepoNotFound"})
        action, revision, path = found.groups()
        commit = self.branches.get(revision or "main", revision)
        if commit not in self.commits:
            return as_json({}, 404, {"X-Error-Code": "RevisionNotFound"})
        files = self.commits[commit]
        if action == "resolve":
            return in_ranges(request, files[path])
        if action == "tree":
            return self._tree(request, files, f"{path}/" if path else "")
        return as_json({"id": "someone/data", "sha": commit})

    def _tree(self, request, files, prefix):
        names, folders = level(files, prefix)
        if not names and not folders:
            return as_json({}, 404, {"X-Error-Code": "EntryNotFound"})
        is_recursive = request.args.get("recursive", "").lower() == "true"
        for folder in folders if is_recursive else []:  # The list grows on the way.
            more_names, more_folders = level(files, f"{folder}/")
            names += more_names
            folders += more_folders
        items = [{"type": "directory", "path": name, "oid": "0"} for name in folders]
        for name in names:
            oid = hashlib.sha1(files[name]).hexdigest()
            items.append({"type": "file", "path": name, "oid": oid, "size": len(files[name])})
        first = int(request.args.get("cursor", 0))
        following = f"{request.base_url}?recursive={is_recursive}&cursor={first + 20}"
        link = {"Link": f'<{following}>; rel="next"'} if first + 20 < len(items) else {}
        return as_json(items[first : first + 20], headers=link)
