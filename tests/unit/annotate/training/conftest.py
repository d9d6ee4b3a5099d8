import pytest

from earmark.checkpoints.catalog import get_checkpoint_id
from earmark.checkpoints.metadata import (
    REPORT_FILE_NAME,
    ModelMetadata,
    write_model_metadata,
    write_training_fingerprints,
)
from earmark.evaluation.comparison import ComparisonResult
from earmark.evaluation.report import TrainingReport
from earmark.utils.files import write_json_model
from tests.support.factories import create_recording_in_review
from tests.support.mocks.fake_recognizer import write_fake_checkpoint


@pytest.fixture
def base_recognizer(add_fake_model):
    return add_fake_model(text="won too three for")


@pytest.fixture
def segments(workspace, base_recognizer, tmp_path):
    """Return three train segments that the base model has drafted."""
    return create_recording_in_review(workspace, tmp_path)


@pytest.fixture
def write_finetuned_model(base_recognizer, catalog, tmp_path):
    """Return a function that writes a model directory, fine-tuned from `fake`, which outputs `text`."""

    def write_model(name, text="one two three four", outcome="better", fingerprints=(), **report_fields):
        directory = tmp_path / name
        write_fake_checkpoint(directory, text)
        metadata = ModelMetadata(
            id=name,
            base_model="fake",
            base_model_id=get_checkpoint_id(catalog.resolve_model("fake")),
            license="MIT",
            languages=["en"],
            dataset_hash=None,
            training_settings={},
        )
        write_model_metadata(directory, metadata)
        write_training_fingerprints(directory, fingerprints)
        comparison = ComparisonResult(
            metric="wer", baseline_error_rate=0.7, candidate_error_rate=0.1, outcome=outcome
        )
        report = TrainingReport(
            comparison=comparison,
            languages={"en": comparison},
            summary="",
            warnings=[],
            leaked_clip_count=0,
            improvements=[],
            regressions=[],
        )
        write_json_model(directory / REPORT_FILE_NAME, report.model_copy(update=report_fields))
        return directory

    return write_model
