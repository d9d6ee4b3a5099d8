"""Authentication backends: local accounts, or Hugging Face sign-in on a Space. Both accept API keys."""

import logging
import time
from functools import lru_cache
from typing import NamedTuple

import anyio.to_thread
import httpx2
from huggingface_hub import HfApi
from starlette.requests import HTTPConnection

from annotate.accounts import find_account, list_accounts
from annotate.credentials import API_KEY_PREFIX, find_api_key, find_session_account, hash_token
from annotate.workspace import Workspace
from demo.auth.permissions import Role
from demo.server import gradio_compat
from earmark.errors import summarize_error
from earmark.utils.hub_client import configure_hub
from storage.tables import Account

logger = logging.getLogger(__name__)

TOKEN_HEADER = "x-earmark-token"
TOKEN_CACHE_SECONDS = 300


class Identity(NamedTuple):
    """The result of authenticating a request."""

    login: str | None
    role: Role
    is_program: bool = False  # the request has an API key or a Hub token, whether or not it is valid


_INVALID_KEY_IDENTITY = Identity(None, Role.ANONYMOUS, is_program=True)


class LocalAuth:
    """Accounts in the database. Until one exists, the server is loopback-only and its user is the admin."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._has_seen_account = False
        # A browser shares its cookies between all ports of a host, so each data directory has its own name.
        self.cookie_name = f"earmark-session-{hash_token(workspace.directory.as_uri())[:8]}"

    def is_login_required(self) -> bool:
        """Return whether an account has existed in this process. Removing it must not open the server."""
        if not self._has_seen_account and list_accounts(self._workspace):
            self._has_seen_account = True
        return self._has_seen_account

    async def authenticate_request(self, connection: HTTPConnection) -> Identity:
        """Return the identity of the API key if there is one, and otherwise that of the session cookie."""
        if not self.is_login_required():
            return Identity(None, Role.ADMIN)
        if key := _get_api_key(connection):
            record = find_api_key(self._workspace, key)
            if record is None or record.account_name is None:
                return _INVALID_KEY_IDENTITY
            return _create_identity(find_account(self._workspace, record.account_name), is_program=True)
        account = find_session_account(self._workspace, self.get_session_hash(connection))
        return _create_identity(account, is_program=False)

    def get_session_hash(self, connection: HTTPConnection) -> str:
        """Return the hash of the session cookie. Without a cookie, the result matches no session."""
        return hash_token(connection.cookies.get(self.cookie_name, ""))


class HuggingFaceAuth:
    """Hugging Face OAuth, which Gradio runs and stores in a signed cookie, or a personal access token."""

    def __init__(self, workspace: Workspace) -> None:
        """Without a bucket everyone is a visitor, because corrections would be lost at restart."""
        self._workspace = workspace
        self._roles: dict[str, Role] = {}
        if workspace.replicator:
            self._roles.update(dict.fromkeys(workspace.settings.reviewers, Role.REVIEWER))
            self._roles.update(dict.fromkeys(workspace.settings.admins, Role.ADMIN))

    async def authenticate_request(self, connection: HTTPConnection) -> Identity:
        """Return the Hub username, if any, and the role that the settings give it."""
        if key := _get_api_key(connection):
            record = find_api_key(self._workspace, key)
            if record is None or record.hub_username is None:
                return _INVALID_KEY_IDENTITY
            return self._create_identity(record.hub_username, is_program=True)
        name = gradio_compat.get_oauth_username(connection)
        token = connection.headers.get(TOKEN_HEADER)
        if name is not None or not token:
            return self._create_identity(name, is_program=False)
        cache_period = int(time.time() // TOKEN_CACHE_SECONDS)
        try:
            name = await anyio.to_thread.run_sync(_fetch_token_owner, token, cache_period)
        except (OSError, ValueError, httpx2.HTTPError) as error:
            logger.info("The Hub did not verify %s: %s", TOKEN_HEADER, summarize_error(error))
        return self._create_identity(name, is_program=True)

    def _create_identity(self, name: str | None, is_program: bool) -> Identity:
        return Identity(name, self._roles.get((name or "").lower(), Role.VISITOR), is_program)


AuthBackend = LocalAuth | HuggingFaceAuth


def _create_identity(account: Account | None, is_program: bool) -> Identity:
    if account is None:
        return Identity(None, Role.ANONYMOUS, is_program)
    return Identity(account.name, Role.ADMIN if account.is_admin else Role.REVIEWER, is_program)


def _get_api_key(connection: HTTPConnection) -> str | None:
    """Return the API key in the headers. Other bearer tokens are for the proxy of a private Space."""
    scheme, _, credentials = connection.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer" and credentials.strip().startswith(API_KEY_PREFIX):
        return credentials.strip()
    token = connection.headers.get(TOKEN_HEADER, "")
    return token if token.startswith(API_KEY_PREFIX) else None


@lru_cache(100)
def _fetch_token_owner(token: str, _cache_period: int) -> str | None:
    """Return the owner of a personal access token. `_cache_period` only expires the cache entry.

    OAuth tokens are rejected: every other app that the user has signed in to holds one.
    """
    configure_hub()
    user = HfApi().whoami(token)
    if user.get("auth", {}).get("type") != "access_token":
        return None
    return str(user["name"])
