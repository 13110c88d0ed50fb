"""The last step of a build: makes installed libraries and programs work offline, on a read-only root."""

import importlib.util
import os
import py_compile
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

# The guest copies this folder into each run's HOME.
HOME_TEMPLATE = Path("/opt/hotbed/home")
# For Chinese, Japanese and Korean, for Hindi, for Thai and for emoji.
FALLBACK_FONTS = [
    "/usr/share/fonts/truetype/wqy/wqy-microhei.ttc",
    "/usr/share/fonts/truetype/lohit-devanagari/Lohit-Devanagari.ttf",
    "/usr/share/fonts/truetype/tlwg/Loma.ttf",
    "/usr/share/fonts/truetype/ancient-scripts/Symbola_hint.ttf",
]
OLD_BOXPLOT_LABELS = """

def _accept_labels(boxplot):
    @functools.wraps(boxplot)
    def wrapper(*arguments, **options):
        if "labels" in options:
            options["tick_labels"] = options.pop("labels")
        return boxplot(*arguments, **options)

    return wrapper


{function} = _accept_labels({function})
"""
OLD_GET_CMAP = """

def get_cmap(name=None, lut=None):
    colormap = mpl.colormaps.get_cmap(name)
    return colormap if lut is None else colormap.resampled(lut)
"""
LOCALES = "de_DE en_GB en_IN en_US es_ES fr_FR it_IT ja_JP ko_KR nl_NL pt_BR ru_RU zh_CN".split()
LIBREOFFICE = Path("/usr/lib/libreoffice")
ALWAYS_CALCULATE = """<?xml version="1.0"?>
<oor:data xmlns:oor="http://openoffice.org/2001/registry"><dependency file="main"/>
<oor:component-data oor:name="Calc" oor:package="org.openoffice.Office"><node oor:name="Formula"><node oor:name="Load">
<prop oor:name="OOXMLRecalcMode"><value>0</value></prop>
</node></node></oor:component-data></oor:data>
"""


def package_folder(name: str) -> "Path | None":
    spec = importlib.util.find_spec(name)
    return Path(spec.origin).parent if spec and spec.origin else None


def replace_text(path: Path, old: str, new: str) -> None:
    """Does nothing to a release that lacks `old`, or to an image that is already adapted."""
    source = path.read_bytes() if path.exists() else b""
    if old.encode() in source:
        path.write_bytes(source.replace(old.encode(), new.encode()))
        py_compile.compile(str(path), doraise=True)


def append_text(path: Path, text: str) -> None:
    with open(path, "a") as module:
        module.write(text)
    py_compile.compile(str(path), doraise=True)


def list_as_installed(folder: Path, name: str, version: str) -> None:
    """For a module that another distribution provides, so that `pip install` of its usual name succeeds."""
    if not any(metadata.distributions(name=name)):
        record = folder.with_name(f"{name}-{version}.dist-info")
        record.mkdir()
        (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        (record / "RECORD").write_text(f"{record.name}/METADATA,,\n{record.name}/RECORD,,\n")


def adapt_matplotlib(folder: Path) -> None:
    if fallbacks := list(filter(os.path.exists, FALLBACK_FONTS)):
        # Only `font.family` falls back glyph by glyph, and styles such as seaborn's overwrite that
        # setting, so the fallback goes where every family is resolved.
        replace_text(
            folder / "font_manager.py",
            "        return fpaths\n",
            f"        return [*fpaths, *{fallbacks!r}]\n",
        )
    # Models still use these names, which later releases have dropped.
    if "\ndef get_cmap(" not in (folder / "cm.py").read_text():
        append_text(folder / "cm.py", OLD_GET_CMAP)
    axes = (folder / "axes/_axes.py").read_text()
    if "tick_labels=None" in axes and "_accept_labels" not in axes:
        append_text(folder / "pyplot.py", OLD_BOXPLOT_LABELS.format(function="boxplot"))
        append_text(folder / "axes/_axes.py", OLD_BOXPLOT_LABELS.format(function="Axes.boxplot"))
    for style in (folder / "mpl-data/stylelib").glob("seaborn-v0_8*.mplstyle"):
        if not (old_name := style.with_name(style.name.replace("-v0_8", ""))).exists():
            shutil.copyfile(style, old_name)
    # Listing the fonts takes about a second, which no run should pay.
    listed = max((path.stat().st_mtime for path in HOME_TEMPLATE.rglob("fontlist-*.json")), default=0)
    sources = [folder / "font_manager.py", *Path("/usr/share/fonts").rglob("*/")]
    if any(path.stat().st_mtime > listed for path in sources):
        shutil.rmtree(HOME_TEMPLATE / ".cache/matplotlib", ignore_errors=True)
        home = {**os.environ, "HOME": str(HOME_TEMPLATE)}
        subprocess.run([sys.executable, "-c", "import matplotlib.font_manager"], env=home, check=True)


def adapt_fpdf(folder: Path) -> None:
    # In fpdf 1.7, add_font() would save a cache beside the font.
    replace_text(folder / "fpdf.py", "FPDF_CACHE_MODE = 0", "FPDF_CACHE_MODE = 1")
    if not (folder / "ttfonts.py").exists() and not (folder / "_compatibility.py").exists():
        shutil.copyfile(Path(__file__).with_name("fpdf_compatibility.py"), folder / "_compatibility.py")
        py_compile.compile(str(folder / "_compatibility.py"), doraise=True)
        append_text(folder / "__init__.py", "\nfrom . import _compatibility\n")
        list_as_installed(folder, "fpdf", "1.7.2")


def adapt_xgboost(folder: Path) -> None:
    for smaller_build in metadata.distributions(name="xgboost-cpu"):
        list_as_installed(folder, "xgboost", smaller_build.version)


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


def adapt_libreoffice() -> None:
    # Libraries save a formula with a result of 0, which LibreOffice would keep when it converts the workbook.
    (LIBREOFFICE / "share/registry/hotbed.xcd").write_text(ALWAYS_CALCULATE)
    # Without the program that finds its Java libraries, each start would warn that Java may not work.
    java_finder = LIBREOFFICE / "program/javaldx"
    if not java_finder.exists():
        java_finder.write_text("#!/bin/sh\necho\n")
        java_finder.chmod(0o755)


def compile_locale(name: str) -> None:
    folder = Path(f"/usr/lib/locale/{name}.utf8")
    if not folder.exists():
        subprocess.run(["localedef", "--inputfile", name, "--charmap", "UTF-8", str(folder)], check=True)
    if not folder.with_name(name).exists():
        folder.with_name(name).symlink_to(folder.name)


ADAPTERS = {
    "matplotlib": adapt_matplotlib,
    "fpdf": adapt_fpdf,
    "pytrends": adapt_pytrends,
    "plotly": adapt_plotly,
    "tabula": adapt_tabula,
    "docx2pdf": adapt_docx2pdf,
    "xgboost": adapt_xgboost,
}

if __name__ == "__main__":
    HOME_TEMPLATE.mkdir(parents=True, exist_ok=True)
    for package, adapt in ADAPTERS.items():
        if installed := package_folder(package):
            adapt(installed)
    if os.path.isdir("/usr/share/i18n/locales"):
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(compile_locale, LOCALES))
    if LIBREOFFICE.is_dir():
        adapt_libreoffice()
