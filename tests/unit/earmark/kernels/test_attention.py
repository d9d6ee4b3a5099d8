import pytest
import torch

from earmark.kernels.attention import compute_self_attention

pytestmark = pytest.mark.usefixtures("instruction_set")

HEAD_COUNT = 3


def assert_integers_match_float(projections, key_mask, tolerance):
    actual = compute_self_attention(projections, HEAD_COUNT, key_mask, use_integers=True)
    expected = compute_self_attention(projections, HEAD_COUNT, key_mask, use_integers=False)
    assert (actual - expected).norm() <= tolerance * expected.norm()


@pytest.mark.parametrize("head_size", [12, 48, 80])
def test_integer_attention_matches_float_for_each_length_and_mask(head_size):
    for frame_count in (1, 2, 7, 64, 131):
        projections = torch.randn(3, 2, frame_count, HEAD_COUNT * head_size)
        valid_mask = torch.arange(frame_count) < torch.tensor([[frame_count], [frame_count // 2 + 1]])
        for key_mask in (None, valid_mask, torch.randn(1, frame_count)):
            assert_integers_match_float(list(projections), key_mask, tolerance=0.02)


def test_integer_attention_does_not_overflow_on_constant_input():
    assert_integers_match_float(3 * [torch.full((1, 2000, HEAD_COUNT * 48), 3.0)], None, tolerance=1e-3)


def test_integer_attention_of_zeros_is_zero():
    assert_integers_match_float(3 * [torch.zeros(1, 5, HEAD_COUNT * 48)], None, tolerance=0)
