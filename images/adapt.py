"""The last step of a build: makes installed libraries work offline, on a read-only root."""

import importlib.util
import os
import py_compile
import shutil
import subprocess
import sys
from pathlib import Path

# The guest copies this folder into each run's HOME.
HOME_TEMPLATE = Path("/opt/hotbed/home")
CJK_FONT = Path("/usr/share/fonts/truetype/wqy/wqy-microhei.ttc")


def package_folder(name: str) -> "Path | None":
    spec = importlib.util.find_spec(name)
    return Path(spec.origin).parent if spec and spec.origin else None


def replace_text(path: Path, old: str, new: str) -> None:
    """Does nothing to a release that lacks `old`, or to an image that is already adapted."""
    source = path.read_bytes() if path.exists() else b""
    if old.encode() in source:
        path.write_bytes(source.replace(old.encode(), new.encode()))
        py_compile.compile(str(path), doraise=True)


def adapt_matplotlib(folder: Path) -> None:
    if CJK_FONT.exists():
        # Only `font.family` falls back glyph by glyph, and styles such as seaborn's overwrite that
        # setting, so the fallback goes where every family is resolved.
        replace_text(
            folder / "font_manager.py",
            "        return fpaths\n",
            f"        return [*fpaths, self.findfont(FontProperties(fname={str(CJK_FONT)!r}))]\n",
        )
    # Listing the fonts takes about a second, which no run should pay.
    listed = max((path.stat().st_mtime for path in HOME_TEMPLATE.rglob("fontlist-*.json")), default=0)
    sources = [folder / "font_manager.py", *Path("/usr/share/fonts").rglob("*/")]
    if any(path.stat().st_mtime > listed for path in sources):
        shutil.rmtree(HOME_TEMPLATE / ".cache/matplotlib", ignore_errors=True)
        home = {**os.environ, "HOME": str(HOME_TEMPLATE)}
        subprocess.run([sys.executable, "-c", "import matplotlib.font_manager"], env=home, check=True)


def adapt_fpdf(folder: Path) -> None:
    # add_font() would save a cache beside the font.
    replace_text(folder / "fpdf.py", "FPDF_CACHE_MODE = 0", "FPDF_CACHE_MODE = 1")


def adapt_pytrends(folder: Path) -> None:
    # urllib3 2 renamed this keyword.
    replace_text(folder / "request.py", "method_whitelist=", "allowed_methods=")


def adapt_plotly(folder: Path) -> None:
    # The warning asks for an upgrade that no run can make.
    replace_text(folder / "io/_kaleido.py", "V0_DEPRECATION_WARNINGS = True", "V0_DEPRECATION_WARNINGS = False")


def adapt_tabula(folder: Path) -> None:
    # Each call would report on stderr that it starts Java, and that Java is listing its fonts.
    replace_text(folder / "io.py", "silent: Optional[bool] = None", "silent: Optional[bool] = True")
    if not package_folder("jpype"):
        replace_text(folder / "io.py", "force_subprocess: bool = False", "force_subprocess: bool = True")


def adapt_docx2pdf(folder: Path) -> None:
    # The library drives Microsoft Word, which Linux lacks.
    if shutil.which("soffice"):
        shutil.copyfile(Path(__file__).with_name("libreoffice_docx2pdf.py"), folder / "__init__.py")
        py_compile.compile(str(folder / "__init__.py"), doraise=True)


ADAPTERS = {
    "matplotlib": adapt_matplotlib,
    "fpdf": adapt_fpdf,
    "pytrends": adapt_pytrends,
    "plotly": adapt_plotly,
    "tabula": adapt_tabula,
    "docx2pdf": adapt_docx2pdf,
}

if __name__ == "__main__":
    HOME_TEMPLATE.mkdir(parents=True, exist_ok=True)
    for package, adapt in ADAPTERS.items():
        if installed := package_folder(package):
            adapt(installed)
