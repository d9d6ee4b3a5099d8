"""A mock Hub that also describes its models, checks tokens, and can pause a download."""

import threading
from contextlib import suppress
from typing import override
from urllib.parse import unquote, urlsplit

from tests.support.mocks.fake_hub import AUTHORIZED_TOKEN, FakeHub, FakeHubHandler

UNACCEPTED_TOKEN = "hf_unaccepted"  # valid, but its owner has accepted no terms
ACCOUNT_NAME = "team-lead"
TRICKLE_BYTES = 64 * 1024
TRICKLE_INTERVAL_SECONDS = 0.02


class FakeModelHub(FakeHub):
    """Weight files are announced as stored in Xet, as on the Hub."""

    def __init__(self):
        super().__init__(FakeModelHubHandler)
        self.card_data = {}  # repository -> the metadata of its model card
        self.model_info_count = 0
        self.is_fast = threading.Event()  # while it is clear, weights are sent slowly
        self.is_fast.set()
        self.has_aborted_transfer = threading.Event()


class FakeModelHubHandler(FakeHubHandler):
    @override
    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        if path == "/api/whoami-v2":
            self._send_account()
        elif path.startswith("/api/models/") and "/tree/" not in path:
            self._send_model_info("/".join(path.split("/")[3:5]))
        else:
            super().do_GET()

    def send_headers(self, status, headers):
        if "X-Linked-Etag" in headers:
            route = f"{self.server.url}/api/models/owner/name/xet-read-token/main"
            headers = headers | {"X-Xet-Hash": "a" * 64, "X-Xet-Refresh-Route": route}
        super().send_headers(status, headers)

    def _send_account(self):
        if self.headers["Authorization"] in (f"Bearer {AUTHORIZED_TOKEN}", f"Bearer {UNACCEPTED_TOKEN}"):
            self.send_json({"name": ACCOUNT_NAME})
        else:
            self.send_headers(401, {})

    def _send_model_info(self, repository):
        hub = self.server
        hub.model_info_count += 1
        if repository not in hub.repositories:
            self.send_headers(401, {"X-Error-Code": "RepoNotFound"})
            return
        files = hub.repositories[repository]
        self.send_json(
            {
                "id": repository,
                "gated": "auto" if repository in hub.gated_repositories else False,
                "cardData": hub.card_data.get(repository),
                "siblings": [
                    {"rfilename": name, "size": path.stat().st_size} for name, path in files.items()
                ],
            }
        )

    def _send_file(self, name, path, is_storage_request):
        hub = self.server
        if hub.is_fast.is_set() or not is_storage_request:
            super()._send_file(name, path, is_storage_request)
            return
        self.send_headers(200, {"Content-Length": path.stat().st_size})
        with path.open("rb") as file, suppress(ConnectionError):
            while chunk := file.read(TRICKLE_BYTES):
                self.wfile.write(chunk)
                hub.is_fast.wait(TRICKLE_INTERVAL_SECONDS)
            return
        hub.has_aborted_transfer.set()
