"""`python -m tutti_ccl build` compiles the PyTorch backend ahead of its first use."""

import argparse
import importlib
import importlib.util
import sys

from . import _library


def build() -> None:
    if importlib.util.find_spec("torch") is None:
        sys.exit("tutti_ccl: the backend is built against PyTorch, which is not installed")
    try:
        print(importlib.import_module("tutti_ccl.torch").build())
    except (RuntimeError, OSError, ImportError) as error:
        sys.exit(f"tutti_ccl: {error}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tutti_ccl")
    commands = parser.add_subparsers(required=True, dest="command")
    commands.add_parser(
        "build", help="compile the PyTorch backend now, for images and nodes without a compiler"
    ).set_defaults(action=build)
    commands.add_parser(
        "prefix", help="print the folder of the library and its headers"
    ).set_defaults(action=lambda: print(_library.prefix()))
    parser.parse_args().action()


if __name__ == "__main__":
    main()
