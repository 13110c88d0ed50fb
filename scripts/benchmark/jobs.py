"""The code that is timed, and its inputs."""

import random
from pathlib import Path
from typing import NamedTuple


class Job(NamedTuple):
    code: str
    source: str | None = None
    status: str = "succeeded"


def _reading(code: str, source: str = "small.csv") -> Job:
    return Job(f'import os, pandas as pd\nrows = pd.read_csv(os.environ["INPUT_DIR"] + "/{source}")\n{code}', source)


_GROUP = 'totals = rows.groupby("region")["amount"].sum()\n'
EMPTY = Job("print(1)")
TABLE = _reading(_GROUP + 'totals.to_csv("totals.csv")')
CHART = _reading(_GROUP + 'import matplotlib.pyplot as plt\ntotals.plot.bar()\nplt.savefig("totals.png")\nplt.close()')
MAIN = {"Empty": EMPTY, "Table": TABLE, "Chart": CHART}
# None of these is rehearsed as it stands.
OTHERS = {
    "Pivot table": _reading("""rows["day"] = pd.to_datetime(rows["day"])
rows.pivot_table("amount", rows["day"].dt.month, "region", "median").rolling(3).mean().to_json("pivot.json")"""),
    "scikit-learn": _reading("""from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
print(cross_val_score(LogisticRegression(), pd.get_dummies(rows["region"]), rows["amount"] > 250, cv=3))"""),
    "seaborn": _reading("""import matplotlib.pyplot as plt, seaborn as sns
sns.boxplot(rows, x="region", y="amount")
plt.savefig("spread.png")"""),
    "plotly": _reading("""import plotly.express as px
px.histogram(rows, x="amount", color="region").write_html("spread.html", include_plotlyjs="cdn")"""),
    "openpyxl": _reading(_GROUP + 'totals.to_excel("totals.xlsx", engine="openpyxl")'),
    "Table of 1,000,000 rows": _reading(_GROUP + 'totals.to_csv("totals.csv")', "big.csv"),
}


def write_inputs(folder: Path) -> None:
    folder.mkdir()
    chance = random.Random(1)
    for name, count in (("small.csv", 10_000), ("big.csv", 1_000_000)):
        rows = (
            f"2024-{chance.randint(1, 12):02}-15,region {chance.randrange(8)},{chance.uniform(1, 500):.2f}\n"
            for _ in range(count)
        )
        (folder / name).write_text("day,region,amount\n" + "".join(rows))
