"""RPC endpoints: typed functions that the page's JS calls, each declaring its role and its checks.

A handler's first parameter is the `Principal`. The others are validated from a JSON object. The checks on
arguments are part of their types (`ModelName`, `ReviewerName`), so renaming a parameter cannot disable one.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import gradio as gr
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    JsonValue,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    create_model,
)

from demo.auth.permissions import Role, require_role
from demo.auth.principal import Principal, get_principal
from earmark.errors import EarmarkError, summarize_error

# Gradio makes each server function an attribute of its component, so a bare name could hide one of Gradio's.
SERVER_FUNCTION_PREFIX = "call_"
MAX_REPORTED_VALIDATION_ERRORS = 3

type RpcResponse = dict[str, JsonValue]


def _get_validation_principal(info: ValidationInfo) -> Principal:
    principal: Principal | None = info.context
    if principal is None:
        raise TypeError("ModelName and ReviewerName need a Principal as the validation context.")
    return principal


def _check_model_access(model_name: str, info: ValidationInfo) -> str:
    _get_validation_principal(info).check_model_access([model_name])
    return model_name


def _replace_with_login(typed_name: object, info: ValidationInfo) -> object:
    return _get_validation_principal(info).reviewer_login or typed_name


# A model name that the principal may use.
ModelName = Annotated[str, AfterValidator(_check_model_access)]
# The principal's login if there is one, whatever the client sent; otherwise the name that the user typed.
ReviewerName = Annotated[str, BeforeValidator(_replace_with_login)]


@dataclass(frozen=True)
class RpcEndpoint:
    """A handler with its access and durability requirements. Create one with `@rpc_endpoint`."""

    handler: Callable[..., Any]
    role: Role
    durable: bool
    idempotent: bool

    @property
    def name(self) -> str:
        """The method name in JS."""
        return self.handler.__name__

    @cached_property
    def params_model(self) -> type[BaseModel]:
        """The model of the handler's parameters after the principal; built on first use, to start quickly."""
        _, *parameters = inspect.signature(self.handler).parameters.values()
        fields: dict[str, Any] = {}
        for parameter in parameters:
            is_required = parameter.default is inspect.Parameter.empty
            fields[parameter.name] = (parameter.annotation, ... if is_required else parameter.default)
        model_name = self.name.title().replace("_", "") + "Params"
        return create_model(model_name, __config__=ConfigDict(extra="forbid"), **fields)

    @cached_property
    def result_adapter(self) -> TypeAdapter[Any]:
        """The serializer of the handler's return type."""
        return TypeAdapter(inspect.signature(self.handler).return_annotation)

    def handle_call(self, principal: Principal, params: JsonValue) -> RpcResponse:
        """Validate `params`, run the handler, and return the response.

        Errors are returned, because Gradio's client reports a raised one like a lost connection.
        """
        try:
            workspace = principal.workspace
            arguments = self.params_model.model_validate(params, context=principal)
            result = self.handler(principal, **dict(arguments))
        except (EarmarkError, OSError, ValidationError) as error:
            return {"ok": False, "error": format_error(error)}
        response: RpcResponse = {
            "ok": True,
            "value": self.result_adapter.dump_python(result, mode="json", by_alias=False),
        }
        if self.durable:
            try:
                workspace.wait_for_replication()
            except EarmarkError as error:
                if self.idempotent:  # the client keeps the request, and sends it again
                    return {"ok": False, "error": str(error)}
                response["warning"] = str(error)  # the change is committed, so the client must apply it
        return response

    def create_server_function(self) -> Callable[..., RpcResponse]:
        """Return the function to pass in `gr.HTML(server_functions=...)`."""

        @require_role(self.role)
        def call_endpoint(params: Any, request: gr.Request) -> RpcResponse:
            return self.handle_call(get_principal(request), params)

        call_endpoint.__name__ = SERVER_FUNCTION_PREFIX + self.name
        return call_endpoint


def rpc_endpoint(
    *, role: Role, durable: bool = False, idempotent: bool = False
) -> Callable[[Callable[..., Any]], RpcEndpoint]:
    """Declare an RPC handler that requires at least `role`.

    A `durable` handler responds only after the bucket has acknowledged its changes. A replication timeout
    adds a warning to the response; for an `idempotent` handler it is an error, so that the client retries.
    """
    return lambda handler: RpcEndpoint(handler, role, durable, idempotent)


def format_error(error: Exception) -> str:
    """Return a one-line message for `error` that is safe to show to the client."""
    if isinstance(error, ValidationError):
        details = error.errors()[:MAX_REPORTED_VALIDATION_ERRORS]
        return "; ".join(
            f"Argument {'.'.join(map(str, detail['loc'])) or 'list'}: {detail['msg']}" for detail in details
        )
    if isinstance(error, EarmarkError):
        return str(error)
    return summarize_error(error)
