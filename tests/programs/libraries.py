"""Each `check_` function makes libraries of the default environment do their real work, and checks the result."""

import io
import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path


def serve(answer):
    """Starts a server inside the sandbox, which answers with `answer(method, path, body)`."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def handle_any(self):
            body = answer(self.command, self.path, self.rfile.read(int(self.headers["Content-Length"] or 0)))
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_PUT = do_POST = handle_any

        def log_message(self, *_):
            pass

    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


def pdf_text(path):
    from pdfminer.high_level import extract_text

    return extract_text(path)


def colours(path):
    from PIL import Image

    return len(Image.open(path).convert("RGB").getcolors(1 << 24))


def check_versions():
    import datetime
    import sys
    from importlib.metadata import version

    assert (sys.version_info[:2], version("numpy"), version("python-docx")) == ((3, 11), "1.26.0", "1.1.2")
    assert datetime.date(2024, 2, 28) + datetime.timedelta(1) == datetime.date(2024, 2, 29)


def check_boto3():
    import boto3

    stored = {}
    url = serve(lambda method, path, body: stored[path] if method == "GET" else stored.update({path: body}) or b"")
    s3 = boto3.client("s3", endpoint_url=url, aws_access_key_id="a", aws_secret_access_key="b", region_name="us-east-1")
    s3.put_object(Bucket="bucket", Key="key", Body=b"content")
    assert s3.get_object(Bucket="bucket", Key="key")["Body"].read() == b"content"


def check_pandas_and_tabulate():
    import pandas as pd

    totals = pd.DataFrame({"k": list("aab"), "v": [1, 2, 4]}).groupby("k").sum()
    assert "| a   |   3 |" in totals.to_markdown()
    assert pd.Timestamp("2024-07-01", tz="UTC").tz_convert("Europe/Paris").hour == 2


def check_scikit_learn():
    from sklearn.cluster import KMeans
    from sklearn.datasets import load_iris
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.model_selection import cross_val_score

    data, labels = load_iris(return_X_y=True)
    assert cross_val_score(RandomForestClassifier(10, random_state=0), data, labels, n_jobs=2).mean() > 0.9
    assert len(set(KMeans(3, random_state=0).fit_predict(data))) == 3


def check_statsmodels():
    import pandas as pd
    import statsmodels.formula.api as smf

    fit = smf.ols("y ~ x", pd.DataFrame({"x": [1, 2, 3, 4], "y": [3.1, 4.9, 7.1, 8.9]})).fit()
    assert abs(fit.params["x"] - 2) < 0.1


def check_chinese_labels():
    import matplotlib.pyplot as plt
    import seaborn

    # A missing glyph would warn on stderr, and all would be drawn as the same box.
    pictures = set()
    for label in ("销售额", "東京都", "매출액"):
        plt.title(label)
        for extension in ("png", "svg", "pdf"):
            plt.savefig(f"chart.{extension}")
        pictures.add(Path("chart.png").read_bytes())
        seaborn.set_theme()
        plt.close()
    assert len(pictures) == 3


def check_seaborn():
    import seaborn

    seaborn.histplot([1, 2, 2, 3, 5], kde=True).figure.savefig("chart.png")
    assert colours("chart.png") > 10


def check_plotly_and_kaleido():
    import plotly.express as px

    figure = px.bar(x=["a", "b"], y=[1, 3])
    figure.write_html("chart.html")
    figure.write_image("chart.png")
    assert colours("chart.png") > 10


def check_folium():
    import folium

    folium.Marker([48.85, 2.35]).add_to(folium.Map()).get_root().save("map.html")
    assert "48.85" in Path("map.html").read_text()


def check_spreadsheets():
    import openpyxl
    import pandas as pd

    for engine in ("xlsxwriter", "openpyxl"):
        pd.DataFrame({"a": [7]}).to_excel("book.xlsx", engine=engine, index=False)
        assert openpyxl.load_workbook("book.xlsx").active["A2"].value == pd.read_excel("book.xlsx")["a"][0] == 7


def check_word_to_pdf():
    import docx
    import docx2pdf

    document = docx.Document()
    document.add_paragraph("Quarterly report")
    document.save("report.docx")
    docx2pdf.convert("report.docx")
    docx2pdf.convert(".", "all")
    assert "Quarterly report" in pdf_text("report.pdf") == pdf_text("all/report.pdf")


def check_powerpoint():
    from pptx import Presentation

    deck = Presentation()
    deck.slides.add_slide(deck.slide_layouts[0]).shapes.title.text = "Plan"
    deck.save("deck.pptx")
    assert Presentation("deck.pptx").slides[0].shapes.title.text == "Plan"


def check_reportlab_and_tabula():
    import tabula
    from reportlab.platypus import SimpleDocTemplate, Table

    table = Table([["city", "sales"], ["Oslo", "12"], ["Lima", "30"]], style=[("GRID", (0, 0), (-1, -1), 1, "black")])
    SimpleDocTemplate("table.pdf").build([table])
    assert tabula.read_pdf("table.pdf", pages=1, lattice=True)[0]["sales"].sum() == 42


def check_fpdf_and_pypdf2():
    from fpdf import FPDF
    from PyPDF2 import PdfReader

    pdf = FPDF()
    pdf.add_page()
    pdf.add_font("DejaVu", "", "/usr/share/fonts/truetype/dejavu/DejaVuSans.ttf", uni=True)
    for font, words in (("Arial", "Invoice"), ("DejaVu", "Привет")):
        pdf.set_font(font, size=12)
        pdf.cell(40, 10, words)
    text = PdfReader(io.BytesIO(pdf.output(dest="S").encode("latin-1"))).pages[0].extract_text()
    assert "Invoice" in text and "Привет" in text


def check_pillow_and_ocr():
    import pytesseract
    from PIL import Image, ImageDraw, ImageFont

    picture = Image.new("RGB", (500, 100), "white")
    ImageDraw.Draw(picture).text((20, 20), "Total 4217", "black", ImageFont.truetype("DejaVuSans.ttf", 48))
    assert pytesseract.image_to_string(picture).strip() == "Total 4217"


def check_markup():
    import html2text
    import xmltodict
    import yaml
    from bs4 import BeautifulSoup
    from lxml import etree

    page = "<p><b>bold</b></p>"
    assert xmltodict.parse(page) == yaml.safe_load("p: {b: bold}")
    assert html2text.html2text(page).strip() == "**bold**"
    assert etree.fromstring(page).xpath("b/text()") == [BeautifulSoup(page, "lxml").b.text]


def check_requests_and_urllib3():
    import requests
    import urllib3

    url = serve(lambda method, path, body: json.dumps(path).encode())
    assert (requests.get(f"{url}/a").json(), urllib3.request("GET", f"{url}/b").json()) == ("/a", "/b")


def check_prophet():
    import logging

    import pandas as pd
    from prophet import Prophet

    logging.disable(logging.INFO)
    model = Prophet().fit(pd.DataFrame({"ds": pd.date_range("2024-01-01", periods=60), "y": range(60)}))
    assert abs(model.predict(model.make_future_dataframe(10))["yhat"].iloc[-1] - 69) < 2


def check_pytrends():
    from pytrends import request

    widgets = {"widgets": [{"id": "TIMESERIES", "request": {}, "token": "t"}]}
    series = {"default": {"timelineData": [{"time": "1700000000", "value": [42], "isPartial": False}]}}
    answers = {"POST": ")]}'" + json.dumps(widgets), "GET": ")]}'," + json.dumps(series)}
    url = serve(lambda method, path, body: answers[method].encode())
    request.BASE_TRENDS_URL = request.TrendReq.GENERAL_URL = request.TrendReq.INTEREST_OVER_TIME_URL = url
    trends = request.TrendReq(retries=2, backoff_factor=0.1)
    trends.build_payload(["tomato"])
    assert trends.interest_over_time()["tomato"].tolist() == [42]


def check_cryptography():
    from cryptography.fernet import Fernet

    cipher = Fernet(Fernet.generate_key())
    assert cipher.decrypt(cipher.encrypt(b"words")) == b"words"


def check_pydantic():
    import pydantic

    assert pydantic.create_model("Order", count=(int, ...))(count="3").count == 3


def check_cmake():
    Path("CMakeLists.txt").write_text("cmake_minimum_required(VERSION 3.20)\nproject(a)\nadd_executable(a a.cpp)")
    Path("a.cpp").write_text("#include <iostream>\nint main() { std::cout << 6 * 7; }")
    subprocess.run("cmake -B /tmp/build . && cmake --build /tmp/build", shell=True, check=True)
    assert subprocess.check_output("/tmp/build/a") == b"42"


def check_replicate():
    import replicate

    def predict(method, path, body):
        fields = dict.fromkeys(["logs", "error", "metrics", "created_at", "started_at", "completed_at", "urls"])
        output = json.loads(body)["input"]["prompt"].upper()
        fields.update(id="p", model="a/b", version="v", status="succeeded", input={}, output=output)
        return json.dumps(fields).encode()

    assert replicate.Client("token", base_url=serve(predict)).run("a/b", input={"prompt": "hi"}) == "HI"


def check_uploaded_tables():
    import duckdb
    import pandas as pd

    frame = pd.DataFrame({"name": ["é"], "count": [7]})
    frame.to_parquet("a.parquet")
    frame.to_excel("a.ods", index=False)
    subprocess.run(["soffice", "--headless", "--convert-to", "xls", "a.ods"], check=True)
    for read in (pd.read_parquet("a.parquet"), pd.read_excel("a.ods"), pd.read_excel("a.xls")):
        assert read.equals(frame)
    assert duckdb.sql("select sum(count) from 'a.parquet'").fetchone() == (7,)


def check_a_converted_workbook_has_its_formulas_calculated():
    import xlsxwriter

    with xlsxwriter.Workbook("sums.xlsx") as book:
        book.add_worksheet().write_row(0, 0, [20, 22, "=A1+B1"])
    subprocess.run(["soffice", "--headless", "--convert-to", "csv", "sums.xlsx"], check=True)
    assert Path("sums.csv").read_text() == "20,22,42\n"


def check_protected_pdfs():
    import pdf2image
    import pdfplumber
    import pypdf
    import PyPDF2
    from reportlab.pdfgen.canvas import Canvas

    page = Canvas("plain.pdf")
    page.drawString(50, 700, "Statement")
    page.save()
    writer = pypdf.PdfWriter(clone_from="plain.pdf")
    writer.encrypt("", "owner", algorithm="AES-256")
    writer.write("protected.pdf")
    for open_pdf in (pypdf.PdfReader, PyPDF2.PdfReader, pdfplumber.open):
        assert "Statement" in open_pdf("protected.pdf").pages[0].extract_text()
    assert len(pdf2image.convert_from_path("protected.pdf", dpi=20)) == 1


def check_fpdf_in_old_and_new_spellings():
    from fpdf import FPDF, XPos, YPos

    pdf = FPDF()
    pdf.add_page()
    pdf.set_font("Arial", "B", 12)
    pdf.cell(0, 10, txt="It’s 5 € – net", ln=True)
    pdf.cell(text="New", new_x=XPos.LMARGIN, new_y=YPos.NEXT)
    pdf.multi_cell(0, 10, "Łódź ≥ 3")
    pdf.multi_cell(0, 10, "東京 ✓")
    pdf.output("a.pdf", "F")
    assert pdf_text("a.pdf").split() == "It’s 5 € – net New Łódź ≥ 3 東京 ✓".split()


def check_other_scripts_and_locales():
    import locale

    import matplotlib.pyplot as plt
    import pytesseract

    # A missing glyph would warn on stderr.
    plt.title("📈 ยอดขาย बिक्री")
    plt.savefig("chart.png")
    for name in ("de_DE.UTF-8", "de_DE"):
        locale.setlocale(locale.LC_ALL, name)
        assert locale.format_string("%.1f", 1234.5, grouping=True) == "1.234,5"
    assert {"chi_sim", "deu", "spa"} <= set(pytesseract.get_languages())


def check_maths_graphs_and_boosting():
    import networkx
    import sympy
    import xgboost

    assert sympy.integrate(2 * sympy.Symbol("x"), (sympy.Symbol("x"), 0, 3)) == 9
    assert networkx.shortest_path(networkx.path_graph(3), 0, 2) == [0, 1, 2]
    assert list(xgboost.XGBClassifier(n_estimators=5).fit([[0], [1]] * 20, [0, 1] * 20).predict([[0], [1]])) == [0, 1]


def check_programs():
    script = """
        echo '{"a": 4}' > a.json && zip -q a.zip a.json && unzip -p a.zip | jq .a && file -b --mime-type a.zip
        sqlite3 :memory: 'select 6 * 7' && curl -s "file://$PWD/a.json" && git hash-object a.json | wc -c
    """
    printed = subprocess.check_output(script, shell=True, text=True)
    assert printed.splitlines() == ["4", "application/zip", "42", '{"a": 4}', "41"]


def check_matplotlibs_older_names():
    import matplotlib.pyplot as plt

    plt.style.use("seaborn-whitegrid")
    assert plt.cm.get_cmap("viridis", 3).N == 3
    for owner in (plt, plt.figure().gca()):
        owner.boxplot([[1, 2, 3]], labels=["old"])
    assert plt.gca().get_xticklabels()[0].get_text() == "old"


def check_pages_diagrams_and_codes():
    import graphviz
    import qrcode
    import weasyprint

    weasyprint.HTML(string="<h1>Minutes</h1>").write_pdf("page.pdf")
    diagram = graphviz.Source("digraph { start -> end }").render("diagram", format="pdf")
    assert "Minutes" in pdf_text("page.pdf") and "start" in pdf_text(diagram)
    qrcode.make("text").save("code.png")
    assert colours("code.png") == 2
