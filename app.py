"""The entry point for `python app.py`, `gradio app.py` and a Hugging Face Space."""

import os
import sys
from importlib import import_module

# `spaces` deletes the cached weights that match this pattern, which the CPU fallback would download again.
os.environ.setdefault("ZEROGPU_MMAP_AUTOPRUNE_PATTERN", os.devnull)

import gradio as gr  # on ZeroGPU this imports `spaces`, which must be imported before torch

# A reload re-imports every module but keeps `context`. The exception classes are kept too, or the new
# code would not catch the errors that the objects in `context` raise.
if gr.NO_RELOAD:
    errors_module = import_module("earmark.errors")
sys.modules["earmark.errors"] = errors_module

from demo.server.launch import create_app_context, launch_app  # noqa: E402
from demo.ui.layout import build_page  # noqa: E402
from earmark.errors import EarmarkError  # noqa: E402
from earmark.settings import Settings  # noqa: E402

try:
    if gr.NO_RELOAD:
        context = create_app_context(Settings())
    demo = build_page(context)
    if __name__ == "__main__":
        launch_app(demo, context)
except EarmarkError as error:
    sys.exit(str(error))
