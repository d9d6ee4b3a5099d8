"""Management of models from the page: their state on the Hub, downloads and deletion."""
