"""The command as a process of its own."""

import atexit
import gc

from fenlei.cli.main import main


def run() -> None:
    # Searching the libraries' objects for cycles, as they load and again at exit, would take a quarter of a short run.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    main()


if __name__ == "__main__":
    run()
