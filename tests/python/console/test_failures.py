"""How an admin finds out what agents did, and why their runs failed."""

import re

import nbformat
import pytest
from hotbed import Hotbed, HotbedError
from playwright.sync_api import expect

from .support import SALES, fill, go, picture, press

STEPS = [
    "import pandas as pd\nsales = pd.read_csv('sales.csv')\nsales.assign(note='<i>x</i>')",
    "sales.groupby('region').amount.sum().plot.bar(figsize=(6, 2.4), rot=0, xlabel='')\nNone",
    "def share(region):\n    rows = sales[sales.region == region]\n    return rows.amout.sum() / sales.amount.sum()\n\n"
    "print('Working out the share of the north')\nshare('north')",
    "import os; os.system('rm -rf old')",
]
GUARD = """{kind: Hook, name: no-removals, event: PreToolUse, language: bash,
  code: "if grep -q 'rm -rf'; then echo 'Nothing may be removed.' >&2; exit 2; fi"}"""


def test_an_admin_gets_from_a_failure_to_its_line_its_chat_and_a_second_try(page, open_page, service):
    service.apply(f"{{kind: Agent, name: analyst}}\n---\n{GUARD}")
    with Hotbed(service.url, token=service.token("--agent", "analyst")) as agent:
        inputs = {"sales.csv": agent.upload(SALES["buffer"]), "notes/a.txt": b"not stored"}
        runs = [agent.run(code, chat="monday", keep_state=True, inputs=inputs) for code in STEPS]
        assert [run.inputs[1].size for run in runs] == [10, 10, 10, None]
        with pytest.raises(HotbedError):
            agent.run("1", environment="geo")

    go(page, "overview")
    page.get_by_role("link", name="AttributeError").click()
    expect(page.locator(".headline")).to_have_text([re.compile("AttributeError: .*amout")])
    fill(page, Until="2020-01-01T00:00")
    press(page, "Filter")
    expect(page.get_by_text("No run matches")).to_be_visible()
    expect(page.get_by_label("Until")).to_have_value("2020-01-01T00:00")
    go(page, "runs?search=amout")
    page.locator("tbody th a").click()
    expect(page.locator(".numbers mark")).to_have_text("3")
    run = page.url.partition("/w/default/")[2]

    page.get_by_role("link", name="monday").click()
    steps = page.locator(".step")
    expect(steps.nth(0).locator("tbody tr").first).to_have_text("north750<i>x</i>")
    expect(steps.nth(1).locator("figure img")).to_be_visible()
    expect(steps.nth(3)).to_contain_text(re.compile("Denied by the hook no-removals.*Nothing may be removed", re.S))
    with page.expect_download() as download:
        page.get_by_role("link", name="Download as a notebook").click()
    notebook = nbformat.read(download.value.path(), as_version=4)
    nbformat.validate(notebook)
    assert [cell.source for cell in notebook.cells] == STEPS
    table, chart, failure = (cell.outputs[place] for cell, place in zip(notebook.cells, (0, 0, -1), strict=False))
    assert "&lt;i&gt;" in table.data["text/html"] and "image/png" in chart.data and failure.ename == "AttributeError"

    phone = open_page(viewport={"width": 360, "height": 740}, color_scheme="dark")
    for path in (run, "chats/monday", "runs", "overview", "sessions", "refusals", "audit"):
        for name, shown in (("wide", page), ("phone", phone)):
            go(shown, path)
            picture(shown, f"used-{name}-{'run' if path == run else path.replace('/', '-')}")
            assert shown.evaluate("document.documentElement.scrollWidth <= innerWidth"), path
    assert "No environment <code>geo</code>" in go(page, "refusals").text()
    assert re.search("create hook <b>no-removals", go(page, "audit").text())

    go(page, run)
    page.get_by_role("link", name="Open in the playground").click()
    expect(page.get_by_label("sales.csv")).to_be_checked()
    expect(page.locator("[data-needed]")).to_contain_text("notes/a.txt")
    page.get_by_label("Input files").set_input_files({"name": "a.txt", "mimeType": "text/plain", "buffer": b"again"})
    fill(page, Code="print(open('sales.csv').readline().strip(), open('notes/a.txt').read())")
    press(page, "Run")
    expect(page.locator(".outcome")).to_contain_text("region,amount again")


def test_sessions_are_forked_and_closed_and_a_workspace_is_chosen_from_a_list(page, service):
    service.apply("{kind: Agent, name: a}\n---\n{kind: Workspace, name: other}")
    with Hotbed(service.url, token=service.token("--agent", "a")) as agent:
        agent.run("x = 42", chat="first", keep_state=True, memory="256MB")
        go(page, "sessions")
        fill(page, The_chat_of_the_fork="second")
        press(page, "Fork")
        expect(page.locator("tbody .badge")).to_have_text(["awake", "asleep"])
        page.get_by_role("button", name="Close").first.click()
        expect(page.locator("tbody th")).to_have_text(["second"])
        woken = agent.run("x", chat="second", keep_state=True)
        assert woken.value == 42
        go(page, f"runs/{woken.id}")
        expect(page.get_by_text("Variables and files are back")).to_be_visible()
    page.get_by_label("Workspace", exact=True).select_option("other")
    press(page, "Go")
    page.wait_for_url("**/w/other/overview")


def test_a_missing_library_is_added_only_under_a_name_that_the_admin_has_confirmed(page, service):
    service.apply("{kind: Environment, name: bare, description: Nothing., install: [six]}")
    with Hotbed(service.url, token=service.token("--admin")) as admin:
        for code in ("import yaml", "import made_up", "%pip install -q six"):
            admin.run(code, environment="bare")
    go(page, "libraries")
    expect(page.locator("tbody th")).to_have_text(["made_up", "yaml", "six"])
    picture(page, "libraries")
    page.get_by_role("link", name="Add…").first.click()
    expect(page.get_by_label("Python package")).to_have_value("")
    go(page, "libraries/add?kind=missing_module&environment=bare&name=yaml")
    expect(page.get_by_label("Python package")).to_have_value("pyyaml")
    press(page, "Add, build and verify")
    expect(page.locator(".notice.good")).to_contain_text("bare has it now")
    picture(page, "added")
    assert service.ask("run", "--env", "bare", "-c", "import yaml")["status"] == "succeeded"


def test_documents_are_previewed_by_a_sandbox_that_leaves_no_record(page, service):
    code = """
import docx, fpdf
document = docx.Document(); document.add_heading("Sales"); document.save("a.docx")
pdf = fpdf.FPDF(); [pdf.add_page() for _ in range(2)]; pdf.output("b.pdf")
open("c.pdf", "w").write("<script>alert(1)</script>")"""
    run = service.ask("run", "-c", code)
    go(page, f"runs/{run['id']}")
    word, pdf, broken = page.locator(".document").all()
    expect(word.locator("img")).to_have_count(1)
    assert word.locator("img").evaluate("image => image.decode().then(() => image.naturalHeight)") == 1400
    for document in (pdf, broken):
        document.get_by_role("button", name="Preview").click()
    expect(pdf).to_contain_text("Pages 1 to 2 of 2")
    expect(broken).to_contain_text("Failed to load")
    picture(page, "previews")
    assert [listed["id"] for listed in service.ask("runs", "list")] == [run["id"]]
