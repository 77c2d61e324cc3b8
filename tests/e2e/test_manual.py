"""The manual's tutorial, Lua examples and links, and its map of the source."""
import re
import shlex

from support.manual import assert_shows
from support.squall import ROOT, SquallTest

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

# These need a service or a database, so they are only loaded. `Tutorial` runs the first.
NEEDS_THE_READER = ("shop.py", ":5432")


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


class Tutorial(SquallTest):
    def follow(self, session, status):
        command, shown = session.removeprefix("$ squall ").split("\n", 1)
        assert_shows(self, self.squall(*shlex.split(command), status=status).stdout, shown)

    def test_the_service_fails_and_then_passes_as_shown(self):
        page = ROOT / "docs/getting-started.md"
        [service], [scenario], [fix] = (blocks(page, each) for each in ("python", "lua", "diff"))
        failing, passing = blocks(page, "console")
        self.write("shop.py", service)
        self.write("shop.lua", scenario)
        self.follow(failing, status=1)
        before, after = (line[1:] for line in fix.splitlines())
        self.write("shop.py", service.replace(before, after))
        self.follow(passing, status=0)


class Architecture(SquallTest):
    text = (ROOT / "docs/internals/architecture.md").read_text()

    def test_every_path_exists(self):
        paths = re.findall(r"`([a-z]+/[a-z0-9_./]*)`", self.text)
        self.assertGreater(len(paths), 40)
        self.assertEqual([path for path in paths
                          if not (ROOT / "src" / path).exists() and not (ROOT / path).exists()], [])

    def test_the_folders_are_those_of_the_build(self):
        build = (ROOT / "src/CMakeLists.txt").read_text()
        built = re.findall(r"^squall_folder\((\w+)(?: USES([a-z ]+))?", build, re.M)
        shown = re.findall(r"^\| `(\w+)` \|.*\|(.*)\|$", self.text, re.M)
        self.assertEqual({name: set(re.findall(r"\w+", uses)) for name, uses in shown},
                         {name: set(uses.split()) for name, uses in built})


class Manual(SquallTest):
    def test_every_lua_example_runs_or_loads(self):
        self.write("src/main/resources/application.yml",
                   "resilience4j.circuitbreaker.instances.payments.slidingWindowSize: 100")
        self.write("calls.har", (ROOT / "tests/data/har/playwright.har").read_bytes())
        examples = [(page.name, text) for page in PAGES for text in blocks(page, "lua")]
        self.assertGreater(len(examples), 15)
        for page, text in examples:
            with self.subTest(page, start=text[:60]):
                if "scenario(" not in text:
                    command = ["check"]
                    text += 'scenario("stand-in", function() expect(1):equals(1) end)'
                elif any(word in text for word in NEEDS_THE_READER):
                    command = ["check"]
                else:
                    command = ["run"] if "app(" in text else ["sim", "--seeds", 10]
                self.squall(*command, self.write("example.lua", text))

    def test_every_link_leads_somewhere(self):
        for page in PAGES:
            for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
                with self.subTest(page.name, path=path, anchor=anchor):
                    target = page.parent / path if path else page
                    self.assertTrue(target.exists())
                    if anchor:
                        self.assertIn(anchor, anchors(target))
