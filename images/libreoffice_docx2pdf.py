"""docx2pdf's interface, with LibreOffice doing the work that it would ask of Microsoft Word."""

from __future__ import annotations

import argparse
import errno
import os
import shutil
import subprocess
import tempfile
from importlib.metadata import version
from pathlib import Path

__version__ = version("docx2pdf")


def convert(input_path: str | Path, output_path: str | Path | None = None, keep_active: bool = False) -> None:
    """Converts a document, or each document in a folder. By default the PDF lands beside its source."""
    source = Path(input_path).resolve()
    target = Path(output_path).resolve() if output_path else None
    if source.is_dir():
        for document in sorted(source.glob("[!~]*.doc*")):
            _convert_one(document, (target or source) / f"{document.stem}.pdf")
    elif target is None or target.is_dir():
        _convert_one(source, (target or source.parent) / f"{source.stem}.pdf")
    else:
        _convert_one(source, target)


def _convert_one(document: Path, pdf: Path) -> None:
    if not document.is_file():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(document))
    with tempfile.TemporaryDirectory() as work:
        # A profile of its own lets conversions run side by side.
        profile = f"-env:UserInstallation={Path(work, 'profile').as_uri()}"
        command = ["soffice", profile, "--headless", "--convert-to", "pdf", "--outdir", work, str(document)]
        outcome = subprocess.run(command, capture_output=True, text=True, check=False)
        converted = Path(work, f"{document.stem}.pdf")
        if not converted.exists():
            raise RuntimeError(f"LibreOffice could not convert {document}: {outcome.stderr.strip()}")
        pdf.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(converted, pdf)


def cli() -> None:
    parser = argparse.ArgumentParser(description=convert.__doc__)
    parser.add_argument("input")
    parser.add_argument("output", nargs="?")
    arguments = parser.parse_args()
    convert(arguments.input, arguments.output)
