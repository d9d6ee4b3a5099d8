"""Components and event helpers that the tabs share."""

import html
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, TypedDict

import gradio as gr
from gradio.components import Component

from demo.api.registry import COMPONENT_ENDPOINTS
from demo.api.rpc import format_error
from demo.server.gradio_compat import build_file_url
from earmark.errors import EarmarkError
from earmark.languages.definitions import LanguageRegistry

STATIC_DIRECTORY = Path(__file__).parents[1] / "static"


class EventOptions(TypedDict, total=False):
    """Keyword arguments of a Gradio event listener."""

    api_name: str
    api_visibility: Literal["private"]
    show_progress: Literal["hidden"]
    show_progress_on: Component


def create_html_component(name: str, value: object = None) -> gr.HTML:
    """Create the component `name` from html/NAME.html, js/NAME/index.js and its RPC endpoints.

    Gradio evaluates the template as code, so users' text must never be put in it.
    """
    module_url = build_file_url(STATIC_DIRECTORY / "js" / name / "index.js")
    return gr.HTML(
        value,
        html_template=_read_template(f"{name}.html"),
        js_on_load=(
            f"import(new URL('{module_url}', location))"
            ".then(module => module.mount({element, server, props, watch, upload, trigger}))"
        ),
        server_functions=[endpoint.create_server_function() for endpoint in COMPONENT_ENDPOINTS[name]],
        apply_default_css=False,
        elem_id=name,
        elem_classes="earmark",
    )


def _read_template(file_name: str) -> str:
    """Read html/`file_name`, replacing each `<!-- include NAME -->` with the template NAME."""
    template = (STATIC_DIRECTORY / "html" / file_name).read_text(encoding="utf-8")
    return re.sub(r"<!-- include (\S+) -->", lambda match: _read_template(match[1]), template)


def create_language_dropdown(languages: LanguageRegistry, label: str, empty_choice_label: str) -> gr.Dropdown:
    """Create a dropdown of language codes whose first choice has the value ""."""
    choices = [(f"{language.name} ({code})", code) for code, language in languages.list_languages().items()]
    return gr.Dropdown(
        [(empty_choice_label, ""), *choices],
        value="",
        label=label,
        allow_custom_value=True,
        info="Or type any language code.",
        elem_classes="language-dropdown",
    )


def create_event_options(api_name: str, progress_component: Component | None = None) -> EventOptions:
    """Return the options of an event that is hidden from the API docs.

    Hiding is not access control: the event's handler must declare its role with `@require_role`.
    """
    options = EventOptions(api_name=api_name, api_visibility="private")
    if progress_component is None:
        options["show_progress"] = "hidden"
    else:
        options["show_progress_on"] = progress_component
    return options


@contextmanager
def display_errors() -> Iterator[None]:
    """Show an event handler's EarmarkError or OSError as a toast, escaped because Gradio renders HTML."""
    try:
        yield
    except (EarmarkError, OSError) as error:
        raise gr.Error(html.escape(format_error(error)), print_exception=False) from None
