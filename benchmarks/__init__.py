"""Each module is one command that prints our figure beside a peer's from the same run."""
