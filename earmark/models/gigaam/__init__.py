"""The GigaAM family: Conformer CTC models."""
