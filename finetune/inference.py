"""Transcribing with the weights that are in training: for validation and for pseudo-labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import batched, groupby

import numpy as np
from accelerate import Accelerator

from earmark.audio.samples import Waveform, to_samples
from earmark.decoding.language_model import NgramLanguageModel
from earmark.transcript import Hypothesis
from earmark.utils.progress import ProgressCallback, ProgressEvent, ProgressStage, ignore_progress
from finetune.adapt.tuning import decode_log_probs
from finetune.config import TrainingOptions
from finetune.dataset import Example, Utterance
from finetune.recipes.base import Recipe
from finetune.recipes.ctc import CtcRecipe
from finetune.training.batching import BatchReader, StepPlan, group_by_length
from finetune.workers import WorkerPool, map_over_ranks

BATCH_SAMPLES = {"cpu": to_samples(60), "cuda": to_samples(180)}  # with padding
MIN_CLIPS_FOR_WORKERS = 500  # fewer are read before data loader workers would have started
BEAM_SEARCH_CHUNK_CLIPS = 512  # whose log-probabilities are in memory together


@dataclass
class BatchTranscriber:
    """Runs a recipe on batches of similar length, with the utterances shared between the ranks."""

    recipe: Recipe
    options: TrainingOptions
    accelerator: Accelerator
    pool: WorkerPool
    _cached_clips: dict[Utterance, Waveform] = field(default_factory=dict)

    def cache_audio(self, utterances: Sequence[Utterance]) -> None:
        """Keep the audio of `utterances` in memory, because they are transcribed repeatedly."""
        for indices, clips in self._iter_batches(utterances):
            self._cached_clips.update(zip((utterances[index] for index in indices), clips, strict=True))

    def transcribe(
        self,
        utterances: Sequence[Utterance],
        language_model: NgramLanguageModel | None = None,
        on_progress: ProgressCallback = ignore_progress,
    ) -> list[Hypothesis]:
        """Decode `utterances` greedily, or for a CTC recipe by beam search with `language_model`."""

        def transcribe_shard(shard: Sequence[Utterance]) -> list[Hypothesis]:
            hypotheses: dict[int, Hypothesis] = {}
            results = (
                self._iter_beam_search(shard, language_model) if language_model else self._iter_greedy(shard)
            )
            for index, hypothesis in results:
                hypotheses[index] = hypothesis
                on_progress(ProgressEvent(ProgressStage.TRANSCRIBING, len(hypotheses), len(shard)))
            return [hypotheses[index] for index in range(len(shard))]

        return map_over_ranks(transcribe_shard, utterances)

    def compute_log_probs(self, utterances: Sequence[Utterance]) -> list[np.ndarray]:
        """Compute a CTC recipe's (frames, classes) log-probabilities for each of `utterances`."""

        def compute_shard(shard: Sequence[Utterance]) -> list[np.ndarray]:
            log_probs = dict(self._iter_log_probs(shard))
            return [log_probs[index] for index in range(len(shard))]

        return map_over_ranks(compute_shard, utterances)

    def _iter_greedy(self, utterances: Sequence[Utterance]) -> Iterator[tuple[int, Hypothesis]]:
        self.recipe.eval()
        for indices, clips in self._iter_batches(utterances):
            with self.accelerator.autocast():
                hypotheses = self.recipe.transcribe(clips, utterances[indices[0]].entry.language)
            yield from zip(indices, hypotheses, strict=True)

    def _iter_beam_search(
        self, utterances: Sequence[Utterance], language_model: NgramLanguageModel
    ) -> Iterator[tuple[int, Hypothesis]]:
        decode = partial(decode_log_probs, self.get_ctc_recipe().vocabulary, [language_model])
        for chunk in batched(self._iter_log_probs(utterances), BEAM_SEARCH_CHUNK_CLIPS):
            results = self.pool.map_chunks(decode, [log_probs for _, log_probs in chunk])
            yield from ((index, hypothesis) for (index, _), (hypothesis,) in zip(chunk, results, strict=True))

    def _iter_log_probs(self, utterances: Sequence[Utterance]) -> Iterator[tuple[int, np.ndarray]]:
        recipe = self.get_ctc_recipe().eval()
        for indices, clips in self._iter_batches(utterances):
            with self.accelerator.autocast():
                log_probs = recipe.compute_log_probs(clips)
            yield from zip(indices, log_probs, strict=True)

    def get_ctc_recipe(self) -> CtcRecipe:
        """Return the recipe, which must be a CTC recipe."""
        if not isinstance(self.recipe, CtcRecipe):
            raise TypeError(f"A {type(self.recipe).__name__} has no CTC log-probabilities.")
        return self.recipe

    def _iter_batches(self, utterances: Sequence[Utterance]) -> Iterator[tuple[list[int], list[Waveform]]]:
        """Yield indices and loudness-normalized clips. Each batch has one language."""

        def get_language_code(index: int) -> str:
            return utterances[index].entry.language or ""

        batches: list[list[int]] = []
        for _, group in groupby(sorted(range(len(utterances)), key=get_language_code), get_language_code):
            indices = list(group)
            sample_counts = [utterances[index].sample_count for index in indices]
            for batch in group_by_length(sample_counts, BATCH_SAMPLES[self.accelerator.device.type]):
                batches.append([indices[position] for position in batch])
        if all(utterance in self._cached_clips for utterance in utterances):
            yield from (
                (batch, [self._cached_clips[utterances[index]] for index in batch]) for batch in batches
            )
            return
        overrides: dict[str, object] = {"augment": False}
        if len(utterances) < MIN_CLIPS_FOR_WORKERS:
            overrides["data_workers"] = 0
        reader = BatchReader(
            self.options.model_copy(update=overrides), self.accelerator.device.type == "cuda"
        )
        plans = [
            StepPlan([Example(utterances[i], []) for i in batch], [1.0] * len(batch), 0) for batch in batches
        ]
        for indices, loaded in zip(batches, reader.iter_batches(plans), strict=True):
            yield indices, [clip.copy() for clip in loaded.get_clips()]
