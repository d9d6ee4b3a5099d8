"""Validation of the form fields of a transcription request."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.datastructures import FormData, UploadFile

from demo.api.openai.errors import ParameterError
from earmark.errors import EarmarkError
from earmark.languages.registry import normalize_language_code

IGNORED_PARAMETERS = ("prompt", "temperature", "chunking_strategy")
LIST_PARAMETERS = ("timestamp_granularities", "languages")
STREAMING_FORMATS = ("json", "text", "diarized_json")


class TranscriptionParameters(BaseModel):
    """The supported fields. `review` is Earmark's extension."""

    model_config = ConfigDict(extra="forbid", arbitrary_types_allowed=True, defer_build=True)

    file: UploadFile
    model: str = Field(min_length=1)
    language: str | None = None
    languages: list[str] = Field(default=[], max_length=1)
    response_format: Literal["json", "text", "srt", "vtt", "verbose_json", "diarized_json"] = "json"
    timestamp_granularities: list[Literal["word", "segment"]] = []
    stream: bool = False
    review: bool = False


def parse_parameters(form: FormData) -> TranscriptionParameters:
    """Validate `form` and normalize its language. Raise ParameterError for the first invalid field."""
    try:
        parameters = TranscriptionParameters.model_validate(_collect_fields(form))
    except ValidationError as error:
        detail = error.errors()[0]
        name = str(detail["loc"][0])
        messages_by_type = {
            "extra_forbidden": f"Earmark does not support the parameter {name}.",
            "missing": f"The multipart form field {name} is required.",
            "is_instance_of": f"{name} must be an uploaded file.",
        }
        message = messages_by_type.get(detail["type"], f"{name} is invalid. {detail['msg']}.")
        raise ParameterError(name, message) from None
    _check_combinations(parameters)
    try:
        parameters.language = normalize_language_code(next(iter(parameters.languages), parameters.language))
    except EarmarkError as error:
        raise ParameterError("languages" if parameters.languages else "language", str(error)) from None
    return parameters


def _collect_fields(form: FormData) -> dict[str, object]:
    """Group the fields by name. Clients send a list as `name[]`, and an object as `name[key]`."""
    fields: dict[str, object] = {}
    for key in form:
        name = key.partition("[")[0]
        if name not in IGNORED_PARAMETERS:
            fields[name] = form.getlist(key) if name in LIST_PARAMETERS else form[key]
    return fields


def _check_combinations(parameters: TranscriptionParameters) -> None:
    if parameters.language and parameters.languages:
        raise ParameterError("languages", "Send language or languages, not both.")
    if parameters.timestamp_granularities and parameters.response_format != "verbose_json":
        raise ParameterError(
            "timestamp_granularities", "timestamp_granularities requires response_format=verbose_json."
        )
    if parameters.stream and parameters.response_format not in STREAMING_FORMATS:
        raise ParameterError(
            "stream", f"stream requires response_format to be one of {', '.join(STREAMING_FORMATS)}."
        )
