"""How long `table` takes to load a million rows: `python tests/speed/table_loading.py [FORM...]`.

Each form is loaded in a new process. Times are that process's CPU seconds, on all its threads, after its imports.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

ROWS, DISTINCT_ROWS, NUMBERS = 1_000_000, 100_000, 10
MEASURE = """
import json, sys, time
from cl_bench_plugins.table.stream import Table

def seconds():
    started = time.process_time()
    stream = Table(1, sys.argv[1], "label", **json.loads(sys.argv[2]))
    assert stream.length == 1000 and stream.problem.inputs == 14
    return time.process_time() - started

def peak():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1e6

before, first = peak(), seconds()
print(f"{first:.1f} | {seconds() * 1000:.1f} | {peak() - before:.2f} |")
"""


def block():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(0, 2000, (DISTINCT_ROWS, NUMBERS)).round(4)).add_prefix("x")
    frame["site"] = rng.choice(["Oslo", "Zürich", "Rome", "NA"], DISTINCT_ROWS)
    frame["label"] = rng.choice(["low", "high", "None"], DISTINCT_ROWS)
    return frame


def write_text(path, frame, title="", encoding="utf-8", **options):
    header, body = frame.to_csv(index=False, **options).split("\n", 1)
    path.write_bytes(f"{title}{header}\n{body * (ROWS // DISTINCT_ROWS)}".encode(encoding))


def write_grouped(path):
    """Every row differs here, since a repeated cell with grouped digits is read only once."""
    rng, frame = np.random.default_rng(1), whole()
    for name in frame.columns[:NUMBERS]:
        text = pd.Series([f"{value:,.2f}" for value in rng.normal(0, 1e6, ROWS).tolist()], dtype="string[pyarrow]")
        frame[name] = text
    frame.to_csv(path, index=False)


def with_gaps():
    frame = block()
    frame.iloc[5::20, :NUMBERS] = np.nan
    return frame


def whole():
    return pd.concat([block()] * (ROWS // DISTINCT_ROWS), ignore_index=True)


def write_npz(path):
    columns = {name: values.to_numpy(float if name[0] == "x" else str) for name, values in whole().items()}
    with path.open("wb") as file:
        np.savez(file, **columns)


FORMS = {
    "csv": lambda path: write_text(path, block()),
    "european": lambda path: write_text(path, block(), "Messwerte März\n\n", "cp1252", sep=";", decimal=","),
    "utf-16": lambda path: write_text(path, block(), encoding="utf-16", sep="\t"),
    "gaps": lambda path: write_text(path, with_gaps(), na_rep="n/a"),
    "grouped": write_grouped,
    "parquet": lambda path: whole().to_parquet(path),
    "npz": write_npz,
}

if __name__ == "__main__":
    print("| Form | File, MB | First load, s | Again, ms | Added peak memory, GB |")
    with tempfile.TemporaryDirectory() as folder:
        for form in sys.argv[1:] or FORMS:
            FORMS[form](path := Path(folder, form))
            print(f"| {form} | {path.stat().st_size / 1e6:.0f} | ", end="", flush=True)
            settings = json.dumps({"missing": "fill"} if form == "gaps" else {})
            subprocess.run([sys.executable, "-c", MEASURE, path, settings], check=True)
            path.unlink()
