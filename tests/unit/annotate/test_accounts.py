import pytest

from annotate.accounts import (
    authenticate_account,
    create_account,
    delete_account,
    list_accounts,
    save_account,
    set_password,
    set_role,
)
from annotate.credentials import MAX_API_KEYS_PER_OWNER, KeyOwner, create_api_key, create_session
from earmark.errors import EarmarkError


def test_authentication_requires_name_and_password_in_any_unicode_form(workspace):
    save_account(workspace, "reviewer", "caf\u00e9 password", is_admin=False)
    assert authenticate_account(workspace, "reviewer", "cafe\u0301 password").name == "reviewer"
    assert authenticate_account(workspace, "reviewer", "other password") is None
    assert authenticate_account(workspace, "unknown", "") is None
    delete_account(workspace, "reviewer")
    assert list_accounts(workspace) == []


@pytest.mark.parametrize("name", ["", " padded", "line\nbreak", "Imported"])
def test_save_account_rejects_invalid_name(workspace, name):
    with pytest.raises(EarmarkError, match="not a valid account name"):
        save_account(workspace, name, "a long password", is_admin=False)


def test_create_account_rejects_existing_name_in_any_case_and_second_first_account(workspace):
    create_account(workspace, "First", "a long password", is_admin=True, require_first=True)
    with pytest.raises(EarmarkError, match="already an account called First"):
        save_account(workspace, "first", "a long password", is_admin=False)
    with pytest.raises(EarmarkError, match="already created the first account"):
        create_account(workspace, "second", "a long password", is_admin=True, require_first=True)


def test_last_admin_keeps_its_account_and_role(workspace):
    create_account(workspace, "admin", "a long password", is_admin=True)
    create_account(workspace, "reviewer", "a long password", is_admin=False)
    for remove_admin in (
        lambda: delete_account(workspace, "admin", allow_only_account=True),
        lambda: set_role(workspace, "admin", is_admin=False),
        lambda: save_account(workspace, "admin", "another password", is_admin=False),
    ):
        with pytest.raises(EarmarkError, match="admin is the last admin"):
            remove_admin()
    set_password(workspace, "admin", "a third password")
    assert authenticate_account(workspace, "admin", "a third password").is_admin
    set_role(workspace, "reviewer", is_admin=True)
    delete_account(workspace, "admin")


def test_login_that_overlaps_a_reset_creates_no_session(workspace):
    create_account(workspace, "admin", "a long password", is_admin=True)
    account = authenticate_account(workspace, "admin", "a long password")
    set_password(workspace, "admin", "another password")
    assert create_session(workspace, account) is None


def test_api_key_count_is_limited_per_owner(workspace):
    owner = KeyOwner("visitor", is_hub_user=True)
    for _ in range(MAX_API_KEYS_PER_OWNER):
        create_api_key(workspace, owner, "label")
    with pytest.raises(EarmarkError, match="Revoke one first"):
        create_api_key(workspace, owner, "label")
    assert create_api_key(workspace, KeyOwner("other", is_hub_user=True), "label")
