"""Self-training data: confident pseudo-labels, mixed with the corrections."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from earmark.transcript import Hypothesis
from finetune.dataset import Example, Utterance
from finetune.recipes.base import InvalidExampleError, Recipe


def select_confident(hypotheses: Mapping[int, Hypothesis], fraction: float) -> dict[int, str]:
    """Return the text of the most confident `fraction` of `hypotheses`, without empty or looping ones."""
    usable = [
        index for index, hypothesis in hypotheses.items() if hypothesis.text and not hypothesis.has_repetition
    ]
    usable.sort(key=lambda index: -hypotheses[index].confidence)
    return {
        index: hypotheses[index].text for index in sorted(usable[: math.ceil(fraction * len(hypotheses))])
    }


def mix_examples(
    labeled: Sequence[Example],
    unlabeled: Sequence[Utterance],
    pseudo_labels: Mapping[int, str],
    recipe: Recipe,
    labeled_fraction: float,
) -> list[Example]:
    """Encode `pseudo_labels`, and repeat `labeled` until it is about `labeled_fraction` of the audio."""
    pseudo_labeled = []
    for index, text in pseudo_labels.items():
        utterance = unlabeled[index]
        with suppress(InvalidExampleError):  # too short a clip, or too long a text
            label = recipe.encode_label(replace(utterance.entry, text=text), utterance.sample_count)
            pseudo_labeled.append(Example(utterance, label))
    target_samples = _count_samples(pseudo_labeled) * labeled_fraction / (1 - labeled_fraction)
    return list(labeled) * max(1, round(target_samples / _count_samples(labeled))) + pseudo_labeled


def _count_samples(examples: Sequence[Example]) -> int:
    return sum(example.utterance.sample_count * example.utterance.repeat_count for example in examples)
