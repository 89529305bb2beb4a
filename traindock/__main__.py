"""The entry point. Every job process imports it again, so it imports nothing until called."""


def main() -> None:
    from traindock.cli import cli

    cli(prog_name="traindock")


if __name__ == "__main__":
    import sys
    from pathlib import Path

    from traindock.installation import ROOT

    # `-m` puts the current folder first, where users have an `app.py` or a `trainers/` too.
    if not sys.flags.safe_path and Path(sys.path[0]).resolve() != ROOT:
        del sys.path[0]
    main()
