"""Small warm-up jobs of common kinds. They trigger lazy imports, and show which memory pages real jobs touch."""

from __future__ import annotations

import contextlib
import gc
import sys
import warnings
from collections.abc import Collection, Iterator

from . import cells, program, scratch, value

_PATH = f"{scratch.ROOT}/.rehearsal"

# A job runs only if its library is preloaded. The most common kinds of job come first.
_JOBS = {
    "builtins": """
import json, os, re
rows = [{"name": f"row {n}", "amount": n * 1.5} for n in range(200)]
with open(f"{__file__}.json", "w") as file:
    json.dump(sorted(rows, key=lambda row: -row["amount"]), file)
os.remove(f"{__file__}.json")
rows[:2]
""",
    "pandas": """
import os, pandas as pd
pd.DataFrame({"day": "2024-01-02", "name": list("abcde") * 40, "count": range(200), "price": 1.5}).to_csv(
    f"{__file__}.csv", index=False)
rows = pd.read_csv(f"{__file__}.csv")
os.remove(f"{__file__}.csv")
rows["day"] = pd.to_datetime(rows["day"])
rows["total"] = rows["count"] * rows["price"]
totals = rows[rows["total"] > 1].groupby("name")["total"].agg(["sum", "mean"]).sort_values("sum").reset_index()
str(totals), str(totals["sum"]), totals.describe(), totals.to_dict("records"), rows["name"].value_counts()
totals.merge(rows, on="name").groupby("name")["count"].sum().to_csv()
""",
    "matplotlib.pyplot": """
import io, sys, matplotlib.pyplot as plt
figure, axes = plt.subplots()
axes.plot([1, 2], [3, 4], label="line")
if "pandas" in sys.modules:
    sys.modules["pandas"].Series([1, 2], index=["a", "b"]).plot.bar(ax=axes)
axes.set_title("Title")
axes.legend()
figure.tight_layout()
figure.savefig(io.BytesIO(), format="png")
plt.close(figure)
""",
    # There is no job for scikit-learn, because OpenMP hangs in a fork if the parent has used it.
    "plotly.express": """
import plotly.express as px
for draw in (px.bar, px.line, px.scatter):
    draw(x=[1, 2], y=[3, 4], color=["a", "b"], title="Title").to_html(include_plotlyjs=False)
""",
}


def concerns(modules: Collection[str]) -> bool:
    return any(library in modules for library in _JOBS)


def rehearse_all() -> None:
    for _ in rehearse():
        pass


def rehearse() -> Iterator[None]:
    """Runs the warm-up jobs, and yields after each one."""
    for library, source in _JOBS.items():
        if library in sys.modules:
            # These calls may fail in other versions of a library. That only makes runs slower, so errors are ignored.
            with contextlib.suppress(Exception), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                namespace = {"__file__": _PATH}
                for code in program.compile_script(source, _PATH):
                    value.describe(eval(code, namespace))
                cells.end(None, is_followed=False)
                namespace.clear()
            gc.collect()
            yield
