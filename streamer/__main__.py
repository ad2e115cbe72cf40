"""`python -m streamer` is the `foregrant` command."""

from streamer.cli import main

if __name__ == "__main__":
    main(prog_name="foregrant")
