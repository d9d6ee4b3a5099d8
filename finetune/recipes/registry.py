"""The recipe of each model family."""

from typing import Any, Protocol

from earmark.errors import EarmarkError
from earmark.models.base import Recognizer
from earmark.models.gigaam.recognizer import GigaAmRecognizer
from earmark.models.mms.recognizer import MmsRecognizer
from earmark.models.transformers_ctc import TransformersCtcRecognizer
from earmark.models.whisper.recognizer import WhisperRecognizer
from finetune.config import TrainingOptions
from finetune.dataset import Corpus
from finetune.recipes.base import Recipe
from finetune.recipes.gigaam import GigaAmRecipe
from finetune.recipes.transformers_ctc import TransformersCtcRecipe
from finetune.recipes.whisper import WhisperRecipe


class RecipeClass(Protocol):
    """A subclass of Recipe."""

    default_options: TrainingOptions

    def __call__(self, recognizer: Recognizer, corpus: Corpus, options: TrainingOptions) -> Recipe:
        """Prepare `recognizer` for training on `corpus`."""
        ...


RECIPES: dict[type, Any] = {
    GigaAmRecognizer: GigaAmRecipe,
    MmsRecognizer: TransformersCtcRecipe,
    TransformersCtcRecognizer: TransformersCtcRecipe,
    WhisperRecognizer: WhisperRecipe,
}


def get_recipe_class(recognizer: Recognizer) -> RecipeClass:
    """Return the recipe that trains `recognizer`."""
    if type(recognizer) not in RECIPES:
        raise EarmarkError(f"There is no training recipe for a {type(recognizer).__name__}.")
    recipe_class: RecipeClass = RECIPES[type(recognizer)]
    return recipe_class
