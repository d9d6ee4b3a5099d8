"""Local user accounts. Passwords are stored only as Argon2 hashes."""

import threading
import unicodedata
from collections.abc import Sequence
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from annotate.corpus.reviewers import normalize_reviewer_name
from annotate.corpus.segments import IMPORTED_REVIEWER
from annotate.workspace import Workspace
from earmark.errors import EarmarkError
from storage.tables import Account, ApiKey, LoginSession

MIN_PASSWORD_LENGTH = 8
MAX_NAME_LENGTH = 100
_PASSWORD_HASHER = PasswordHasher()
_HASH_LOCK = threading.Lock()  # computing one hash takes 64 MB


def create_account(
    workspace: Workspace, name: str, password: str, *, is_admin: bool, require_first: bool = False
) -> None:
    """Create the account `name`. With `require_first`, raise EarmarkError if any account exists."""
    _validate_name(name)
    password_hash = _hash_password(password)
    with workspace.database.write() as session:
        if require_first and session.scalar(select(Account.name)) is not None:
            raise EarmarkError("Someone has already created the first account. Reload the page to log in.")
        if existing_account := _find_similar_account(session, name):
            raise EarmarkError(f"There is already an account called {existing_account.name}.")
        session.add(Account(name=name, password_hash=password_hash, is_admin=is_admin))


def save_account(workspace: Workspace, name: str, password: str, *, is_admin: bool) -> None:
    """Create the account `name`, or, if it exists, set its role and reset it as `set_password` does."""
    if find_account(workspace, name) is None:
        create_account(workspace, name, password, is_admin=is_admin)
        return
    password_hash = _hash_password(password)
    with workspace.database.write() as session:
        account = _get_account(session, name)
        _assign_role(session, account, is_admin)
        _reset_credentials(session, account, password_hash)


def set_password(workspace: Workspace, name: str, password: str) -> None:
    """Reset the password of `name`, end its sessions and revoke its API keys, which may be compromised."""
    password_hash = _hash_password(password)
    with workspace.database.write() as session:
        _reset_credentials(session, _get_account(session, name), password_hash)


def change_password(workspace: Workspace, name: str, password: str, retained_token_hash: str | None) -> None:
    """Replace the password of `name`, and end its sessions except the one with `retained_token_hash`."""
    password_hash = _hash_password(password)
    with workspace.database.write() as session:
        _assign_password(session, _get_account(session, name), password_hash, retained_token_hash)


def set_role(workspace: Workspace, name: str, *, is_admin: bool) -> None:
    """Make `name` an admin or a reviewer; raise EarmarkError if that would leave no admin."""
    with workspace.database.write() as session:
        _assign_role(session, _get_account(session, name), is_admin)


def delete_account(workspace: Workspace, name: str, *, allow_only_account: bool = False) -> None:
    """Delete the account `name` with its sessions and API keys.

    The last admin is refused, unless it is the only account and `allow_only_account` is set.
    """
    with workspace.database.write() as session:
        account = _get_account(session, name)
        is_only_account = session.scalar(select(Account.name).where(Account.name != name)) is None
        if not (allow_only_account and is_only_account):
            _require_other_admin(session, account)
        session.delete(account)


def list_accounts(workspace: Workspace) -> Sequence[Account]:
    """Return all accounts, sorted by name."""
    with workspace.database.read() as session:
        return session.scalars(select(Account).order_by(Account.name)).all()


def find_account(workspace: Workspace, name: str) -> Account | None:
    """Return the account `name`, or None if it does not exist."""
    with workspace.database.read() as session:
        return session.get(Account, name)


def find_login_account(workspace: Workspace, name: str) -> Account | None:
    """Return the account that `name` denotes at login, where letter case is ignored, or None."""
    with workspace.database.read() as session:
        return session.get(Account, name) or _find_similar_account(session, name)


def authenticate_account(workspace: Workspace, name: str, password: str) -> Account | None:
    """Return the account `name`, in any letter case, if it exists and `password` matches, otherwise None."""
    account = find_login_account(workspace, name)
    try:
        with _HASH_LOCK:
            password_hash = account.password_hash if account else _get_dummy_hash()
            _PASSWORD_HASHER.verify(password_hash, _normalize_password(password))
    except VerificationError:
        return None
    return account


def _get_account(session: Session, name: str) -> Account:
    account = session.get(Account, name)
    if account is None:
        raise EarmarkError(f"There is no account called {name}.")
    return account


def _find_similar_account(session: Session, name: str) -> Account | None:
    """Return an account whose corrections would be attributed to the same reviewer as those of `name`."""
    normalized_name = normalize_reviewer_name(name)
    for account in session.scalars(select(Account)).all():
        if normalize_reviewer_name(account.name) == normalized_name:
            return account
    return None


def _assign_role(session: Session, account: Account, is_admin: bool) -> None:
    if not is_admin:
        _require_other_admin(session, account)
    account.is_admin = is_admin


def _reset_credentials(session: Session, account: Account, password_hash: str) -> None:
    _assign_password(session, account, password_hash, retained_token_hash=None)
    session.execute(delete(ApiKey).where(ApiKey.account_name == account.name))


def _assign_password(
    session: Session, account: Account, password_hash: str, retained_token_hash: str | None
) -> None:
    account.password_hash = password_hash
    session.execute(
        delete(LoginSession).where(
            LoginSession.account_name == account.name, LoginSession.token_hash != retained_token_hash
        )
    )


def _require_other_admin(session: Session, account: Account) -> None:
    other_admins = select(Account.name).where(Account.is_admin, Account.name != account.name)
    if account.is_admin and session.scalar(other_admins) is None:
        raise EarmarkError(f"{account.name} is the last admin. Make another account an admin first.")


def _validate_name(name: str) -> None:
    if not 0 < len(name) <= MAX_NAME_LENGTH or not name.isprintable() or name != name.strip():
        raise EarmarkError(
            f"{name!r} is not a valid account name. "
            f"Use 1 to {MAX_NAME_LENGTH} printable characters, with no leading or trailing spaces."
        )
    if normalize_reviewer_name(name) == IMPORTED_REVIEWER:
        raise EarmarkError(f"{name!r} is not a valid account name. It is reserved for imported corrections.")


def _hash_password(password: str) -> str:
    if len(password) < MIN_PASSWORD_LENGTH:
        raise EarmarkError(f"A password needs at least {MIN_PASSWORD_LENGTH} characters.")
    with _HASH_LOCK:
        return _PASSWORD_HASHER.hash(_normalize_password(password))


def _normalize_password(password: str) -> str:
    """Convert `password` to NFC, because keyboards encode accented characters differently."""
    return unicodedata.normalize("NFC", password)


@cache
def _get_dummy_hash() -> str:
    """Return a hash to verify for unknown names, so that response time does not reveal which names exist."""
    return _PASSWORD_HASHER.hash("")
