"""The Import & export tab."""

import re
from collections.abc import Callable
from typing import Any

import gradio as gr
from gradio.components import Component

from annotate.corpus.export import export_dataset_archive, format_export_result
from annotate.jobs.handlers.alignment import may_be_ctc
from annotate.jobs.handlers.import_job import ImportJobSpec
from annotate.jobs.repository import create_job
from annotate.jobs.runner import start_job
from annotate.training.model_registry import get_default_model
from annotate.workspace import Workspace
from demo.auth.permissions import Role, require_role
from demo.ui.components import (
    create_event_options,
    create_html_component,
    create_language_dropdown,
    display_errors,
)
from earmark.errors import EarmarkError
from earmark.languages.registry import normalize_language_code
from earmark.utils.console import format_progress

IMPORT_HELP = """## Import
Audio or video, alone or with its text: subtitles, ELAN, TextGrid, `.txt` or `.docx` of the same name, or a
table (CSV, TSV, Excel, JSON Lines, Parquet). Zip a directory to import all of it."""

MODEL_HELP = "Or type a Hub ID or a directory."

EXPORT_HELP = """## Export
Every reviewed segment, as manifests and clips. To train on them, open the Training tab."""


def build_import_export_tab(workspace: Workspace, tab: gr.Tab) -> None:
    """Add the tab's components and events to the current `gr.Blocks`."""
    with gr.Row():
        with gr.Column(scale=3):
            _build_import_controls(workspace, tab)
        with gr.Column(scale=2):
            gr.Markdown(EXPORT_HELP)
            language = create_language_dropdown(workspace.languages, "Language to export", "All")
            build_export_controls(workspace, "export", language, normalize_language_code)


def _build_import_controls(workspace: Workspace, tab: gr.Tab) -> None:
    gr.Markdown(IMPORT_HELP)
    files = gr.File(label="Files to import", file_count="multiple", height=170, elem_id="import-files")
    preview = create_html_component("preview", {"paths": []})
    language, model, speaker = _build_audio_options(workspace, tab)
    transcript, alignment_model = _build_alignment_options(workspace)
    reviewed = gr.Checkbox(label="The given text is already corrected")
    diarize = gr.Checkbox(label="Find speakers")
    import_button = gr.Button("Import", variant="primary", interactive=False, elem_id="import")
    view = create_html_component("imports")

    @require_role(Role.ADMIN)
    def start_import(values: dict[Component, Any]) -> dict[Component, Any]:
        with display_errors():
            spec = ImportJobSpec(
                paths=values[files] or [],
                models=[values[model]] if values[model] else [],
                language=normalize_language_code(values[language]),
                speaker=(values[speaker] or "").strip() or None,
                reviewed=values[reviewed],
                diarize=values[diarize],
                text_column=values[preview].get("text_column"),
                tiers=values[preview].get("tiers", []),
                alignment_model=values[alignment_model] or None,
                pasted_transcript=values[transcript] or "",
                uploaded=True,
            )
            job_id = create_job(workspace, spec)
        start_job(workspace, job_id)
        # These inputs describe only these files, and would mislabel the next import.
        return {view: {"job_id": job_id}, files: None, speaker: "", reviewed: False, transcript: ""}

    files.change(
        _select_files,
        files,
        [import_button, preview],
        trigger_mode="always_last",
        **create_event_options("select_import_files"),
    )
    import_button.click(
        start_import,
        {files, preview, language, model, speaker, reviewed, diarize, transcript, alignment_model},
        [view, files, speaker, reviewed, transcript],
        **create_event_options("start_import"),
    )


