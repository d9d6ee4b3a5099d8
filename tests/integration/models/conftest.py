from functools import cache

import pytest

from earmark.checkpoints.catalog import Catalog
from earmark.inference.model import load_model
from tests.support.media import EXAMPLE_WAVEFORM


@pytest.fixture(scope="package")
def get_bundled_model():
    """Return a function that loads each bundled model once. Tests must not modify the result."""
    return cache(lambda name: load_model(name, catalog=Catalog()))


@pytest.fixture(scope="package")
def example_waveform():
    return EXAMPLE_WAVEFORM


@pytest.fixture(scope="package")
def example_clip(example_waveform):
    """Return the first four seconds of the example."""
    return example_waveform[:64_000]
