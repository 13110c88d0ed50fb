"""Draws some pages of the run's input as PNG outputs. The input is a PDF, or a document that LibreOffice opens."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pypdfium2

PAGES_AT_ONCE = 4
LONGEST_SIDE = 1400

(document,) = Path(os.environ["INPUT_DIR"]).iterdir()
if document.suffix != ".pdf":
    folder = tempfile.mkdtemp()
    subprocess.run(["soffice", "--headless", "--convert-to", "pdf", "--outdir", folder, document], capture_output=True)
    document = Path(folder, f"{document.stem}.pdf")
    if not document.exists():
        sys.exit("LibreOffice cannot open this file.")

pages = pypdfium2.PdfDocument(document)
first = int(os.environ["FIRST_PAGE"])
last = min(first + PAGES_AT_ONCE - 1, len(pages))
if first > last:
    sys.exit(f"The document has {len(pages)} pages.")
for number in range(first, last + 1):
    page = pages[number - 1]
    page.render(scale=LONGEST_SIDE / max(page.get_size())).to_pil().save(f"page-{number:04}.png")
print(f"Pages {first} to {last} of {len(pages)}." + (f" Go on with page {last + 1}." if last < len(pages) else ""))
