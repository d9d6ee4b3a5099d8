"""A mock Hugging Face Hub on the loopback interface, which serves local files as repositories."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from huggingface_hub import constants

COMMIT_HASH = "5" * 40
AUTHORIZED_TOKEN = "accepted"  # may read gated repositories


class FakeHub(ThreadingHTTPServer):
    """Starts serving when it is constructed."""

    def __init__(self, handler=None):
        super().__init__(("127.0.0.1", 0), handler or FakeHubHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories = {}  # repository -> {path in the repository: local file}
        self.gated_repositories = set()
        self.truncate_weights = False  # weight downloads stop halfway
        self.served_files = []
        self.repository_privacy = {}  # created repository -> whether it is private
        self.uploaded_files = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def add_directory(self, repository, directory):
        self.repositories[repository] = {path.name: path for path in directory.iterdir()}


class FakeHubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        created_repository = path.split("/", 3)[-1]
        if created_repository in self.server.repository_privacy:
            is_private = self.server.repository_privacy[created_repository]
            self.send_json({"id": created_repository, "private": is_private})
            return
        is_storage_request = path.startswith("/storage/")
        repository_path = path.removeprefix("/api/models").removeprefix("/storage").removeprefix("/")
        repository_path = repository_path.removeprefix("api/").removeprefix("datasets/")
        owner, name, action, _revision, *file_parts = repository_path.split("/")
        repository = f"{owner}/{name}"
        file_name = "/".join(file_parts)
        files = self.server.repositories.get(repository)
        if files is None:
            self.send_headers(401, {"X-Error-Code": "RepoNotFound"})
        elif action == "tree":  # the listing is public even if the files are gated
            self._send_tree(files)
        elif not is_storage_request and not self._can_read(repository):
            self.send_headers(401, {"X-Error-Code": "GatedRepo"})
        elif file_name not in files:
            self.send_headers(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": COMMIT_HASH})
        else:
            self._send_file(file_name, files[file_name], is_storage_request)

    def do_HEAD(self):
        self.do_GET()

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request, *operations = map(json.loads, body.splitlines())
        if self.path.endswith("/create"):
            repository = f"{request['organization']}/{request['name']}"
            is_private = request.get("visibility") == "private" or request.get("private")
            self.server.repository_privacy.setdefault(repository, is_private)
            self.send_json({"url": f"{self.server.url}/{repository}"})
        elif "/preupload/" in self.path:
            upload_mode = {"uploadMode": "regular", "shouldIgnore": False}
            self.send_json({"files": [{"path": file["path"], **upload_mode} for file in request["files"]]})
        else:
            self.server.uploaded_files += [operation["value"]["path"] for operation in operations]
            commit_url = f"{self.server.url}/a/b/commit/{COMMIT_HASH}"
            self.send_json({"commitUrl": commit_url, "commitOid": COMMIT_HASH})

    def send_json(self, content):
        body = json.dumps(content).encode()
        self.send_headers(200, {"Content-Length": len(body)})
        self.wfile.write(body)

    def send_headers(self, status, headers):
        self.send_response(status)
        for name, value in ({"Content-Length": 0} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *_):
        pass

    def _can_read(self, repository):
        is_authorized = self.headers["Authorization"] == f"Bearer {AUTHORIZED_TOKEN}"
        return is_authorized or repository not in self.server.gated_repositories

    def _send_tree(self, files):
        tree = [
            {"type": "file", "path": name, "size": path.stat().st_size, "oid": "0"}
            for name, path in files.items()
        ]
        self.send_json(tree)

    def _send_file(self, name, path, is_storage_request):
        size = path.stat().st_size
        etag = '"' + hashlib.sha256(f"{name} {path}".encode()).hexdigest() + '"'
        is_weight_file = name.endswith((".pt", ".bin", ".safetensors"))
        if is_weight_file and not is_storage_request:  # as on the Hub, large files are behind a redirect
            location = f"http://localhost:{self.server.server_port}/storage{self.path}"
            linked_headers = {"X-Linked-Etag": etag, "X-Linked-Size": size}
            self.send_headers(302, {"Location": location, "X-Repo-Commit": COMMIT_HASH, **linked_headers})
            return
        self.send_headers(200, {"Content-Length": size, "ETag": etag, "X-Repo-Commit": COMMIT_HASH})
        if self.command != "GET":
            return
        self.server.served_files.append(name)
        with path.open("rb") as file:
            if is_weight_file and self.server.truncate_weights:
                self.wfile.write(file.read(size // 2))
            else:
                shutil.copyfileobj(file, self.wfile, 1 << 20)


def redirect_hub(hub, monkeypatch, cache_directory):
    """Point this process's Hub client at `hub`, with its cache in `cache_directory`."""
    url_template = hub.url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "ENDPOINT", hub.url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url_template)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache_directory))
    monkeypatch.setenv("HF_TOKEN", "unauthorized")  # never the developer's own token
