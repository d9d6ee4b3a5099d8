"""Language model adaptation: an n-gram model for the shallow fusion of a CTC model."""
