"""The services of the recording page: its transcript, its audio, model comparison and added segments."""
