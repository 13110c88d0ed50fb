"""What an admin does on a page. HOTBED_SCREENSHOTS names a folder for each page's picture."""

import os
import re

from playwright.sync_api import expect

SALES = {
    "name": "sales.csv",
    "mimeType": "text/csv",
    "buffer": b"region,amount\nnorth,750\nsouth,630\neast,385\nnorth,9",
}


def go(page, path):
    return page.goto(re.sub("/w/default/.*", f"/w/default/{path}", page.url))


def fill(page, **texts):
    for label, text in texts.items():
        page.get_by_label(label.replace("_", " "), exact=True).fill(text)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def save(page, button="Save"):
    press(page, button)
    expect(page.get_by_role("status")).to_have_text("Saved.")


def picture(page, name):
    if folder := os.environ.get("HOTBED_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png", full_page=True)
