"""Fine-tuning: a dataset in, a model directory out. It needs no application and no database."""
