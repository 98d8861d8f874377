"""One self-contained web page about a model and its log."""
