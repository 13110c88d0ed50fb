"""The README and the guides, run as they are written. `pages.py` says what is done with each kind of block."""

import re
import socket
from pathlib import PurePath

import pytest
from conftest import REPOSITORY, serving
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from pages import ADDRESS, Block, blocks_of, matches, reading
from smolagents import ChatMessage, Model

PAGES = {path.name: path for path in [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/guides/*.md"))]}

# Every block that is not run: the page, how the block begins, and why. `None` stands for the whole page.
EXCUSED = {
    ("README.md", "scripts/setup"): "It installs hotbed, and runs this test.",
    ("tutorial.md", "scripts/setup"): "It installs hotbed and the client.",
    ("python.md", "pip install"): "It installs the client, which scripts/python-tools has done from its wheel.",
    ("ci.md", "# .github/workflows/"): "It needs GitHub's runners. The script that it calls is run.",
    ("installing.md", None): "It builds and installs hotbed itself.",
    ("operating.md", None): "It is about the host's own service, certificates and engine.",
    ("cluster.md", None): "It needs a cluster.",
}

CHART = "import pandas as pd\npd.read_csv('sales.csv').groupby('region')['amount'].sum().plot.bar()"


class LangChainModel(GenericFakeChatModel):
    def __init__(self):
        call = {"name": "run_code", "args": {"code": CHART}, "id": "1"}
        super().__init__(messages=iter([AIMessage("", tool_calls=[call]), "Done."]))

    def bind_tools(self, *_, **__):
        return self


class SmolagentsModel(Model):
    def generate(self, *_, **__):
        return ChatMessage(role="assistant", content=f"<code>\n{CHART}\nfinal_answer('Done.')\n</code>")


# The blocks for which the reader brings a `model`, and what stands in for it.
MODELS = {
    ("python.md", "from hotbed.langchain"): LangChainModel,
    ("python.md", "from hotbed.smolagents"): SmolagentsModel,
}


def entry_for(table, page, block):
    found = (value for (name, start), value in table.items() if name == page and block.text.startswith(start or ""))
    return next(found, None)


def blocks_to_run(page):
    return [block for block in blocks_of(PAGES[page].read_text()) if not entry_for(EXCUSED, page, block)]


@pytest.fixture(scope="module")
def built_images():
    """Those of `default` and of hooks. The pages do not show the log of a machine's first build."""
    with serving("") as service:
        service.ask("env", "build", "default")
        service.apply("{kind: Hook, name: first, event: Stop, language: bash, code: exit 0}")
        service.ask("hook", "test", "first")


@pytest.mark.usefixtures("built_images")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks_to_run(page)])
def test_a_page_works_as_it_is_written(page):
    blocks = blocks_to_run(page)
    if any(str(ADDRESS[1]) in block.text for block in blocks):
        # This fails if the port is taken, so that the page cannot call someone else's service.
        socket.create_server(ADDRESS).close()
    with reading() as reader:
        for block in blocks:
            print(f"{page}:{block.line}")
            if model := entry_for(MODELS, page, block):
                reader.names["model"] = model()
            reader.follow(block)


@pytest.mark.parametrize(("page", "start"), [key for key in [*EXCUSED, *MODELS] if key[1]])
def test_an_entry_of_the_tables_names_one_block(page, start):
    assert sum(block.text.startswith(start) for block in blocks_of(PAGES[page].read_text())) == 1


def test_a_file_that_a_page_saves_is_used_by_a_later_block():
    for page in PAGES:
        blocks = blocks_to_run(page)
        for index, block in enumerate(blocks):
            if block.file_name:
                path = PurePath(block.file_name)
                uses = [f" {path}", f" {path.parent}/", f"from {path.stem} import"]
                later = "".join(other.text for other in blocks[index + 1 :])
                assert any(use in later for use in uses), f"{page}:{block.line}"


def test_the_links_lead_to_files_and_headings():
    broken = []
    for page in [*PAGES.values(), REPOSITORY / "docs/README.md"]:
        for path, anchor in re.findall(r'(?:\]\(|src=")(?!https?:)([^)#"]*)#?([^)"]*)', page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("sh", "false\ntrue\n"),
        ("sh", "false | cat\n"),
        ("sh", "echo 41  # prints: 42\n"),
        ("console", "$ echo 41\n42\n"),
        ("console", "$ echo 42\n"),
        ("console", "$ echo 42; false\n42\n"),
        ("python", "print(41)  # prints: 42\n"),
        ("text", "hotbed runs list | erase ID\n"),
        ("text", "hotbed run [--envy NAME]\n"),
        ("text", "Some prose.\n"),
        ("toml", "a = 1\n"),
        ("", "hotbed status\n"),
    ],
)
def test_a_wrong_or_unknown_block_fails(language, text):
    with reading() as reader, pytest.raises(AssertionError):
        reader.follow(Block(1, language, text))


def test_blocks_are_found_in_lists_and_between_tildes():
    markdown = "1. A step:\n\n   ```sh\n   ls\n   ```\n\n~~~\n```\n~~~\n"
    assert blocks_of(markdown) == [Block(3, "sh", "ls\n"), Block(7, "", "```\n")]


def test_three_dots_stand_for_any_text():
    assert matches("a ... c\n...\n", "a  b\nc\nd")
    assert not matches("a ... c", "a b c d")
