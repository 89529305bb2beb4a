"""Workers claim jobs, run each in a process of its own, and record what it reports."""
