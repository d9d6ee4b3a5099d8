from dataclasses import replace
from pathlib import Path

from markdown_it import MarkdownIt

from earmark.checkpoints.catalog import ModelSpec
from earmark.checkpoints.metadata import ModelMetadata
from earmark.datasets.loading import DatasetSplits
from earmark.evaluation.evaluator import Evaluation
from earmark.evaluation.metrics import Metric
from earmark.formats.manifest import ManifestEntry
from finetune.reporting.markdown import write_markdown_files
from finetune.reporting.report import TrainingProvenance, build_report

MARKUP = "<b>a</b> ![b](c) | `d` *e*\n# f &amp;"


def test_user_text_is_rendered_as_text(tmp_path):
    entry = ManifestEntry(Path("a.wav"), "line 1", MARKUP, language="en", speaker=MARKUP)
    evaluations = Evaluation([entry], ["wrong"], [1], 1), Evaluation([entry], [MARKUP], [1], 1)
    splits = DatasetSplits([entry], [], [], None)
    provenance = TrainingProvenance(ModelSpec("base", "a/b"), Path(), splits, Metric.WER, set(), {})
    provenance = replace(provenance, warnings=[MARKUP], history={"skipped_rows": [MARKUP]})
    metadata = ModelMetadata(
        id="1",
        base_model="base",
        base_model_id="a/b",
        license="MIT",
        languages=["en"],
        dataset_hash=None,
        training_settings={},
    )
    write_markdown_files(tmp_path, metadata, build_report(provenance, evaluations, set()))
    html = MarkdownIt().enable("table").render((tmp_path / "report.md").read_text())
    # As a warning, a speaker, a reference, a hypothesis and a skipped row.
    assert html.count(">&lt;b&gt;a&lt;/b&gt; ![b](c) | `d` *e* # f &amp;amp;<") == 5
