"""How an admin signs in, sets things up and tries them."""

import re

import httpx
from playwright.sync_api import expect

from .support import SALES, fill, go, picture, press, save

CHART = """import os
import matplotlib.pyplot as plt
import pandas as pd

sales = pd.read_csv(os.environ["INPUT_DIR"] + "/sales.csv")
totals = sales.groupby("region")["amount"].sum()
totals.to_csv("totals.csv")

# The figure is kept as a PNG.
totals.plot.bar(figsize=(6, 2.6), rot=0, xlabel="")
plt.show()
print(f"{len(sales)} sales in {len(totals)} regions")
"""
TEAM = """
{kind: Environment, name: geo, description: Shapefiles and maps., extends: default, file_types: [shp]}
---
{kind: Module, name: helpers.py, code: "def double(n):\\n    return 2 * n\\n"}
---
kind: Snippet
name: top
description: The largest customers.
mode: function
parameters: {region: {type: string, enum: [north, south]}, count: {type: integer, default: 5, description: How many}}
code: return [<<region>>] * <<count>>
---
{kind: Agent, name: analyst, description: Answers questions on sales., environments: [geo], snippets: [top]}
---
{kind: Hook, name: guard, event: PreToolUse, matcher: ^Bash$, language: bash, code: "echo 'not here' >&2; exit 2"}
---
kind: Action
name: orders
event: webhook
code: "async def handle(event, ctx):\\n    ctx.audit('order', event.payload)"
"""


def test_an_environment_is_created_built_assigned_run_and_its_output_downloaded(page, service):
    page.get_by_role("link", name="secrets").click()
    fill(page, Name="MAPS_KEY", Value="never-shown")
    save(page, "Set secret")
    go(page, "new/environments")
    fill(page, Name="small", Description="Little things.", Libraries="six==1.17.0", Memory="256MB")
    page.get_by_label("MAPS_KEY").select_option("As a variable")
    save(page, "Create environment")
    press(page, "Build")
    expect(page.locator(".log")).to_contain_text("Resolving the packages")
    expect(page.locator("#image")).to_contain_text(re.compile(r"Ready, [\d.]+ MB.*six==1.17.0", re.S))
    picture(page, "built")
    with page.expect_download() as download:
        page.get_by_role("link", name="Export YAML").click()
    assert service.ask("apply", str(download.value.path()))["changes"][0]["action"] == "unchanged"

    go(page, "new/agents")
    fill(page, Name="analyst")
    page.get_by_label("small").check()
    save(page, "Create agent")
    page.get_by_role("link", name="Make a token").click()
    press(page, "Make token")
    token = page.get_by_label("New token").input_value()
    picture(page, "token")
    request = {
        "environment": "small",
        "code": "import os, six; print(os.environ['MAPS_KEY']); open('é #1.txt', 'w').write(six.__version__)",
    }
    httpx.post(f"{service.url}/v1/runs", json=request, headers={"Authorization": f"Bearer {token}"}, timeout=120)
    for section in ("tokens", "secrets", "environments/small"):
        assert not re.search(f"{token}|never-shown", go(page, section).text())
    expect(page.locator("#image")).to_contain_text(re.compile(r"Warm sandboxes\s*1"))

    service.ask("run", "-c", "", "--env", "small")
    go(page, "runs")
    for label, choice in {"Agent": "analyst", "Status": "succeeded", "Environment": "small"}.items():
        page.get_by_label(label).select_option(choice)
    press(page, "Filter")
    page.wait_for_url("**agent=analyst**")
    page.locator("tbody th a").click()
    expect(page.locator(".outcome")).to_contain_text(re.compile(r"\[secret MAPS_KEY\].*of 256 MB", re.S))
    with page.expect_download() as download:
        page.get_by_role("link", name="é #1.txt").click()
    assert (download.value.suggested_filename, download.value.path().read_text()) == ("é #1.txt", "1.17.0")
    for query in ("status=failed", "environment=default", "chat=other"):
        assert "No run matches" in go(page, f"runs?{query}").text()


