"""The generated JS files, and the declarations of the RPC endpoints."""

from typing import Any, Literal

import pytest
from pydantic import TypeAdapter

from demo.api.codegen import render_generated_files, render_type
from demo.api.registry import COMPONENT_ENDPOINTS
from demo.api.rpc import ModelName, ReviewerName

ENDPOINTS = {endpoint for group in COMPONENT_ENDPOINTS.values() for endpoint in group}


def list_endpoints_using(annotation):
    """Return the names of the endpoints that have a parameter of that type, optional or in a list."""
    variants = (annotation, annotation | None, list[annotation])
    return {
        endpoint.name
        for endpoint in ENDPOINTS
        if any(parameter_type in variants for parameter_type in endpoint.handler.__annotations__.values())
    }


def test_generated_files_are_current():
    for path, expected_content in render_generated_files().items():
        assert path.read_text(encoding="utf-8") == expected_content, "Run `python -m demo.api.codegen`."


@pytest.mark.parametrize(
    ("python_type", "expected"),
    [
        (list[int | None], "(number | null)[]"),
        (tuple[int, str], "[number, string]"),
        (dict[str, list[bool]], "Record<string, boolean[]>"),
        (Literal["a", "b"] | None, '"a" | "b" | null'),
    ],
)
def test_render_type_converts_schema(python_type, expected):
    assert render_type(TypeAdapter(python_type).json_schema()) == expected


def test_render_type_rejects_untyped_value():
    with pytest.raises(TypeError, match="no TypeScript type"):
        render_type(TypeAdapter(dict[str, Any]).json_schema())


def test_endpoint_names_are_unique():
    assert len({endpoint.name for endpoint in ENDPOINTS}) == len(ENDPOINTS)


def test_endpoints_declare_expected_checks():
    revision_writers = {
        "submit_reviews",
        "split_segment",
        "merge_segments",
        "resize_segment",
        "undo_boundary_edit",
        "apply_replacement",
        "undo_replacement",
    }
    other_writers = {
        "create_api_key",
        "add_segment",
        "update_recording",
        "rename_recording",
        "set_segment_speaker",
        "rename_speaker",
        "undo_speaker_edit",
        "delete_recordings",
        "promote_model",
        "roll_back_promotion",
        "start_remote_run",
        "cancel_run",
        "discard_run",
        "delete_model",
        "set_default_model",
    }
    assert {endpoint.name for endpoint in ENDPOINTS if endpoint.durable} == revision_writers | other_writers
    assert list_endpoints_using(ReviewerName) == revision_writers | {"lease_segments"}
    assert list_endpoints_using(ModelName) == {
        "describe_models",
        "rerun_transcription",
        "run_model",
        "send_to_review",
        "draft_waiting_segments",
        "start_run",
        "start_remote_run",
        "promote_model",
    }
