"""Small jobs on many libraries, as a model would write them. None resembles the guest's rehearsal."""

from .jobs import Job


def _job(imports: str, code: str) -> Job:
    if "rows" not in code:
        return Job(f"{imports}\n{code}")
    reading = 'rows = pd.read_csv(os.environ["INPUT_DIR"] + "/small.csv")'
    return Job(f"import os\nimport pandas as pd\n{imports}\n{reading}\n{code}", "small.csv")


STANDARD = _job(
    "import json, re, statistics\nfrom collections import Counter",
    'words = re.findall(r"\\w+", "to be or not to be " * 200)\n'
    "print(json.dumps(Counter(words).most_common(3)), statistics.mean(map(len, words)))",
)
LIBRARIES = {
    "pandas": _job(
        "", 'print(rows.assign(band=pd.cut(rows["amount"], 5)).pipe(lambda t: pd.crosstab(t.region, t.band)))'
    ),
    "matplotlib": _job(
        "import matplotlib.pyplot as plt", 'plt.hist(rows["amount"], bins=20)\nplt.savefig("spread.png")\nplt.close()'
    ),
    "openpyxl": _job(
        "from openpyxl import Workbook",
        'book = Workbook()\nfor n in range(100):\n    book.active.append([n, n * n])\nbook.save("squares.xlsx")',
    ),
    "scikit-learn": _job(
        "from sklearn.metrics import classification_report",
        'print(classification_report(rows["amount"] > 250, rows["amount"] > 240))',
    ),
    "SciPy": _job("from scipy import stats", 'print(stats.ttest_1samp(rows["amount"], 250))'),
    "statsmodels": _job(
        "import statsmodels.api as sm",
        'print(sm.OLS(rows["amount"], sm.add_constant(rows.index.to_numpy())).fit().params)',
    ),
    "seaborn": _job(
        "import matplotlib.pyplot as plt\nimport seaborn as sns",
        'sns.ecdfplot(rows, x="amount")\nplt.savefig("shares.png")\nplt.close()',
    ),
    "python-docx": _job(
        "from docx import Document",
        'report = Document()\nreport.add_heading("Sales")\nreport.add_paragraph("Up.")\nreport.save("report.docx")',
    ),
    "python-pptx": _job(
        "from pptx import Presentation",
        'deck = Presentation()\ndeck.slides.add_slide(deck.slide_layouts[0]).shapes.title.text = "Q1"\n'
        'deck.save("deck.pptx")',
    ),
    "reportlab": _job(
        "from reportlab.pdfgen import canvas",
        'page = canvas.Canvas("note.pdf")\npage.drawString(72, 720, "Paid")\npage.save()',
    ),
    "folium": _job("import folium", 'folium.Marker([48.9, 2.3]).add_to(folium.Map()).get_root().save("map.html")'),
    "Beautiful Soup": _job(
        "import requests\nfrom bs4 import BeautifulSoup",
        'print(len(BeautifulSoup("<li>x</li>" * 50, "html.parser").select("li")), requests.utils.quote("a b"))',
    ),
    "SymPy": _job("import sympy", 'x = sympy.Symbol("x")\nprint(sympy.diff(x**3 * sympy.exp(x), x))'),
    "NetworkX": _job("import networkx as nx", "print(nx.shortest_path(nx.karate_club_graph(), 0, 33))"),
    "boto3": _job("import boto3", 'print(boto3.client("s3", region_name="eu-west-1").meta.endpoint_url)'),
}
