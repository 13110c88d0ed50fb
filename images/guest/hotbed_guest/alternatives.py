"""Finds what the environment has in place of a module, a locale or an OCR language that the code missed."""

from __future__ import annotations

import glob
import importlib.util
import os

# Modules that agents commonly try, and those that do the same job.
_SAME_JOB = {
    "fitz pymupdf pymupdf4llm pikepdf pdftotext pdfrw": "pdfplumber pypdf pypdfium2",
    "camelot": "pdfplumber tabula",
    "pdfkit xhtml2pdf borb": "weasyprint reportlab fpdf",
    "fuzzywuzzy thefuzz Levenshtein": "rapidfuzz",
    "cv2 skimage imageio wand": "PIL scipy",
    "easyocr paddleocr": "pytesseract",
    "polars dask pyspark modin vaex": "pandas duckdb",
    "fastparquet": "pyarrow",
    "torch tensorflow keras jax": "sklearn",
    "lightgbm catboost": "xgboost sklearn",
    "pmdarima sktime darts neuralprophet": "statsmodels prophet",
    "pingouin": "scipy statsmodels",
    "pulp ortools cvxpy pyomo": "scipy",
    "altair bokeh plotnine pygal": "matplotlib seaborn plotly",
    "pydot pygraphviz igraph": "graphviz networkx",
    "xlwt xlwings win32com": "openpyxl xlsxwriter",
    "docx2txt mammoth docxtpl": "docx",
    "aiohttp": "httpx requests",
    "prettytable rich": "tabulate",
    "markdown2 mistune": "markdown",
}


def for_module(name: str) -> list[str]:
    others = [other for tried, others in _SAME_JOB.items() if name in tried.split() for other in others.split()]
    return list(filter(importlib.util.find_spec, others))


def locales() -> list[str]:
    return [f"{name}.UTF-8" for name in _stems("/usr/lib/locale/*.utf8")]


def ocr_languages() -> list[str]:
    return [name for name in _stems("/usr/share/tesseract-ocr/*/tessdata/*.traineddata") if name != "osd"]


def _stems(pattern: str) -> list[str]:
    return sorted(os.path.basename(path).partition(".")[0] for path in glob.glob(pattern))
