"""Runs the steps of tests/npm/browser.js in a real browser, which all of a module's tests share. It
is Chromium, unless SQUALL_BROWSER names Firefox's program."""
import atexit
import functools
import json
import os
import shutil
import subprocess

from .squall import ROOT

# It would end an element, an attribute, a comment, a Lua string and a label.
HOSTILE = """</script><img src=x onerror="window.harmed=1">'\\ ]] --> & é"""


@functools.cache
def driver():
    name = os.environ.get("SQUALL_BROWSER", "chromium")
    program = shutil.which(name)
    assert program, f"{name} is not on the PATH"
    process = subprocess.Popen(["node", ROOT / "tests/npm/browser.js", program], text=True,
                               stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    atexit.register(process.communicate)
    return process


def step(name, *arguments):
    """Takes one step in the page that is open, and returns what it found."""
    print(json.dumps([name, *arguments]), file=driver().stdin, flush=True)
    reply = json.loads(driver().stdout.readline())
    assert not reply["errors"], "\n".join([f"in the step {name}:", *reply["errors"]])
    return reply.get("value")


def browse(name, url, *arguments):
    """Opens a page that shares nothing with the last, and takes that step in it."""
    step("open", url)
    return step(name, *arguments)
