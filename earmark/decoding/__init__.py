"""CTC decoding: greedy and beam search, n-gram language models and hotwords."""
