"""Every command in the docs runs, at a small size."""

import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from typer.testing import CliRunner

from qrl.cli.app import app

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"(?:<!-- (\S+) -->\n)?```(\w*)\n(.*?)```", re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def run(line):
    words = shlex.split(line, comments=True)
    if words[:2] == ["python", "-c"]:
        subprocess.run([sys.executable, *words[1:]], check=True)
    if words[:1] != ["qrl"] or "slurm" in line:
        return
    trains = words[1] in ("price", "train", "compare") and not re.search(
        r"resume=|compare outputs/", line
    )
    done = CliRunner().invoke(
        app, words[1:] + ["effort=0.03", "eval.paths=200", "plots=false"] * trains
    )
    assert done.exit_code == 0, f"{line}\n{done.output}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_its_commands_run_and_its_links_lead_somewhere(page):
    Path("examples").symlink_to(ROOT / "examples")
    text = page.read_text("utf-8")
    for name, language, code in BLOCK.findall(text):
        if name:
            Path(name).write_text(code)
        elif language == "python":
            exec(code, {})
        elif language == "sh":
            for line in code.splitlines():
                run(line)
    links = re.findall(r"\]\((?!http)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_package_is_listed_for_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = (path.parent.relative_to(ROOT).parts for path in ROOT.glob("qrl/**/__init__.py"))
    assert {".".join(parts) for parts in found} <= set(listed)
