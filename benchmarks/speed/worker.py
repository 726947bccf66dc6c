"""One contestant in a process of its own, so that its peak memory is its own too.

It prepares, and then times one run for each line that it reads. At the end it gives its answers.
"""

import importlib
import json
import os
import resource
import sys
import time


def peak_mib():
    """The most memory that this process, or else the command that it ran, has held at once."""
    unit = 2**20 if sys.platform == "darwin" else 2**10
    own, child = (
        resource.getrusage(who).ru_maxrss
        for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )
    return (
        child if sys.argv[1] in ("ours.command", "peers.python", "peers.script") else own
    ) / unit


def main():
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # whatever a library prints is no reply
    module, function = sys.argv[1].split(".")
    entry = getattr(importlib.import_module(f"benchmarks.speed.{module}"), function)
    run, read = entry(*json.loads(sys.argv[2]))
    print("null", file=replies)
    found = None
    while sys.stdin.readline().strip():
        found = None
        start = time.perf_counter()
        found = run()
        print(time.perf_counter() - start, file=replies)
    print(json.dumps([peak_mib(), read(found) if read else None]), file=replies)


if __name__ == "__main__":
    main()
