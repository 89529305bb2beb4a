"""Each module is one command that prints its figures, beside a peer's where it has one."""
