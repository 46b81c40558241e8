"""A headless Chromium that can reach nothing but this machine."""

import shutil


def launch(playwright):
    """The system's, or else the one that scripts/test has had Playwright install."""
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
    return playwright.chromium.launch(executable_path=shutil.which("chromium"), args=offline)
