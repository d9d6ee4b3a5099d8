"""A mock, on loopback, of the Hub APIs that a Space uses: its bucket, OAuth sign-in and settings."""

import json
import random
import struct
import time
from typing import override
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import httpx2
from joserfc import jwk, jwt

from tests.support.mocks.fake_hub import FakeHub, FakeHubHandler

BUCKET_NAME = "owner/corrections"
SPACE_TOKEN = "hf_" + 30 * "s"
# Both belong to the user "admin".
PERSONAL_TOKEN = "personal-token"
OAUTH_TOKEN = "oauth-token"

_TOKEN_TYPES = {f"Bearer {PERSONAL_TOKEN}": "access_token", f"Bearer {OAUTH_TOKEN}": "app_token_as_user"}
_SIGNING_KEY = jwk.ECKey.generate_key(auto_kid=True)


class FakeSpaceHub(FakeHub):
    """The real hf_xet client writes contents to `directory`; a file exists once its batch is accepted."""

    def __init__(self, directory):
        super().__init__(FakeSpaceHandler)
        self.directory = directory
        self.bucket_files = {}
        self.space_settings = {}
        self.repository_privacy[BUCKET_NAME] = True
        self.max_latency_seconds = 0
        self.failure_rate = 0  # fraction of bucket requests
        self.blocked_path = None  # bucket requests whose path contains this are rejected
        self.on_bucket_request = lambda: None
        self.space_refusal = None  # the reason for refusing to create a Space
        self.random = random.Random(0)

    def get_environment(self, with_bucket=True):
        """Return the environment variables of a Space that uses this Hub."""
        return {
            "SYSTEM": "spaces",
            "SPACE_ID": "owner/earmark",
            "SPACE_AUTHOR_NAME": "owner",
            "SPACE_HOST": "127.0.0.1",
            "OAUTH_CLIENT_ID": "client",
            "OAUTH_CLIENT_SECRET": "secret",
            "OAUTH_SCOPES": "openid profile",
            "OPENID_PROVIDER_URL": self.url,
            "HF_ENDPOINT": self.url,
            "HF_XET_CACHE": str(self.directory / "xet"),
            "HF_TOKEN": SPACE_TOKEN,
            "EARMARK_ADMINS": "Admin",
            "EARMARK_REVIEWERS": "other, reviewer",
            "EARMARK_BUCKET": BUCKET_NAME if with_bucket else "",
        }

    def read_file_size(self, xet_hash):
        """Return a file's size in bytes. In a Xet shard, its hash precedes a count and 48 bytes per chunk."""
        key = struct.pack("<4Q", *struct.unpack(">4Q", bytes.fromhex(xet_hash)))
        for shard_path in self.directory.glob("xet/xorbs/shards/*.mdb"):
            if entry := shard_path.read_bytes().partition(key)[2]:
                (chunk_count,) = struct.unpack_from("<I", entry, 4)
                return sum(
                    struct.unpack_from("<I", entry, 52 + 48 * index)[0] for index in range(chunk_count)
                )
        return 0

    def handle_error(self, *_):
        """Ignore broken connections, because tests kill clients in the middle of requests."""


def fetch_session_cookies(url, username=None):
    """Return a visitor's cookies, after the whole OAuth flow if there is a `username`.

    The cookies are tracked by hand, because httpx does not send secure cookies over plain HTTP.
    """
    cookies = {}

    def fetch_redirect(request_url, **headers):
        headers["cookie"] = format_cookie_header(cookies)
        response = httpx2.get(request_url, headers=headers, trust_env=False)
        cookies.update(response.cookies)
        return response.headers.get("location")

    fetch_redirect(url)
    if username:
        authorization_url = fetch_redirect(f"{url}/login/huggingface")
        callback_url = fetch_redirect(authorization_url, user=username)
        fetch_redirect(f"{url}/login/callback?{urlsplit(callback_url).query}")
    return cookies


def format_cookie_header(cookies):
    """Return the value of a Cookie header."""
    return "; ".join(f"{name}={value}" for name, value in cookies.items())


