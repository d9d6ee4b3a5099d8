"""Starting the web server, with safe options in place of Gradio's defaults."""

import os
import sys
import threading

import gradio as gr
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware

from annotate.jobs.runner import resume_jobs
from annotate.live.recording import recover_streams
from annotate.training.remote.supervisor import resume_remote_runs
from annotate.training.runs import delete_finished_exports
from demo.api.routes import list_app_routes
from demo.auth.middleware import AuthMiddleware
from demo.server import gradio_compat
from demo.server.context import AppContext
from demo.ui.components import STATIC_DIRECTORY
from demo.ui.layout import create_theme, render_stylesheet_links
from earmark.errors import EarmarkError
from earmark.settings import Settings
from earmark.utils.console import print_message

LOOPBACK_HOSTS = ("127.0.0.1", "localhost")
MAX_REQUEST_THREADS = 200  # most requests only wait, for the job scheduler or for replication


def create_app_context(settings: Settings) -> AppContext:
    """Open the workspace, resume its jobs and start the cleanup thread. Call this before `build_page`."""
    context = AppContext(settings)
    # Gradio's default cache directory is readable by every user of the machine.
    os.environ["GRADIO_TEMP_DIR"] = str(context.workspace.cache_directory)
    for error in context.workspace.languages.list_errors():
        print_message(error)
    resume_jobs(context.workspace)
    recover_streams(context.workspace)
    delete_finished_exports(context.workspace)
    resume_remote_runs(context.workspace)
    threading.Thread(target=context.run_cleanup_loop, daemon=True, name="cleanup").start()
    return context


def launch_app(
    blocks: gr.Blocks,
    context: AppContext,
    host: str | None = None,
    port: int | None = None,
    share: bool = False,
) -> None:
    """Serve `blocks` until the process is interrupted, and import the model libraries in the background."""
    if start_server(blocks, context, host, port, share):
        context.workspace.services.warm_up()
        blocks.block_thread()


def start_server(
    blocks: gr.Blocks,
    context: AppContext,
    host: str | None = None,
    port: int | None = None,
    share: bool = False,
) -> bool:
    """Start serving `blocks` in a thread. Return False in a reload, where the server is already running."""
    host = host or context.settings.gradio_server_name or LOOPBACK_HOSTS[0]
    app_routes = list_app_routes(context)
    middleware = [Middleware(AuthMiddleware, context, app_routes, STATIC_DIRECTORY)]
    if context.is_loopback_only:
        if share or host not in LOOPBACK_HOSTS:
            raise EarmarkError(
                "Other machines could reach the recordings, so accounts are required. "
                "Add the first on the Accounts tab, or with `earmark users add NAME --admin`."
            )
        # Prevents DNS rebinding, in which another site resolves its own host name to this machine.
        middleware.insert(0, Middleware(TrustedHostMiddleware, LOOPBACK_HOSTS))
    if context.settings.zero_gpu:
        gradio_compat.patch_request_for_zero_gpu()
    gr.set_static_paths([STATIC_DIRECTORY])
    server_app, local_url, _ = blocks.launch(
        server_name=host,
        server_port=port,
        share=share,
        inbrowser=sys.stdout.isatty(),
        prevent_thread_lock=True,
        quiet=True,  # Gradio's messages recommend `launch(share=True)` and `gradio deploy`
        theme=create_theme(),
        head=render_stylesheet_links(),
        footer_links=[],
        max_file_size=context.settings.max_file_bytes,
        max_threads=MAX_REQUEST_THREADS,
        ssr_mode=False,
        run_history=False,
        enable_monitoring=False,
        mcp_server=False,
        pwa=False,
        app_kwargs={"middleware": middleware, "routes": [app_route.route for app_route in app_routes]},
    )
    if server_app is None:
        return False
    print_message(f"Serving Earmark at {local_url} (press Ctrl+C to stop)")
    return True
