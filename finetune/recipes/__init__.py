"""What differs between model families in training: labels, loss and trainable parameters."""
