"""The frozen text encoder, and its features of captions."""
