"""Time fairchecks and its peers on seeded synthetic data, and check that their answers agree.

Each contestant has a process of its own. They take turns, and the median run counts. The exit
status is 1 if answers differ, and does not depend on the times. Needs Linux or macOS.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.speed import answers
from benchmarks.speed.contests import contests

ROOT = Path(__file__).parents[2]


def prepared(folder, name, seed):
    """Write a file in another process, since a child's peak memory starts from its parent's."""
    path = folder / name
    if name and not path.exists():
        script = f"import sys; from benchmarks.speed.data import write; write(sys.argv[1], {seed})"
        subprocess.run([sys.executable, "-c", script, path], check=True, cwd=ROOT)
    return str(path)


@contextmanager
def filled_postgres(csv):
    import psycopg

    from tests.services import postgres_server

    columns = "id bigint, race text, sex text, age int, income float8, score float8, y int, p int"
    with postgres_server() as url:
        with psycopg.connect(url, autocommit=True) as connection, Path(csv).open("rb") as rows:
            connection.execute(f"CREATE UNLOGGED TABLE decisions ({columns})")
            with connection.cursor().copy("COPY decisions FROM STDIN (FORMAT csv, HEADER)") as copy:
                while chunk := rows.read(1 << 20):
                    copy.write(chunk)
            connection.execute("VACUUM ANALYZE decisions")
        os.environ["FAIRCHECKS_BENCH_POSTGRES"] = url
        yield


@contextmanager
def filled_s3(file):
    from tests.stores import s3_server

    with s3_server() as server:
        server.ready().files.put_file(file, f"lake/{Path(file).name}", chunksize=5 << 20)
        os.environ |= server.variables
        yield


def ask(worker, line=None):
    if line is not None:
        print(line, file=worker.stdin, flush=True)
    if not (reply := worker.stdout.readline()):
        sys.exit(f"{worker.args[3]} stopped. Its error is above.")
    return json.loads(reply)


def race(contest, folder, seed):
    """Return each entry's median time, peak memory and answers."""
    with ExitStack() as stack:
        workers = []
        for entry in contest.entries:
            file = prepared(folder, entry.file or contest.file, seed)
            arguments = json.dumps([file, *entry.arguments])
            words = [entry.python, "-m", "benchmarks.speed.worker", entry.function, arguments]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            workers.append(stack.enter_context(subprocess.Popen(words, cwd=ROOT, **pipes)))
            ask(workers[-1])
        times = [[] for _ in workers]
        for _ in range(contest.runs + 1):
            for entry, worker, taken in zip(contest.entries, workers, times, strict=True):
                if not (entry.once and taken):
                    taken.append(ask(worker, "run"))
        return [
            (statistics.median(taken[1:] or taken), *ask(worker, ""))
            for worker, taken in zip(workers, times, strict=True)
        ]


def faults(contest, found):
    """Hold every entry's answers to those of the entry on the same file that has the most."""
    given = {
        entry.label: answered
        for entry, (*_, answered) in zip(contest.entries, found, strict=True)
        if answered is not None and entry.file is None
    }
    fullest = max(given.values(), key=len, default={})
    for label, answered in given.items():
        if wrong := answers.disagreements(fullest, answered) if answered else ["everything"]:
            yield f"{contest.title}: {label} disagrees on {len(wrong)} figures, such as {wrong[0]}."


def rows_of(contest, found):
    size = "".join(filter(str.isdigit, contest.file))
    title, first = contest.title + (f", {int(size):,} rows" if size else ""), found[0][0]
    for at, (entry, (seconds, peak, _)) in enumerate(zip(contest.entries, found, strict=True)):
        ratio = seconds / first
        shown = "" if not at else f"{ratio:.2f}" if ratio > 0.1 else f"1/{1 / ratio:,.0f}"
        time = f"{seconds * 1000:,.{int(seconds < 0.1)}f}"
        yield f"| {'' if at else title} | {entry.label} | {time} | {shown} | {peak:,.0f} |"


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    names = list(contests(0))
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"some of: {' '.join(names)}")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--seed", type=int, default=0, help="draws other tables")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the data here for reuse")
    options = parser.parse_args()
    if unknown := set(options.names) - set(names):
        parser.error(f"unknown contests: {' '.join(sorted(unknown))}")
    print("| Work | Contestant | ms | Ratio | Peak MiB |")
    print("| --- | --- | ---: | ---: | ---: |")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each start would compile its imports
    wrong = []
    with tempfile.TemporaryDirectory() as temporary:
        folder = (options.keep or Path(temporary)).resolve() / f"seed-{options.seed}"
        folder.mkdir(parents=True, exist_ok=True)
        for name in options.names or names:
            contest = contests(options.rows)[name]
            with ExitStack() as services:
                if name == "postgres":
                    csv = prepared(folder, f"decisions-{options.rows}.csv", options.seed)
                    services.enter_context(filled_postgres(csv))
                if name == "s3":
                    services.enter_context(filled_s3(prepared(folder, contest.file, options.seed)))
                found = race(contest, folder, options.seed)
            print(*rows_of(contest, found), sep="\n", flush=True)
            wrong += faults(contest, found)
    if wrong:
        sys.exit("\n".join(wrong))
    print("\nThe answers agree.")


if __name__ == "__main__":
    main()