def test_an_error_stands_beside_its_field_and_an_edit_never_hides_another(page, open_page, service):
    go(page, "new/environments")
    typed = {"Name": "a b", "Description": "\n</textarea> é", "Libraries": "pandas=2", "Memory": "lots", "Cores": "x"}
    fill(page, **typed)
    press(page, "Create environment")
    for label in ("Name", "Libraries", "Memory", "Cores"):
        expect(page.get_by_label(label, exact=True)).to_have_accessible_description(re.compile(re.escape(typed[label])))
    assert {label: page.get_by_label(label, exact=True).input_value() for label in typed} == typed
    expect(page.get_by_label("Name", exact=True)).to_be_focused()
    picture(page, "errors")
    fill(page, Name="geo", Libraries="", Memory="", Cores="", Storage="99GB")
    press(page, "Create environment")
    expect(page.get_by_label("Storage", exact=True)).to_have_accessible_description(re.compile("above the ceiling"))
    fill(page, Storage="")
    save(page, "Create environment")

    other = open_page()
    go(other, "environments/geo")
    fill(other, Description="Theirs.")
    save(other)
    fill(page, Instructions="Mine.")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text(re.compile("Someone else changed.*Theirs", re.S))
    expect(page.get_by_label("Instructions")).to_have_value("Mine.")
    assert service.ask("env", "show", "geo")["instructions"] is None
    picture(page, "conflict")
    save(page)
    go(other, "new/environments")
    fill(other, Name="geo", Description="Again.")
    press(other, "Create environment")
    expect(other.get_by_label("Name", exact=True)).to_have_accessible_description(re.compile("exists already"))
    press(page, "Delete")
    expect(page.get_by_role("status")).to_have_text("Deleted.")
    assert [environment["name"] for environment in service.ask("env", "list")] == ["default"]


def test_a_function_is_written_with_an_uploaded_module_and_tried(page, service):
    go(page, "modules")
    for code, said in (
        ("def double(n:", "helpers.py:1: syntax error"),
        ("def double(n):\r\n    return 2 * n\r\n", "Saved"),
    ):
        file = {"name": "helpers.py", "mimeType": "text/x-python", "buffer": code.encode("utf-16")}
        page.get_by_label("Python files").set_input_files(file)
        press(page, "Upload")
        expect(page.locator("main")).to_contain_text(said, ignore_case=True)

    go(page, "new/snippets")
    fill(page, Code="import helpers\nreturn helpers.double(<<n>>), <<word>>")
    page.locator(".editor").get_by_label("Name", exact=True).first.fill("twice")
    expect(page.locator(".coloured .keyword")).to_have_text(["import", "return"])
    page.get_by_text("Secrets and modules").click()
    page.get_by_label("helpers.py").check()
    for name, kind, default in (("n", "integer", ""), ("word", "string", "7")):
        row = page.locator(".parameter").last
        row.get_by_label("Name").fill(name)
        row.get_by_label("Type").select_option(kind)
        row.get_by_label("Default").fill(default)
        press(page, "Add a parameter")
    page.get_by_label("Mode").select_option("script")
    press(page, "Create snippet")
    expect(page.get_by_label("Code", exact=True)).to_have_accessible_description(re.compile("Line 2: .*return"))
    page.get_by_label("Mode").select_option("function")
    save(page, "Create snippet")

    page.locator("#try-n").fill("many")
    press(page, "Run")
    expect(page.locator("#try-n + .error")).to_contain_text("integer")
    page.locator("#try-n").fill("21")
    press(page, "Run")
    expect(page.locator(".outcome")).to_contain_text(re.compile(r'succeeded.*42,\s+"7"', re.S))
    picture(page, "tried")


