"""Progress output on the console."""

from earmark.utils.console import ConsoleProgress, format_progress
from earmark.utils.progress import ProgressEvent, ProgressStage


def test_every_stage_has_distinct_label():
    labels = {format_progress(ProgressEvent(stage)) for stage in ProgressStage}
    assert len(labels) == len(ProgressStage)


def test_log_gets_one_line_per_download(capsys):
    on_progress = ConsoleProgress("whisper-base")
    for completed_bytes in (0, 100_000_000):
        on_progress(ProgressEvent(ProgressStage.DOWNLOADING_MODEL, completed_bytes, 290_000_000))
    on_progress(ProgressEvent(ProgressStage.LOADING_MODEL))
    assert capsys.readouterr() == ("", "whisper-base: Downloading 0 of 290 MB\n")