def _build_audio_options(workspace: Workspace, tab: gr.Tab) -> tuple[gr.Dropdown, gr.Dropdown, gr.Textbox]:
    """Add the language, model and speaker inputs, and keep the name of the default model current."""
    with gr.Row():
        language = create_language_dropdown(workspace.languages, "Language of the audio", "From manifest")
        model = gr.Dropdown(
            [("Default", ""), *((name, name) for name in workspace.catalog.list_catalog_models())],
            value="",
            label="Model for drafts",
            info=_describe_default_model(workspace, ""),
            allow_custom_value=True,
            min_width=200,
        )
        speaker = gr.Textbox(label="Speaker", info="If all of it is one person.", max_lines=1)

    @require_role(Role.ADMIN)
    def show_default_model(language_name: str) -> gr.Dropdown:
        return gr.Dropdown(info=_describe_default_model(workspace, language_name))

    # Also when the tab opens, because other tabs change the default.
    gr.on(
        [language.change, tab.select],
        show_default_model,
        language,
        model,
        trigger_mode="always_last",
        **create_event_options("show_import_default_model"),
    )
    return language, model, speaker


def _describe_default_model(workspace: Workspace, language_name: str) -> str:
    try:
        language_code = normalize_language_code(language_name)
    except EarmarkError:  # reported when the import starts
        language_code = None
    if language_code is None:
        return MODEL_HELP
    model_name = get_default_model(workspace, language_code)
    if model_name is None:
        return f"This language has no default model. {MODEL_HELP}"
    # Gradio renders `info` as Markdown with HTML, and a model's name is user input.
    escaped_name = re.sub(r"[^\w-]|_", lambda match: f"&#{ord(match[0])};", model_name)
    return f"Default model: {escaped_name}. {MODEL_HELP}"


def _build_alignment_options(workspace: Workspace) -> tuple[gr.Textbox, gr.Dropdown]:
    with gr.Accordion("Paste or align a transcript", open=False):
        transcript = gr.Textbox(
            label="Transcript",
            info="The untimed text of one recording. Passages that differ from the speech go to review.",
            lines=4,
            max_lines=10,
            elem_id="import-transcript",
        )
        specs = workspace.catalog.list_catalog_models().values()
        model = gr.Dropdown(
            [("Automatic", ""), *((spec.name, spec.name) for spec in specs if may_be_ctc(spec))],
            value="",
            label="Alignment model",
            info="A CTC model of the language. It also aligns .txt and .docx files.",
            allow_custom_value=True,
        )
    return transcript, model


@require_role(Role.ADMIN)
def _select_files(paths: list[str] | None) -> tuple[gr.Button, dict[str, list[str]]]:
    return gr.Button(interactive=bool(paths)), {"paths": [str(path) for path in paths or []]}


def build_export_controls(
    workspace: Workspace,
    elem_id: str,
    language_input: Component,
    get_language_code: Callable[[Any], str | None],
    *,
    include_unlabeled: bool = False,
) -> None:
    """Add an Export button and its outputs.

    `get_language_code` converts the value of `language_input` to a code, or to None for all languages.
    """
    export_button = gr.Button("Export", variant="primary", elem_id=elem_id)
    summary = gr.Textbox(label="Contents", visible=False, interactive=False, lines=2)
    archive_file = gr.File(label="Zip", visible=False, interactive=False, elem_id=f"{elem_id}-file")

    @require_role(Role.ADMIN)
    def create_archive(
        language_value: Any,
        progress: gr.Progress = gr.Progress(),  # noqa: B008 (Gradio injects it by this default)
    ) -> tuple[gr.Textbox, gr.File]:
        with display_errors():
            archive = export_dataset_archive(
                workspace,
                get_language_code(language_value),
                lambda event: progress(None, format_progress(event)),
                include_unlabeled=include_unlabeled,
            )
        summary_text = "\n".join([*archive.summary.errors, format_export_result(archive.summary)])
        return gr.Textbox(summary_text, visible=True), gr.File(str(archive.path), visible=True)

    event_options = create_event_options(f"create_{elem_id.replace('-', '_')}", language_input)
    export_button.click(create_archive, language_input, [summary, archive_file], **event_options)
