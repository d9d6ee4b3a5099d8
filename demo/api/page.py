"""RPC handlers of the page as a whole."""

from demo.api.rpc import rpc_endpoint
from demo.auth.permissions import Role
from demo.auth.principal import Principal


@rpc_endpoint(role=Role.VISITOR)
def get_role(principal: Principal) -> int:
    """Return the caller's access level. It drops when a login expires on a Space."""
    return int(principal.role)
