"""A recognizer that needs no weights, registered as a model family of its own."""

import json
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field

from earmark.audio.samples import SAMPLE_RATE
from earmark.models.base import ModelFamily
from earmark.models.families import MODEL_FAMILIES
from earmark.transcript import Hypothesis, Word

FAKE_FAMILY = ModelFamily(
    "fake",
    f"{__name__}:load_fake_recognizer",
    lambda checkpoint: checkpoint.model_type == "fake",
    is_ctc=True,
)

_recognizers_by_id = {}


@dataclass
class FakeRecognizer:
    """Returns `text` for every clip, with the words evenly spaced."""

    text: str
    confidence: float = 0.9
    size_bytes: int = 0
    before_batch: Callable[[], object] = lambda: None
    clip_lengths: list = field(default_factory=list)  # of every clip received, in samples
    last_clips: list = field(default_factory=list)
    max_input_samples: int = 30 * SAMPLE_RATE
    variants: dict = field(default_factory=dict)  # InferenceConfig -> FakeRecognizer, fastest first
    supports_hotwords: bool = False
    device: str = "cpu"

    @property
    def candidate_configs(self):
        return list(self.variants)

    def create_variant(self, config):
        return self.variants[config]

    def transcribe(self, clips, language, glossary=None):
        self.before_batch()
        self.clip_lengths += [len(clip) for clip in clips]
        self.last_clips = list(clips)
        return [self._create_hypothesis(len(clip)) for clip in clips]

    def _create_hypothesis(self, sample_count):
        texts = self.text.split()
        words = []
        for index, text in enumerate(texts):
            stride = sample_count // len(texts)
            words.append(Word(text, index * stride, (index + 1) * stride - stride // 10, self.confidence))
        return Hypothesis(tuple(words))


def write_fake_checkpoint(directory, text, recognizer_class=FakeRecognizer, **options):
    """Create a model directory that loads as the returned recognizer, also after it is copied."""
    if FAKE_FAMILY not in MODEL_FAMILIES:
        MODEL_FAMILIES.append(FAKE_FAMILY)
    recognizer_id = uuid.uuid4().hex
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "config.json").write_text(json.dumps({"model_type": "fake", "id": recognizer_id}))
    (directory / "model.safetensors").touch()
    _recognizers_by_id[recognizer_id] = recognizer_class(text, **options)
    return _recognizers_by_id[recognizer_id]


def register_fake_model(data_directory, name="fake", text="one two three four", languages=("en",), **options):
    """Add a fake model to the catalog in the path `data_directory`, and return its recognizer.

    The one that is named `fake` becomes the default of `languages`.
    """
    recognizer = write_fake_checkpoint(data_directory / name, text, **options)
    with (data_directory / "catalogue.toml").open("a") as file:
        file.write(f'[{name}]\nsource = "{name}"\nlanguages = {json.dumps(languages)}\n')
        if name == "fake":
            file.write(f"default_for = {json.dumps(languages)}\n")
    return recognizer


def load_fake_recognizer(checkpoint, _options):
    config = json.loads((checkpoint.directory / "config.json").read_text())
    return _recognizers_by_id[config["id"]]
