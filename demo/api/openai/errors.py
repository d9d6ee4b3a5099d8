"""Errors in the shape of OpenAI's API."""

from http import HTTPStatus

from starlette.responses import JSONResponse, Response

from demo.server.security import HttpError

_CODES_BY_STATUS = {
    HTTPStatus.UNAUTHORIZED: "invalid_api_key",
    HTTPStatus.NOT_FOUND: "model_not_found",
    HTTPStatus.TOO_MANY_REQUESTS: "rate_limit_exceeded",
}


class ParameterError(HttpError):
    """A request that is rejected because of the form field `parameter`."""

    def __init__(self, parameter: str, message: str, status: HTTPStatus = HTTPStatus.BAD_REQUEST) -> None:
        super().__init__(status, message)
        self.parameter = parameter


def build_error_body(error: HttpError) -> dict[str, object]:
    """Return the JSON object for `error`, as a response body or a stream event."""
    return {
        "error": {
            "message": str(error),
            "type": "server_error" if error.status.is_server_error else "invalid_request_error",
            "param": error.parameter if isinstance(error, ParameterError) else None,
            "code": _CODES_BY_STATUS.get(error.status),
        }
    }


def create_error_response(error: HttpError) -> Response:
    """Return the response for `error`."""
    return JSONResponse(build_error_body(error), error.status)
