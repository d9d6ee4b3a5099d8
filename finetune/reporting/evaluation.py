"""The end of every run: the one comparison on test, and the metadata and reports of the new model."""

import uuid
from pathlib import Path

from earmark.checkpoints.catalog import ModelSpec, get_checkpoint_id
from earmark.checkpoints.metadata import (
    REPORT_FILE_NAME,
    ModelMetadata,
    read_training_fingerprints,
    write_model_metadata,
    write_training_fingerprints,
)
from earmark.evaluation.evaluator import Evaluation, evaluate_model
from earmark.evaluation.report import TrainingPhase, TrainingReport
from earmark.inference.calibration_cache import CalibrationCache
from earmark.inference.model import load_checkpoint
from earmark.languages.definitions import write_definitions
from earmark.languages.registry import UNDETERMINED_LANGUAGE
from earmark.utils.files import write_json_model
from finetune.reporting.markdown import write_markdown_files
from finetune.reporting.report import TrainingProvenance, build_report
from finetune.training.progress import ProgressReporter


def evaluate_against_base_model(
    directory: Path,
    provenance: TrainingProvenance,
    calibration_cache: CalibrationCache,
    reporter: ProgressReporter,
) -> TrainingReport:
    """Score the model in `directory` and its base model as they will be served, loaded from their files."""
    base_spec, splits = provenance.base_spec, provenance.splits
    languages = {entry.language or UNDETERMINED_LANGUAGE for entry in splits.train} - {UNDETERMINED_LANGUAGE}
    metadata = ModelMetadata(
        id=uuid.uuid4().hex,
        base_model=base_spec.name,
        base_model_id=get_checkpoint_id(base_spec),
        license=base_spec.license,
        languages=sorted(languages),
        dataset_hash=splits.summary.content_hash if splits.summary else None,
        training_settings=provenance.settings,
    )
    write_model_metadata(directory, metadata)
    write_definitions(directory, (entry.language_rules for entry in splits.train))
    fingerprints = provenance.fingerprints | read_training_fingerprints(provenance.base_path)
    write_training_fingerprints(directory, fingerprints)

    def evaluate_on_test(spec: ModelSpec, path: Path) -> Evaluation:
        model = load_checkpoint(spec, path, calibration_cache=calibration_cache)
        return evaluate_model(
            splits.test, model, on_progress=reporter.create_callback(TrainingPhase.EVALUATING_TEST)
        )

    evaluations = None
    if splits.test:
        base_evaluation = evaluate_on_test(base_spec, provenance.base_path)
        if provenance.has_base_weights:
            calibration_cache.copy_calibration(provenance.base_path, directory)
        evaluations = base_evaluation, evaluate_on_test(ModelSpec("The new model", str(directory)), directory)
    report = build_report(provenance, evaluations, fingerprints)
    write_json_model(directory / REPORT_FILE_NAME, report)
    write_markdown_files(directory, metadata, report)
    return report
