"""The man page and the completions, in the real programs that read them."""
import os
import subprocess

from support.squall import SquallTest


class Generated(SquallTest):
    def read_with(self, kind, *command):
        self.write("generated", self.squall("generate", kind).stdout)
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=30,
                              env={**os.environ, "HOME": str(self.folder), "LC_ALL": "C.UTF-8"})
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        return done.stdout

    def test_the_man_page_renders_without_a_warning(self):
        page = self.read_with("man", "groff", "-man", "-ww", "-Tascii", "-P-cbou", "generated")
        for word in ("drill", "--dry-run", "--fleet"):
            self.assertIn(word, page)

    def test_bash_completes_commands_and_only_their_own_flags(self):
        for line, expected in (("dri", ["drill"]), ("drill --dry", ["--dry-run"]),
                               ("init --dry", []), ("ctl he", ["heal"]), ("generate z", ["zsh"]),
                               ("--ver", ["--version"]), ("ctl inject he", []),
                               ("ctl --fleet URL he", ["heal"])):
            with self.subTest(line):
                self.assertEqual(expected, self.read_with("bash", "bash", "-c", f"""
                    . ./generated; COMP_WORDS=(squall {line}); COMP_CWORD={len(line.split())}
                    _squall squall "${{COMP_WORDS[-1]}}"; echo "${{COMPREPLY[@]}}"
                """).split())
