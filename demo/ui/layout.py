"""The page: its header, tabs and theme."""

from typing import Any

import gradio as gr

from annotate.temporary_workspaces import IDLE_TIMEOUT_MINUTES, VISITOR_MAX_RECORDING_MINUTES
from demo.api.public import register_public_endpoints
from demo.auth.permissions import Role, require_role
from demo.auth.principal import Principal, get_principal
from demo.server.context import NO_BUCKET_MESSAGE, AppContext
from demo.server.gradio_compat import build_file_url
from demo.server.rate_limits import VISITOR_JOBS_PER_HOUR, VISITOR_MAX_UPLOAD_MB
from demo.ui.components import STATIC_DIRECTORY, create_event_options, create_html_component
from demo.ui.tabs.import_export import build_import_export_tab
from demo.ui.tabs.statistics import build_statistics_tab
from demo.ui.tabs.training import build_training_tab
from demo.ui.tabs.transcribe import build_transcribe_tab

MAX_QUEUED_EVENTS = 200
TITLE_MARKDOWN = "# Earmark\nTranscribe speech, correct it, and fine-tune the model."
VISITOR_NOTICE = (
    f"**This is a demo.** Transcribe up to {VISITOR_MAX_RECORDING_MINUTES} minutes or "
    f"{VISITOR_MAX_UPLOAD_MB} MB at a time, {VISITOR_JOBS_PER_HOUR} times an hour, try the editor, and "
    "download the result. Nobody else sees your uploads. "
    f"They are deleted {IDLE_TIMEOUT_MINUTES} minutes after you leave."
)
NO_ROLE_NOTICE = "To review here, add your name to the Space's variable `EARMARK_ADMINS`."


def build_page(context: AppContext) -> gr.Blocks:
    """Build the page, and the public endpoints, for the app `context`."""
    # With authentication, the restricted tabs stay hidden until the principal's role is known.
    show_all_tabs = context.is_loopback_only
    blocks = gr.Blocks(title="Earmark", analytics_enabled=False)
    with blocks:
        with gr.Row(elem_id="top"):
            gr.Markdown(TITLE_MARKDOWN, elem_id="title")
            delete_button = gr.Button("Delete my uploads", size="sm", scale=0, visible=False)
            logout_button = gr.Button("Log out", link="logout", size="sm", scale=0, visible=False)
            if context.settings.is_space and context.settings.oauth_client_id:
                gr.LoginButton(size="sm", scale=0, icon=None, logout_value="Sign out {}")
        create_html_component("page")
        with gr.Tabs(elem_id="tabs", overflow_behavior="wrap") as tab_bar:
            with gr.Tab("Transcribe", id="transcribe") as transcribe_tab:
                notice = gr.Markdown(visible=False, elem_id="notice")
                build_transcribe_tab(context, blocks, transcribe_tab)
            with gr.Tab("Review", id="review"):
                create_html_component("review")
            with gr.Tab("Library", id="library", visible=show_all_tabs) as library_tab:
                library_view = create_html_component("library", {"is_admin": True})
            with gr.Tab("Recording", id="recording"):
                create_html_component("recording")
            with gr.Tab("Import & export", id="import-export", visible=show_all_tabs) as import_export_tab:
                build_import_export_tab(context.workspace, import_export_tab)
            with gr.Tab("Training", id="training", visible=show_all_tabs) as training_tab:
                build_training_tab(context.workspace)
            with gr.Tab("Models", id="models"):
                create_html_component("models")
            with gr.Tab("Progress", id="progress", visible=show_all_tabs) as statistics_tab:
                build_statistics_tab(context.workspace, statistics_tab)
            with gr.Tab("Accounts", id="accounts", visible=show_all_tabs) as accounts_tab:
                create_html_component("accounts")
        controls = [notice, delete_button, logout_button, library_view]
        tabs = [library_tab, statistics_tab, import_export_tab, training_tab]
        blocks.load(
            _show_role_controls,
            None,
            [*controls, *tabs, accounts_tab, tab_bar],
            **create_event_options("load_page"),
        )
        deleted = delete_button.click(_delete_visitor_data, **create_event_options("delete_visitor_data"))
        deleted.then(None, js="() => location.reload()")
        register_public_endpoints()
    blocks.queue(max_size=MAX_QUEUED_EVENTS, default_concurrency_limit=None)  # the job scheduler limits work
    return blocks


def create_theme() -> gr.Theme:
    """Create the theme, with darker colors where the text of Gradio's has too little contrast."""
    return gr.themes.Base(primary_hue="teal", font=["Earmark Noto", "system-ui", "sans-serif"]).set(
        body_text_color_subdued="*neutral_500",
        button_primary_background_fill="*primary_700",
        color_accent="*primary_600",
    )


def render_stylesheet_links() -> str:
    """Return a `<link>` element for each file in static/css."""
    paths = sorted((STATIC_DIRECTORY / "css").iterdir())
    return "".join(f'<link rel="stylesheet" href="{build_file_url(path)}">' for path in paths)


@require_role(Role.VISITOR)
def _show_role_controls(request: gr.Request) -> object:
    """Show the controls and tabs that the principal may use. `AuthMiddleware` enforces the roles."""
    principal = get_principal(request)
    is_reviewer = principal.role >= Role.REVIEWER
    is_admin = principal.role == Role.ADMIN
    if is_admin and principal.login is None:  # no account exists, and the page was built for that
        return gr.skip()
    notice = _get_notice(principal)
    # Gradio ignores `visible=False` for a tab that it has not rendered yet, so page.css hides those.
    tab_bar_changes: dict[str, Any] = {"elem_classes": [] if is_admin else ["without-admin-tabs"]}
    if request.query_params.get("tab") == "accounts":
        tab_bar_changes["selected"] = "accounts"
    return [
        gr.Markdown(notice, visible=bool(notice)),
        gr.Button(visible=principal.is_visitor),
        gr.Button(f"Log out {principal.login}", visible=not principal.context.settings.is_space),
        {"is_admin": is_admin},
        gr.Tab(visible=is_reviewer),  # Library
        gr.Tab(visible=is_reviewer),  # Progress
        gr.Tab(visible=is_admin),  # Import & export
        gr.Tab(visible=is_admin),  # Training
        gr.Tab(visible=principal.login is not None),  # Accounts
        gr.update(**tab_bar_changes),
    ]


def _get_notice(principal: Principal) -> str:
    """Return a visitor's notice. The Space's owner and listed users also learn why they are visitors."""
    if not principal.is_visitor:
        return ""
    settings = principal.context.settings
    maintainers = {*settings.admins, *settings.reviewers, (settings.space_author_name or "").lower()}
    if principal.login and principal.login.lower() in maintainers:
        reason = NO_ROLE_NOTICE if principal.context.has_bucket else NO_BUCKET_MESSAGE
        return f"{VISITOR_NOTICE}\n\n{reason}"
    return VISITOR_NOTICE


@require_role(Role.VISITOR)
def _delete_visitor_data(request: gr.Request) -> None:
    principal = get_principal(request)
    if principal.is_visitor and principal.owner_key:
        principal.context.temporary_workspaces.close_workspace(principal.owner_key)
        principal.context.upload_registry.delete_uploads(principal.owner_key)
