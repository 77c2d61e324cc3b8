"""What CMake says of a library that is missing or too old, and that the manual agrees with it."""
import os
import re
import subprocess

from support.squall import ROOT, SquallTest

MODULES = {"Brotli": ["libbrotlidec"], "c-ares": ["libcares"], "hiredis": ["hiredis"],
           "jansson": ["jansson"], "libseccomp": ["libseccomp"], "libuv": ["libuv"],
           "libyaml": ["yaml-0.1"], "llhttp": ["libllhttp"], "nghttp2": ["libnghttp2"],
           "Lua": ["lua5.4", "lua-5.4", "lua54", "lua"], "OpenSSL": ["libssl"],
           "SQLite": ["sqlite3"], "utf8proc": ["libutf8proc"], "zlib": ["zlib"],
           "zstd": ["libzstd"]}


def least_versions():
    """The manual's table: for each library, its least version and its Debian package."""
    manual = (ROOT / "docs/internals/testing.md").read_text()
    return {name: (version, package) for name, version, package in
            re.findall(r"(?m)^\| (\S+) \| (\d[\d.]*\d)\b.*?\| `(\S+)`", manual)}


def just_below(version):
    *first, last = map(int, version.split("."))
    return ".".join(map(str, [*first, last - 1] if last else [first[0] - 1, 9]))


class BuildNeeds(SquallTest):
    def setUp(self):
        super().setUp()
        self.write("CMakeLists.txt", f"""
            cmake_minimum_required(VERSION 3.20)
            project(needs C)
            add_library(squall_flags INTERFACE)
            include("{ROOT}/src/dependencies.cmake")
        """)

    def pretend(self, name, version):
        """Puts that version in front of the system's. Returns any options that CMake needs."""
        if name == "uthash":
            self.write("old/uthash.h", f"#define UTHASH_VERSION {version}.0\n")
            return [f"-DUTHASH_INCLUDE_DIR={self.folder}/old"]
        if name == "Chart.js":
            self.write("old/chart.min.js", f"/*!\n * Chart.js v{version}.0\n */")
            return [f"-DSQUALL_CHART_JS={self.folder}/old/chart.min.js"]
        for module in MODULES[name]:
            self.write(f"old/{module}.pc",
                       f"Name: {name}\nDescription: old\nVersion: {version}\n")
        return []

    def configure(self, *options, **variables):
        """For each library that it refuses: the version found, that needed, and the package."""
        done = subprocess.run(
            ["cmake", "-B", "build", *options], cwd=self.folder, capture_output=True, text=True,
            env={**os.environ, "PKG_CONFIG_PATH": str(self.folder / "old"), **variables})
        unmet = {name: tuple(rest) for name, *rest in re.findall(
            r"(?m)^ +(\S+): found (.+), but Squall needs (\S+).* \((\S+)\)$", done.stderr)}
        self.assertEqual(done.returncode, int(bool(unmet)), done.stderr)
        self.assertEqual("use the static binary" in " ".join(done.stderr.split()), bool(unmet))
        return unmet

    def test_the_manuals_versions_are_enforced_and_an_upgrade_is_noticed(self):
        least = least_versions()
        self.assertEqual(set(least), {*MODULES, "uthash", "Chart.js"})
        old = {name: just_below(version) for name, (version, _) in least.items()}
        options = [option for name in old for option in self.pretend(name, old[name])]
        self.assertEqual(self.configure(*options),
                         {name: (old[name], *least[name]) for name in least})
        for name in set(least) - {"nghttp2"}:
            self.pretend(name, least[name][0])
        (self.folder / "old/libnghttp2.pc").unlink()
        self.assertEqual(self.configure(), {})

    def test_missing_libraries_and_a_later_lua_are_named(self):
        self.pretend("Lua", "5.5.0")
        self.pretend("libuv", "1.43.0")
        unmet = self.configure(PKG_CONFIG_LIBDIR=str(self.folder / "none"))
        self.assertEqual(unmet["Lua"], ("5.5.0", "5.4", "liblua5.4-dev"))
        self.assertEqual(unmet["libuv"], ("1.43.0", "1.44", "libuv1-dev"))
        for name in ("SQLite", "nghttp2", "zlib"):
            self.assertEqual(unmet[name][0], "none")
