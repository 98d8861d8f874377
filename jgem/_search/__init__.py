"""The one search behind every `learn`, and the test that tells its edges from links."""
