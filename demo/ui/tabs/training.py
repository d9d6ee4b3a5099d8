"""The Training tab."""

from pathlib import Path

import gradio as gr

from annotate.training.runs import import_model_archive
from annotate.workspace import Workspace
from demo.auth.permissions import Role, require_role
from demo.ui.components import create_event_options, create_html_component, display_errors
from demo.ui.tabs.import_export import build_export_controls

OTHER_MACHINE_HELP = """Export this language, and give the export to someone who has Earmark and a GPU. Then
upload a zip of the model directory that they train, to compare and promote it here."""


def build_training_tab(workspace: Workspace) -> None:
    """Add the tab's components and events to the current `gr.Blocks`."""
    view = create_html_component("training")
    with gr.Accordion("Train on another machine", open=False):
        gr.Markdown(OTHER_MACHINE_HELP)
        with gr.Row():
            with gr.Column():
                build_export_controls(
                    workspace, "training-export", view, _get_selected_language, include_unlabeled=True
                )
            archive_file = gr.File(
                label="Zip of the fine-tuned model directory", file_types=[".zip"], elem_id="model-archive"
            )

    @require_role(Role.ADMIN)
    def import_model(path: str) -> tuple[dict[str, str], None]:
        try:
            with display_errors():
                return {"run_name": import_model_archive(workspace, Path(path))}, None
        finally:
            Path(path).unlink(missing_ok=True)

    archive_file.upload(
        import_model, archive_file, [view, archive_file], **create_event_options("import_model", archive_file)
    )


def _get_selected_language(view_value: dict[str, str] | None) -> str | None:
    return view_value.get("language") if view_value else None
