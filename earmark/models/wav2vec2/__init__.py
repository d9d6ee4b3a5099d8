"""Inference for wav2vec2 and HuBERT with group norm, without transformers, whose import takes seconds."""
