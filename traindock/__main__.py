"""The entry point. Every job process imports it again, so it imports nothing until called."""


def main() -> None:
    from traindock.cli import cli

    cli(prog_name="traindock")


if __name__ == "__main__":
    main()