def test_a_hook_and_an_action_are_written_tested_and_followed(page, service):
    go(page, "new/hooks")
    page.get_by_label("Event", exact=True).select_option("UserPromptSubmit")
    expect(page.locator(".passes:visible")).to_contain_text("message")
    expect(page.get_by_label("Matcher")).to_be_hidden()
    fill(page, Name="polite", Code='jq "{message: (.message + env.TAIL)}"', Variables="TAIL: 1.10")
    save(page, "Create hook")
    fill(page, Sample_event='{"message": "v"}')
    press(page, "Test")
    expect(page.locator(".outcome")).to_contain_text('"message": "v1.10"')

    go(page, "new/actions")
    page.get_by_label("Channel").select_option("inbound")
    expect(page.locator(".passes:visible")).to_contain_text("payload.subject")
    fill(page, Name="mail", Code="async function handle(event, ctx) { ctx.audit('seen', event.payload.subject) }")
    save(page, "Create action")
    service.ask("event", "fire", "email", stdin=b'{"subject": "<b>Hello</b>"}')
    while service.ask("action", "calls", "mail")[0]["status"] in ("queued", "running"):
        page.wait_for_timeout(100)
    page.reload()
    expect(page.locator(".call")).to_contain_text(re.compile('succeeded.*seen "<b>Hello</b>"', re.S))


def test_saving_an_untouched_form_changes_nothing(page, service):
    service.apply(r"""
{kind: Hook, name: shebang, event: Stop, code: "#!/usr/bin/env python3\nprint('{}')\n"}
---
{kind: Hook, name: address, event: Stop, url: "http://127.0.0.1:9/x", signing_secret: KEY}
---
{kind: Module, name: z.py, code: "a = 1\r\n"}
---
{kind: Module, name: a.py, code: "a = 1"}
---
kind: Snippet
name: s
mode: function
code: return <<v>>
modules: [z.py, a.py]
secrets: [Z, {name: A, file: true}]
parameters: {v: {description: "two\nlines"}}
""")
    for kind, name in (("hook", "shebang"), ("hook", "address"), ("module", "z.py"), ("snippet", "s")):
        before = service.ask(kind, "show", name)
        go(page, f"{kind}s/{name}")
        save(page)
        assert service.ask(kind, "show", name) == before
    assert go(page, "new/nothing").status == 404


