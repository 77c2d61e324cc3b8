"""Runs the checks of tests/npm/browser.js in the real Chromium."""
import json
import shutil
import subprocess

from .squall import ROOT

# It would end an element, an attribute, a comment, a Lua string and a label.
HOSTILE = """</script><img src=x onerror="window.harmed=1">'\\ ]] --> & é"""


def browse(check, url, *arguments):
    """Returns what the check printed, as JSON."""
    chromium = shutil.which("chromium")
    assert chromium, "chromium is not on the PATH"
    done = subprocess.run(["node", ROOT / "tests/npm/browser.js", chromium, check, url, *arguments],
                          capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout or "null")
