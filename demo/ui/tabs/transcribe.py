"""The Transcribe tab."""

import html
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Thread
from typing import Any

import gradio as gr

from annotate.jobs.gpu_call_group import GpuCallGroup
from annotate.jobs.handlers.transcribe_job import TranscribeJobSpec
from annotate.jobs.repository import create_job
from annotate.jobs.runner import start_job
from demo.api.models import get_permitted_default_model
from demo.api.rpc import format_error
from demo.auth.permissions import Role, require_role
from demo.auth.principal import Principal, get_principal
from demo.server.context import AppContext
from demo.server.gradio_compat import SHOW_COMPONENT_JS
from demo.ui.components import (
    create_event_options,
    create_html_component,
    create_language_dropdown,
    display_errors,
)
from earmark.checkpoints.catalog import PRODUCT_LANGUAGES, PRODUCT_MODELS
from earmark.errors import EarmarkError
from earmark.languages.registry import normalize_language_code
from earmark.transcription import EXAMPLE_AUDIO_PATH

EXAMPLE_MODEL = "whisper-base"
FALLBACK_MODEL = "whisper-small"  # for a language that no catalog entry lists
INTRODUCTION = (
    "Three models transcribe **Uzbek**, **Khmer** (also mixed with English or French) and "
    "**Sorani Kurdish**. Upload or record speech, press **Transcribe**, and correct the best text with "
    "**Review this**. For another language, choose it first."
)
UNKNOWN_LANGUAGE_INFO = "They run side by side, and the best fit is suggested."
LIVE_SELECTION_JS = "(models, language) => ({models, language})"
LIVE_JOB_JS = "({job_id}) => ({job_ids: [job_id]})"


@dataclass(frozen=True)
class ModelSelection:
    """What the server last put in the model dropdown. Any other value is the user's own choice."""

    default_models: list[str]
    choices: list[str]
    info: str


def build_transcribe_tab(context: AppContext, blocks: gr.Blocks, tab: gr.Tab) -> None:
    """Add the components and events of `tab` to `blocks`."""
    gr.Markdown(INTRODUCTION, elem_id="introduction")
    catalog_names = list(context.workspace.catalog.list_catalog_models())
    initial_selection = ModelSelection(list(PRODUCT_MODELS), catalog_names, UNKNOWN_LANGUAGE_INFO)
    selection = gr.State(initial_selection)
    selected_paths = gr.State([])
    start_button = gr.Button(
        "Transcribe", variant="primary", interactive=False, elem_id="start-transcription", render=False
    )
    with gr.Row():
        with gr.Column():
            _build_audio_sources(selected_paths, start_button)
        with gr.Column():
            with gr.Row():
                language = create_language_dropdown(context.workspace.languages, "Language", "Not sure")
                models = _create_model_dropdown(initial_selection)
            diarize = gr.Checkbox(label="Find speakers", container=False)
            with gr.Row():
                start_button.render()
                example_button = gr.Button("Try an English example", elem_id="example")
    live_view = create_html_component("live", {"models": initial_selection.default_models, "language": ""})
    view = create_html_component("transcribe", {"models": initial_selection.default_models})

    gr.on(
        [language.change, tab.select, blocks.load],  # a default can change on another tab
        _select_models,
        [language, models, selection],
        [models, selection],
        trigger_mode="always_last",
        **create_event_options("select_models"),
    )
    models.change(
        _preview_models, models, view, trigger_mode="always_last", **create_event_options("preview_models")
    )
    start_button.click(
        _start_transcription,
        [selected_paths, models, language, selection, diarize],
        view,
        # On ZeroGPU the event lasts as long as the job, and must not block the next click.
        trigger_mode="multiple" if context.settings.zero_gpu else "once",
        **create_event_options("start_transcription"),
    )
    example_button.click(_transcribe_example, None, view, **create_event_options("transcribe_example"))
    gr.on([models.change, language.change], None, [models, language], live_view, js=LIVE_SELECTION_JS)
    live_view.submit(None, live_view, view, js=LIVE_JOB_JS)


def _build_audio_sources(selected_paths: gr.State, start_button: gr.Button) -> None:
    with gr.Tabs():
        with gr.Tab("File") as file_tab:
            files = gr.File(label="Audio or video", file_count="multiple", height=150, elem_id="upload")
        with gr.Tab("Microphone") as microphone_tab:
            microphone = gr.Audio(
                sources="microphone", type="filepath", label="Recording", editable=False, visible=False
            )
            # Shown on demand, because its 600 KB of scripts would delay every page load.
            microphone_tab.select(None, None, microphone, js=SHOW_COMPONENT_JS)
    for source, source_tab, api_name in (
        (files, file_tab, "select_file"),
        (microphone, microphone_tab, "select_recording"),
    ):
        gr.on(
            [source.change, source_tab.select],
            _select_audio,
            source,
            [selected_paths, start_button],
            trigger_mode="always_last",
            **create_event_options(api_name),
        )


