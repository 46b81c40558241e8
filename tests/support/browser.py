"""A headless Chromium that can reach nothing but this machine, and an operator's moves in the page."""

import re
import shutil

from playwright.sync_api import expect

HOSTILE = '<img src=x onerror="document.title=1"><script>document.title=1</script>'
expect.set_options(timeout=30_000)


def launch(playwright):
    """The system's, or else the one that scripts/test has had Playwright install."""
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
    return playwright.chromium.launch(executable_path=shutil.which("chromium"), args=offline)


def link_of(node):
    return re.search(r"http://\S+token=\w+", node.console)[0]


def ask(page, question):
    page.get_by_label("Question", exact=True).fill(question)
    page.keyboard.press("Enter")


def watch(page, condition):
    page.get_by_label("Condition").fill(condition)
    page.keyboard.press("Enter")


def expect_loaded(images, *widths):
    expect(images).to_have_count(len(widths))
    for index, width in enumerate(widths):
        images.nth(index).scroll_into_view_if_needed()
        expect(images.nth(index)).to_have_js_property("naturalWidth", width)


def attach(page, name, data):
    page.locator("#photo").set_input_files({"name": name, "mimeType": "image/png", "buffer": data})


def show_view(page, name):
    page.locator("#views").get_by_role("button", name=name).click()


def change_state(page, change):
    """Has a function change each state that the page polls, in place. End it with `page.unroute_all`."""

    def reply(route):
        state = route.fetch().json()
        change(state)
        route.fulfill(json=state)

    page.route("**/api/state*", reply)
