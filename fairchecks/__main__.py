"""Runs the command line as `python -m fairchecks`."""

from fairchecks._cli import main

if __name__ == "__main__":
    main()
