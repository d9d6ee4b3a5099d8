"""The cache of loaded models."""

from earmark.inference.cache import ModelCache


def test_cache_loads_once_and_evicts_least_recently_used(add_fake_model, settings, catalog):
    for name in "abc":
        add_fake_model(name, size_bytes=10**9)
    cache = ModelCache(settings.model_copy(update={"memory_gb": 2}), catalog)
    first_model = cache.get_model("a")
    cache.get_model("b")
    assert cache.get_model("a") is first_model
    cache.get_model("c")
    assert cache.list_loaded_models() == ["a", "c"]


def test_model_larger_than_budget_loads_alone(add_fake_model, settings, catalog):
    add_fake_model("small", size_bytes=1)
    add_fake_model("large", size_bytes=3 * 10**9)
    cache = ModelCache(settings.model_copy(update={"memory_gb": 2}), catalog)
    cache.get_model("small")
    cache.get_model("large")
    assert cache.list_loaded_models() == ["large"]