def _create_model_dropdown(selection: ModelSelection) -> gr.Dropdown:
    return gr.Dropdown(
        selection.choices,
        value=selection.default_models,
        multiselect=True,
        allow_custom_value=True,
        label="Models",
        info=selection.info,
        elem_id="transcription-models",
        scale=2,
        min_width=280,
    )


@require_role(Role.VISITOR)
def _select_audio(source: str | list[str] | None) -> tuple[list[str], gr.Button]:
    paths = [source] if isinstance(source, str) else [str(path) for path in source or []]
    return paths, gr.Button(interactive=bool(paths))


def _list_default_models(principal: Principal, code: str | None) -> list[str]:
    """Return the default model of the language `code`, or those of PRODUCT_LANGUAGES if it is None."""
    codes = [code] if code else PRODUCT_LANGUAGES
    return list(
        dict.fromkeys(get_permitted_default_model(principal, code) or FALLBACK_MODEL for code in codes)
    )


@require_role(Role.VISITOR)
def _select_models(
    language: str | None, model_names: list[str], previous: ModelSelection, request: gr.Request
) -> tuple[object, ModelSelection]:
    """Select the default models of `language`, unless the user has chosen `model_names`."""
    principal = get_principal(request)
    catalog = principal.context.workspace.catalog
    with display_errors():
        code = normalize_language_code(language)
        default_models = _list_default_models(principal, code)
    choices = list(catalog.list_catalog_models())
    if not principal.is_visitor:
        choices.extend(catalog.list_registered_models())
    # Gradio renders `info` as Markdown.
    info = f"Default for {code}: `{default_models[0].replace('`', '')}`" if code else UNKNOWN_LANGUAGE_INFO
    selection = replace(previous, choices=choices, info=info)

    # Only changes are sent, so that a late response does not undo what the user has entered since.
    changes: dict[str, Any] = {}
    if (choices, info) != (previous.choices, previous.info):
        changes |= {"choices": choices, "info": info}
    if not model_names or model_names == previous.default_models:
        selection = replace(selection, default_models=default_models)
        if model_names != default_models:
            changes["value"] = default_models
    return gr.update(**changes), selection


@require_role(Role.VISITOR)
def _preview_models(model_names: list[str]) -> dict[str, list[str]]:
    return {"models": model_names}


@require_role(Role.VISITOR)
def _start_transcription(
    paths: list[str],
    model_names: list[str],
    language: str | None,
    selection: ModelSelection,
    diarize: bool,
    request: gr.Request,
) -> Iterator[dict[str, list[str]]]:
    principal = get_principal(request)
    with display_errors():
        if not paths:
            raise EarmarkError("Choose a file or make a recording first, and let it finish uploading.")
        if not model_names:
            raise EarmarkError("Choose at least one model.")
        code = normalize_language_code(language)
        if model_names == selection.default_models:  # another user may have changed the default since
            model_names = _list_default_models(principal, code)
        principal.check_model_access(model_names)
    spec = TranscribeJobSpec(models=model_names, language=code, diarize=diarize, uploaded=True)
    yield from _run_jobs(principal, spec, paths)


@require_role(Role.VISITOR)
def _transcribe_example(request: gr.Request) -> Iterator[dict[str, list[str]]]:
    spec = TranscribeJobSpec(models=[EXAMPLE_MODEL], language="en")
    yield from _run_jobs(get_principal(request), spec, [str(EXAMPLE_AUDIO_PATH)])


def _run_jobs(
    principal: Principal, spec: TranscribeJobSpec, paths: list[str]
) -> Iterator[dict[str, list[str]]]:
    """Start a job like `spec` for each of `paths`, up to the first that is refused, and yield their IDs."""
    zero_gpu_models = principal.context.zero_gpu_models
    job_threads: dict[str, Thread] = {}
    with display_errors(), GpuCallGroup().collect_members() as gpu_call_group:
        for index, path in enumerate(paths):
            try:
                workspace = principal.open_job_workspace()
                job_id = create_job(workspace, spec.model_copy(update={"paths": [path]}))
            except (EarmarkError, OSError) as error:
                if not job_threads:
                    raise
                skipped_names = ", ".join(Path(skipped_path).name for skipped_path in paths[index:])
                gr.Warning(html.escape(f"{format_error(error)} Not started: {skipped_names}."), duration=None)
                break
            job_threads[job_id] = start_job(workspace, job_id, zero_gpu_models, gpu_call_group)
    yield {"job_ids": list(job_threads)}
    if zero_gpu_models:  # ZeroGPU allocates a GPU only while the event is running
        for job_thread in job_threads.values():
            job_thread.join()