def test_the_playground_chooses_streams_and_cancels_by_keyboard(page, service):
    service.apply(TEAM)
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Skip to the content")).to_be_focused()
    for key in ("Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    page.wait_for_url("**/playground")
    for key in ("Tab", "Enter", "Tab"):
        page.keyboard.press(key)
    page.keyboard.type("draw roads.shp\n")
    expect(page.locator("#selection")).to_contain_text(re.compile("geo wins.*shp"))
    for key in ("Tab", "Tab", "Tab", "Control+a"):
        page.keyboard.press(key)
    page.keyboard.type("import time\nfor n in range(900):\nprint('tick', n); time.sleep(1)")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".log")).to_contain_text("tick 0")
    for key in ("Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".outcome")).to_contain_text(re.compile("cancelled in geo.*tick 0", re.S))


def test_every_page_says_what_to_do_when_empty_and_fits_a_phone(page, open_page, service):
    sections = [link.get_attribute("href").rpartition("/")[2] for link in page.locator(".side nav a").all()]
    for section in sections:
        go(page, section)
        picture(page, f"empty-{section}")
        assert page.locator(".empty").count() == (section not in ("playground", "environments")), section

    service.apply(TEAM)
    service.ask("secret", "set", "MAPS_KEY", stdin=b"never-shown")
    service.token("--agent", "analyst", "--note", "The sales chat")
    service.ask("event", "fire", "PreToolUse", stdin=b'{"tool_name": "Bash"}')
    service.ask("event", "fire", "webhook", stdin=b'{"id": 7}')
    go(page, "playground")
    for code, status in (("1 / 0", "failed"), (CHART, "succeeded")):
        fill(page, Code=code)
        page.get_by_label("Input files").set_input_files(SALES)
        press(page, "Run")
        expect(page.locator(".badge")).to_have_text(status)
    expect(page.locator(".outcome tbody tr")).to_have_text(["east385", "north759", "south630"])
    expect(page.locator("figure img")).to_have_js_property("complete", True)
    assert page.locator("figure img").evaluate("image => image.naturalWidth") > 300
    picture(page, "playground-used")
    run = page.get_by_role("link", name="Open the run").get_attribute("href").removeprefix("/w/default/")
    go(page, "overview")
    expect(page.locator(".figures dd")).to_contain_text(["2", "1"])

    details = [
        "environments/geo",
        "snippets/top",
        "modules/helpers.py",
        "agents/analyst",
        "hooks/guard",
        "actions/orders",
    ]
    phone, colours = open_page(viewport={"width": 360, "height": 740}, color_scheme="dark"), set()
    for path in (*sections, *details, run, "environments/default", "new/hooks", "snippets/gone"):
        for name, shown in (("wide", page), ("phone", phone)):
            assert go(shown, path).status == (404 if "gone" in path else 200), path
            picture(shown, f"{name}-{'run' if path == run else path.replace('/', '-')}")
            assert shown.evaluate("document.documentElement.scrollWidth <= innerWidth"), path
            controls = shown.locator("input:not([type=hidden]), select, textarea")
            assert controls.evaluate_all("all => all.every(one => one.labels.length || one.ariaLabel)"), path
            colours.add(shown.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(colours) == 2


def test_nothing_that_a_run_produces_acts_in_the_page(page, service):
    script = "<script>alert(1)</script><img src=x onerror=alert(2)>"
    svg = "<svg xmlns='http://www.w3.org/2000/svg' width='9' height='9'><script>alert(3)</script></svg>"
    files = {
        "a.html": script,
        "a.svg": svg,
        "a.csv": f"{script}\n{script}",
        "a.js": "alert(4)",
        "empty.csv": "",
        '"><i>.png': svg,
    }
    go(page, "playground")
    fill(page, Code=f"for name, text in {files!r}.items(): open(name, 'w').write(text)\nprint({script!r})\n{script!r}")
    press(page, "Run")
    page.get_by_role("link", name="Open the run").click()
    page.wait_for_url("**/runs/*")
    expect(page.locator(".outcome")).to_contain_text(script)
    assert page.locator("main script, main i, main [onerror]").count() == 0
    for link in page.locator(".files a").evaluate_all("all => all.map(link => link.href)"):
        headers = page.request.get(link).headers
        assert (
            headers["content-security-policy"].startswith("sandbox;") and headers["x-content-type-options"] == "nosniff"
        )
        assert headers["content-disposition"].startswith("attachment") and not headers["content-type"].startswith(
            "text"
        )
        with page.expect_download():
            page.evaluate("link => { location = link }", link)


def test_only_an_admins_token_signs_in_and_no_other_site_can_use_the_cookie(open_page, service):
    service.apply("{kind: Agent, name: a}")
    page, admin = open_page(), service.ask("token", "create", "--admin")
    press(page, "Sign out")
    page.wait_for_url("**/sign-in")
    page.goto(service.url)
    picture(page, "sign-in")
    for token, said in (("hb_00", "not known"), (service.token("--agent", "a"), "takes the role admin")):
        fill(page, Token=token)
        press(page, "Sign in")
        expect(page.get_by_role("alert")).to_contain_text(said)
    fill(page, Token=admin["token"])
    press(page, "Sign in")
    page.wait_for_url("**/overview")
    [cookie], csrf = page.context.cookies(), page.locator("body").get_attribute("data-csrf")
    assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Strict") and admin["token"] not in cookie["value"]

    holder = httpx.Client(base_url=service.url, cookies={cookie["name"]: cookie["value"]})

    def delete(token, **headers):
        return holder.post("/w/default/agents/a/delete", files={"csrf": (None, token)}, headers=headers).status_code

    assert "script-src 'self';" in holder.get("/w/default/agents").headers["content-security-policy"]
    assert [
        delete("guess"),
        delete(csrf, origin="http://127.0.0.1:1"),
        delete(csrf, **{"sec-fetch-site": "same-site"}),
    ] == [403] * 3
    assert [holder.get("/v1/agents", headers={"x-csrf-token": token}).status_code for token in ("", csrf)] == [401, 200]
    assert holder.get("/w/other/agents").status_code == 403
    assert delete(csrf) == 303
    assert service.ask("audit")[0]["token"] == admin["id"]
    service.ask("token", "revoke", admin["id"])
    assert holder.get("/w/default/agents").headers["location"] == "/sign-in"
    link = service.ask("console")["url"]
    assert [httpx.get(link).status_code for _ in range(2)] == [200, 401]
