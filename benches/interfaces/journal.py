"""Times `lookout log` on journals that are made by repeating one real question."""

import contextlib
import os
import sqlite3
import statistics
import subprocess
import time
from pathlib import Path

from scene import Size
from support import BUILD


def repeat_question(source: Path, question: str, target: Path, count: int, with_pictures: bool) -> None:
    """Writes a journal in which the question with this id was asked `count` times, each with a word of its own."""
    with contextlib.closing(sqlite3.connect(target)) as journal:
        with contextlib.closing(sqlite3.connect(source)) as original:
            original.backup(journal)
        (model,) = journal.execute("SELECT number FROM records WHERE id = ?", [question]).fetchone()
        for table, column in [("records", "number"), ("events", "record"), ("artifacts", "record")]:
            journal.execute(f"DELETE FROM {table} WHERE {column} != ?", [model])
        for copy in range(1, count):
            values = {"model": model, "number": model + copy, "word": f"pallet{copy}x"}
            journal.execute(
                "INSERT INTO records SELECT :number, kind, :word, time, text FROM records WHERE number = :model", values
            )
            journal.execute(
                "INSERT INTO events SELECT :number, replace(json, 'Done.', 'The aisle is clear, except for ' || :word)"
                " FROM events WHERE record = :model ORDER BY rowid",
                values,
            )
            if with_pictures:
                journal.execute(
                    "INSERT INTO artifacts SELECT :number, call_id, name, digest, mime, data"
                    " FROM artifacts WHERE record = :model",
                    values,
                )
        journal.commit()


def cost(journal: Path, *words: str, runs: int = 3) -> str:
    """The median time of `lookout log`, and its peak memory."""
    times, peak_mib = [], 0.0
    for _ in range(runs):
        started = time.monotonic()
        command = ["/usr/bin/time", "-f", "%M", BUILD / "lookout", "log", "--file", journal, *words]
        result = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
        times.append(time.monotonic() - started)
        peak_mib = max(peak_mib, int(result.stderr.split()[-1]) / 1024)
    return f"{statistics.median(times):.2f} s, {peak_mib:.0f} MiB"


def report(source: Path, question: str, size: Size, folder: Path) -> None:
    long, pictured = folder / "long.sqlite", folder / "pictured.sqlite"
    repeat_question(source, question, long, size.records, with_pictures=False)
    repeat_question(source, question, pictured, size.reported_questions, with_pictures=True)
    print(f"The latest 20 of {size.records} records: {cost(long)}")
    print(f"A search for two words: {cost(long, '--text', 'clear pallet777x')}")
    print(f"One record by its id: {cost(long, 'pallet777x')}")
    print(f"All as JSON: {cost(long, '--json', '--from', '2020-01-01', runs=1)}")
    print(f"A report of {size.reported_questions} questions: {cost(pictured, '--html', os.devnull, runs=1)}")
