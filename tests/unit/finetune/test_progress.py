from pathlib import Path

import pytest

from earmark.evaluation.report import TrainingProgress
from earmark.utils.files import read_json_model
from finetune.training.progress import ProgressReporter, format_duration


@pytest.mark.parametrize(
    ("seconds", "expected"), [(11.2, "12 s"), (60, "1 min"), (7200, "120 min"), (9000, "2.5 hours")]
)
def test_duration_unit_depends_on_magnitude(seconds, expected):
    assert format_duration(seconds) == expected


def test_progress_file_that_is_being_read_does_not_stop_run(tmp_path, monkeypatch):
    def refuse_replacement(*_):
        raise PermissionError(13, "Access is denied")  # as Windows does while another process has it open

    reporter = ProgressReporter(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", refuse_replacement)
        reporter.log_message("first")
    reporter.log_message("second")
    (progress_path,) = tmp_path.iterdir()
    assert read_json_model(progress_path, TrainingProgress).messages == ["first", "second"]
