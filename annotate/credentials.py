"""Login sessions and API keys: random tokens, of which the database stores only a hash."""

import hashlib
import secrets
import time
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, delete, func, select, true

from annotate.workspace import Workspace
from earmark.errors import EarmarkError
from storage.tables import Account, ApiKey, LoginSession

SESSION_TTL_SECONDS = 30 * 24 * 3600
API_KEY_PREFIX = "earmark_"
MAX_API_KEYS_PER_OWNER = 20
MAX_LABEL_LENGTH = 100
_KEY_SUFFIX_LENGTH = 4


class KeyOwner(NamedTuple):
    """A local account or a Hub user. The two kinds are distinct even if their names are equal."""

    name: str
    is_hub_user: bool = False


def hash_token(token: str) -> str:
    """Return the SHA-256 of `token`. Tokens have 256 random bits, so they need no salt or slow hash."""
    return hashlib.sha256(token.encode()).hexdigest()


def create_session(workspace: Workspace, account: Account) -> str | None:
    """Return a new session's token, or None if the password has changed since `account` was read."""
    token = secrets.token_urlsafe()
    with workspace.database.write() as session:
        current_account = session.get(Account, account.name)
        if current_account is None or current_account.password_hash != account.password_hash:
            return None
        session.execute(delete(LoginSession).where(LoginSession.expires_at <= time.time()))
        expires_at = time.time() + SESSION_TTL_SECONDS
        session.add(
            LoginSession(token_hash=hash_token(token), account_name=account.name, expires_at=expires_at)
        )
    return token


def find_session_account(workspace: Workspace, token_hash: str) -> Account | None:
    """Return the account of the unexpired session with `token_hash`, or None."""
    query = select(Account).join(LoginSession).where(LoginSession.token_hash == token_hash)
    with workspace.database.read() as session:
        return session.scalar(query.where(LoginSession.expires_at > time.time()))


def delete_session(workspace: Workspace, token_hash: str) -> None:
    """End the session with `token_hash`, if it exists."""
    with workspace.database.write() as session:
        session.execute(delete(LoginSession).where(LoginSession.token_hash == token_hash))


def create_api_key(workspace: Workspace, owner: KeyOwner, label: str) -> str:
    """Create an API key of `owner` and return it. It cannot be read again."""
    label = label.strip()
    if not 0 < len(label) <= MAX_LABEL_LENGTH:
        raise EarmarkError(f"A key needs a name of 1 to {MAX_LABEL_LENGTH} characters.")
    key = API_KEY_PREFIX + secrets.token_hex()
    with workspace.database.write() as session:
        if not owner.is_hub_user and session.get(Account, owner.name) is None:
            raise EarmarkError(f"There is no account called {owner.name}.")
        key_count = session.scalars(select(func.count(ApiKey.id)).where(_build_owner_filter(owner))).one()
        if key_count >= MAX_API_KEYS_PER_OWNER:
            raise EarmarkError(f"One user can have {MAX_API_KEYS_PER_OWNER} keys. Revoke one first.")
        session.add(
            ApiKey(
                key_hash=hash_token(key),
                key_suffix=key[-_KEY_SUFFIX_LENGTH:],
                label=label,
                account_name=None if owner.is_hub_user else owner.name,
                hub_username=owner.name if owner.is_hub_user else None,
            )
        )
    return key


def find_api_key(workspace: Workspace, key: str) -> ApiKey | None:
    """Return the record of `key`, or None if it is unknown or revoked."""
    with workspace.database.read() as session:
        return session.scalar(select(ApiKey).where(ApiKey.key_hash == hash_token(key)))


def list_api_keys(workspace: Workspace, owner: KeyOwner | None) -> Sequence[ApiKey]:
    """Return the keys of `owner`, or everyone's if it is None, newest first."""
    with workspace.database.read() as session:
        return session.scalars(
            select(ApiKey).where(_build_owner_filter(owner)).order_by(ApiKey.id.desc())
        ).all()


def delete_api_key(workspace: Workspace, key_id: int, owner: KeyOwner | None) -> None:
    """Revoke the key `key_id` if it exists and belongs to `owner`. None matches every owner."""
    with workspace.database.write() as session:
        session.execute(delete(ApiKey).where(ApiKey.id == key_id, _build_owner_filter(owner)))


def _build_owner_filter(owner: KeyOwner | None) -> ColumnElement[bool]:
    if owner is None:
        return true()
    return (ApiKey.hub_username if owner.is_hub_user else ApiKey.account_name) == owner.name
