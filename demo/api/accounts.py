"""RPC endpoints of the Accounts tab: local accounts, passwords and API keys."""

from dataclasses import dataclass

from annotate import accounts, credentials
from annotate.credentials import KeyOwner
from demo.api.rpc import rpc_endpoint
from demo.auth.permissions import Role
from demo.auth.principal import Principal
from earmark.errors import EarmarkError


@dataclass(frozen=True)
class AccountSummary:
    """A user who may review."""

    name: str
    is_admin: bool


@dataclass(frozen=True)
class ApiKeySummary:
    """An API key without its secret."""

    id: int
    owner: str
    label: str
    suffix: str
    created_at: float


@dataclass(frozen=True)
class AccountsOverview:
    """What the Accounts tab shows. Only an admin receives `accounts`, and other users' keys."""

    login: str | None
    is_admin: bool
    is_space: bool
    is_loopback_only: bool
    are_keys_durable: bool
    min_password_length: int
    accounts: list[AccountSummary]
    api_keys: list[ApiKeySummary]


@rpc_endpoint(role=Role.VISITOR)
def get_accounts_overview(principal: Principal) -> AccountsOverview:
    """Return the accounts and API keys that the principal may see."""
    context = principal.context
    is_admin = principal.role == Role.ADMIN
    keys = []
    if principal.login:
        keys = list(credentials.list_api_keys(context.workspace, _get_key_scope(principal)))
    return AccountsOverview(
        login=principal.login,
        is_admin=is_admin,
        is_space=context.settings.is_space,
        is_loopback_only=context.is_loopback_only,
        are_keys_durable=context.has_bucket or not context.settings.is_space,
        min_password_length=accounts.MIN_PASSWORD_LENGTH,
        accounts=_list_account_summaries(principal) if is_admin else [],
        api_keys=[
            ApiKeySummary(
                key.id, key.account_name or key.hub_username or "", key.label, key.key_suffix, key.created_at
            )
            for key in keys
        ],
    )


@rpc_endpoint(role=Role.ADMIN)
def add_account(principal: Principal, name: str, password: str, is_admin: bool) -> None:
    """Create an account. The first must be an admin, because everyone must log in from then on."""
    _require_local_accounts(principal)
    is_first = principal.login is None
    if is_first and not is_admin:
        raise EarmarkError("The first account must be an admin.")
    accounts.create_account(principal.workspace, name, password, is_admin=is_admin, require_first=is_first)


@rpc_endpoint(role=Role.ADMIN)
def remove_account(principal: Principal, name: str) -> None:
    """Delete an account with its sessions and API keys. Its corrections are kept."""
    _require_local_accounts(principal)
    accounts.delete_account(principal.workspace, name)


@rpc_endpoint(role=Role.ADMIN)
def reset_password(principal: Principal, name: str, password: str) -> None:
    """Replace another account's password, end its sessions and revoke its API keys. Its role is kept."""
    _require_local_accounts(principal)
    if name == principal.login:
        raise EarmarkError("To change your own password, enter the current one under Your password.")
    accounts.set_password(principal.workspace, name, password)


@rpc_endpoint(role=Role.ADMIN)
def set_account_role(principal: Principal, name: str, is_admin: bool) -> None:
    """Make an account an admin or a reviewer."""
    _require_local_accounts(principal)
    accounts.set_role(principal.workspace, name, is_admin=is_admin)


@rpc_endpoint(role=Role.REVIEWER)
def change_password(principal: Principal, current_password: str, new_password: str) -> None:
    """Replace the principal's own password, and end its other sessions."""
    _require_local_accounts(principal)
    name = _get_login(principal)
    if not principal.context.password_verifier.verify_password(name, current_password, principal.address):
        raise EarmarkError("The current password is wrong.")
    accounts.change_password(principal.workspace, name, new_password, principal.session_hash)


@rpc_endpoint(role=Role.VISITOR, durable=True)
def create_api_key(principal: Principal, label: str) -> str:
    """Create an API key with the principal's role, and return it. No later call returns it again."""
    _require_browser(principal)
    return credentials.create_api_key(principal.context.workspace, _get_key_owner(principal), label)


@rpc_endpoint(role=Role.VISITOR)
def revoke_api_key(principal: Principal, key_id: int) -> None:
    """Revoke one of the principal's API keys. An admin may revoke anyone's."""
    _require_browser(principal)
    workspace = principal.context.workspace
    credentials.delete_api_key(workspace, key_id, _get_key_scope(principal))
    workspace.wait_for_replication()  # `durable` would wait only for a visitor's temporary workspace


def _list_account_summaries(principal: Principal) -> list[AccountSummary]:
    settings = principal.context.settings
    if settings.is_space:
        names = sorted(settings.admins | settings.reviewers)
        return [AccountSummary(name, name in settings.admins) for name in names]
    return [AccountSummary(row.name, row.is_admin) for row in accounts.list_accounts(principal.workspace)]


def _get_login(principal: Principal) -> str:
    if principal.login is None:
        raise EarmarkError("This needs an account. Log in first.")
    return principal.login


def _get_key_owner(principal: Principal) -> KeyOwner:
    return KeyOwner(_get_login(principal), is_hub_user=principal.context.settings.is_space)


def _get_key_scope(principal: Principal) -> KeyOwner | None:
    """Return the owner whose keys `principal` manages, or None for every owner."""
    return None if principal.role == Role.ADMIN else _get_key_owner(principal)


def _require_browser(principal: Principal) -> None:
    """Refuse programs, so that a leaked key cannot create a credential that survives its revocation."""
    if principal.is_program:
        raise EarmarkError("An API key or token cannot manage accounts or keys. Log in on the page.")


def _require_local_accounts(principal: Principal) -> None:
    _require_browser(principal)
    if principal.context.settings.is_space:
        raise EarmarkError("A Space has no passwords. Its variables name its admins and reviewers.")
