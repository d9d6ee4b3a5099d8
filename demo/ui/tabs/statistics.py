"""The Progress tab: each reviewer's work, throughput, draft error rates and inter-annotator agreement."""

from dataclasses import astuple

import gradio as gr
import pandas as pd

from annotate.review.statistics import (
    AnnotatorAgreement,
    compute_agreement,
    compute_daily_throughput,
    compute_draft_error_rates,
)
from annotate.workspace import Workspace
from demo.auth.permissions import Role, require_role
from demo.ui.components import (
    create_event_options,
    create_html_component,
    create_language_dropdown,
    display_errors,
)
from earmark.languages.registry import normalize_language_code

PLOT_HEIGHT_PIXELS = 260


def build_statistics_tab(workspace: Workspace, tab: gr.Tab) -> None:
    """Add the tab's components to the current `gr.Blocks`. They are refreshed when `tab` is selected."""
    language = create_language_dropdown(workspace.languages, "Language to show", "All")
    summary = gr.Markdown(elem_id="progress-summary")
    reviewer_table = create_html_component("reviewers")
    with gr.Row():
        audio_plot = _create_daily_bar_plot("audio_minutes", "Minutes", "Audio reviewed")
        work_plot = _create_daily_bar_plot("work_ratio", "Minutes", "Review time per minute of audio")
    error_plot = gr.ScatterPlot(
        x="day",
        y="error_percent",
        color="model",
        x_title="Day",
        y_title="% of words changed",
        y_axis_format="~g",  # the default shows six decimals when there is one point
        title="Draft error rate",
        height=PLOT_HEIGHT_PIXELS,
        show_label=False,
    )

    @require_role(Role.REVIEWER)
    def load_statistics(
        language_name: str | None,
    ) -> tuple[str, str, pd.DataFrame, pd.DataFrame, pd.DataFrame]:
        with display_errors():
            code = normalize_language_code(language_name)
        throughput = pd.DataFrame(
            [astuple(day) for day in compute_daily_throughput(workspace, code)],
            columns=["day", "audio_hours", "work_ratio"],
        )
        throughput["audio_minutes"] = 60 * throughput["audio_hours"]
        error_rates = pd.DataFrame(
            [
                (row.day, row.model, 100 * row.error_rate)
                for row in compute_draft_error_rates(workspace, code)
            ],
            columns=["day", "model", "error_percent"],
        )
        summary_text = _format_summary(throughput["audio_hours"].sum(), compute_agreement(workspace, code))
        return summary_text, code or "", throughput, throughput, error_rates

    gr.on(
        [tab.select, language.change],
        load_statistics,
        language,
        [summary, reviewer_table, audio_plot, work_plot, error_plot],
        **create_event_options("load_statistics"),
    )


def _create_daily_bar_plot(column: str, unit: str, title: str) -> gr.BarPlot:
    return gr.BarPlot(
        x="day",
        y=column,
        x_title="Day",
        y_title=unit,
        y_lim=[0, None],
        title=title,
        height=PLOT_HEIGHT_PIXELS,
        show_label=False,
    )


def _format_summary(audio_hours: float, agreement: AnnotatorAgreement) -> str:
    reviewed_text = (
        f"**{audio_hours * 60:,.1f} minutes** of audio have been reviewed here, "
        "not counting imported corrections."
    )
    if agreement.check_count == 0:
        return f"{reviewed_text} None has had a second pass."
    summary = (
        f"{reviewed_text} Checks in the second pass: {agreement.unchanged_count:,} approved unchanged, "
        f"{agreement.edited_count:,} fixed and {agreement.sent_back_count:,} sent back."
    )
    if agreement.rate is None:
        return summary
    return (
        f"{summary} In the approved text, reviewers agreed on **{agreement.rate:.1%}** of words "
        "(of characters, in Khmer)."
    )