class FakeSpaceHandler(FakeHubHandler):
    @override
    def do_GET(self):
        hub = self.server
        path = unquote(urlsplit(self.path).path)
        if "buckets/" in path:
            return self._handle_bucket_request(path.partition(BUCKET_NAME)[2])
        if path == "/.well-known/openid-configuration":
            names = ("authorization_endpoint", "token_endpoint", "jwks_uri")
            configuration = {"issuer": hub.url, "id_token_signing_alg_values_supported": ["ES256"]}
            return self.send_json(configuration | {name: f"{hub.url}/{name}" for name in names})
        if path == "/jwks_uri":
            return self.send_json({"keys": [_SIGNING_KEY.as_dict(private=False)]})
        if path == "/authorization_endpoint":
            query = dict(parse_qsl(urlsplit(self.path).query))
            grant = {"state": query["state"], "code": f"{self.headers['user']} {query['nonce']}"}
            return self.send_headers(302, {"Location": f"{query['redirect_uri']}&{urlencode(grant)}"})
        if path == "/api/whoami-v2":
            if token_type := _TOKEN_TYPES.get(self.headers["Authorization"]):
                return self.send_json({"name": "admin", "auth": {"type": token_type}})
            return self.send_headers(401, {})
        if path.startswith("/api/spaces/"):
            return self.send_headers(404, {}) if hub.space_refusal else self.send_json([])
        return super().do_GET()

    @override
    def do_HEAD(self):
        self.do_GET()

    @override
    def do_POST(self):
        hub = self.server
        if hub.space_refusal and self.path.endswith("/repos/create"):
            self.rfile.read(int(self.headers["Content-Length"]))
            return self.send_headers(402, {"X-Error-Message": hub.space_refusal})
        if not self.path.endswith(
            ("/batch", BUCKET_NAME, "/token_endpoint", "/variables", "/secrets", "-yaml")
        ):
            return super().do_POST()
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path.endswith("/batch"):
            return self._handle_bucket_request("/batch", [json.loads(line) for line in body.splitlines()])
        if self.path == "/token_endpoint":
            return self._send_oauth_token(*dict(parse_qsl(body.decode()))["code"].split())
        payload = json.loads(body)
        if self.path.endswith(BUCKET_NAME):
            hub.repository_privacy[BUCKET_NAME] = payload.get("visibility") == "private"
        elif "key" in payload:
            hub.space_settings[self.path.rpartition("/")[2], payload["key"]] = payload["value"]
            return self.send_json({})
        return self.send_json({"url": f"{hub.url}/buckets/{BUCKET_NAME}"})

    def _send_oauth_token(self, username, nonce):
        issued_at = int(time.time())
        claims = {
            "iss": self.server.url,
            "aud": "client",
            "sub": username,
            "nonce": nonce,
            "iat": issued_at,
            "exp": issued_at + 3600,
            "preferred_username": username,
            "name": username,
            "profile": "",
            "picture": "",
        }
        id_token = jwt.encode({"alg": "ES256", "kid": _SIGNING_KEY.kid}, claims, _SIGNING_KEY)
        self.send_json(
            {"access_token": "x", "token_type": "bearer", "expires_in": 3600, "id_token": id_token}
        )

    def _handle_bucket_request(self, path, operations=()):
        hub = self.server
        hub.on_bucket_request()
        time.sleep(hub.random.uniform(0, hub.max_latency_seconds))
        should_fail = hub.random.random() < hub.failure_rate
        is_blocked = hub.blocked_path and hub.blocked_path in path
        if is_blocked or self.headers["Authorization"] != f"Bearer {SPACE_TOKEN}":
            return self.send_headers(403, {})
        if not should_fail or hub.random.random() < 0.5:  # half of the failures affect only the response
            self.apply_operations(hub.bucket_files, operations)
        if should_fail:
            return self.send_headers(400, {})
        return self.send_bucket_response(BUCKET_NAME, hub.bucket_files, path)

    def send_bucket_response(self, bucket_name, bucket_files, path):
        hub = self.server
        if path.startswith("/tree"):
            prefix = path[len("/tree/") :]
            files = bucket_files.copy()
            return self.send_json(
                [{"type": "file", "path": name, **files[name]} for name in files if name.startswith(prefix)]
            )
        if path.startswith("/resolve"):
            route = f"{hub.url}/api/buckets/{bucket_name}/xet-read-token"
            return self.send_headers(
                200, {"X-Xet-Hash": "0", "X-Xet-Refresh-Route": route, "X-Linked-Size": 0}
            )
        if path.startswith("/xet-"):
            return self.send_json({"casUrl": f"local://{hub.directory}", "accessToken": "x", "exp": 2**32})
        info = {"id": bucket_name, "createdAt": "2027-01-01T00:00:00.000Z", "size": 0, "totalFiles": 0}
        return self.send_json(info | {"private": hub.repository_privacy[bucket_name]})

    def apply_operations(self, bucket_files, operations):
        for operation in operations:
            bucket_files.pop(operation["path"], None)
            if operation["type"] == "addFile":
                xet_hash = operation["xetHash"]
                size = self.server.read_file_size(xet_hash)
                bucket_files[operation["path"]] = {"xetHash": xet_hash, "size": size}
