"""Password verification with a lock-out after repeated attempts."""

import math

from annotate.accounts import authenticate_account, find_login_account
from annotate.corpus.reviewers import normalize_reviewer_name
from annotate.workspace import Workspace
from demo.server.rate_limits import RateLimiter
from earmark.errors import EarmarkError
from storage.tables import Account


class LockoutError(EarmarkError):
    """A password that was not verified, because its name or address has made too many attempts."""

    def __init__(self, wait_seconds: float) -> None:
        minutes = max(1, math.ceil(wait_seconds / 60))
        super().__init__(
            f"You are locked out after too many attempts. Try again in {minutes} "
            f"{'minute' if minutes == 1 else 'minutes'}."
        )


class PasswordVerifier:
    """Verifies the passwords of logins and of password changes, which share their rate limits."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._attempts_by_name_and_address = RateLimiter("5 per 5 minutes")
        self._attempts_by_name = RateLimiter("50 per 5 minutes")
        self._attempts_by_address = RateLimiter("50 per 5 minutes")

    def verify_password(self, name: str, password: str, address: str) -> Account | None:
        """Return the account `name` if `password` is correct; raise LockoutError over a rate limit."""
        # The key includes the password hash, so that resetting a password ends its lock-out.
        account = find_login_account(self._workspace, name)
        name_key = account.password_hash if account else normalize_reviewer_name(name)
        pair_key = f"{name_key} {address}"
        # Counted before verification, so that concurrent attempts are limited too.
        for limiter, key in (
            (self._attempts_by_name_and_address, pair_key),
            (self._attempts_by_name, name_key),
            (self._attempts_by_address, address),
        ):
            if not limiter.try_acquire(key):
                raise LockoutError(limiter.get_wait_seconds(key))
        verified_account = authenticate_account(self._workspace, name, password)
        if verified_account is not None:
            self._attempts_by_name_and_address.reset_count(pair_key)
        return verified_account
