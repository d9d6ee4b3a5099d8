"""MMS: one wav2vec2 encoder with an adapter, a CTC head and a vocabulary for each language."""
