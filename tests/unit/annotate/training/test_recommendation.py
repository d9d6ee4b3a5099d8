import pytest

from annotate.training.recommendation import DeviceType, TrainingHardware, recommend_base_model


@pytest.mark.parametrize(
    ("hardware", "expected_model"),
    [
        (TrainingHardware(DeviceType.CPU), "mhubert-147"),
        (TrainingHardware(DeviceType.GPU, 4.2), "mhubert-147"),
        (TrainingHardware(DeviceType.GPU, 8.4), "xls-r-300m"),
        (TrainingHardware(DeviceType.GPU, 15.8), "mms-1b-all"),
        (TrainingHardware(DeviceType.REMOTE), "mms-1b-all"),
    ],
)
def test_recommendation_is_catalog_model_for_hardware(catalog, hardware, expected_model):
    assert recommend_base_model(hardware).model == expected_model
    assert expected_model in catalog.list_base_models()
