"""Holds a command's output to what the manual shows of it."""
import re


def without_figures(text):
    """Times and counts differ from run to run, and the widths of columns with them."""
    text = re.sub(r"(?<= )\d[\d.]*(ms|s)?(?![\d%])", "N", text)
    return re.sub(" +", " ", text)


def assert_shows(test, printed, shown):
    """The output must have each part that is shown between "...", in order."""
    parts = re.split(r"\.\.\.\n?", without_figures(shown))
    test.assertRegex(without_figures(printed), "(?s)" + ".*".join(map(re.escape, parts)))
