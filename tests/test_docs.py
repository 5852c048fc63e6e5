"""The manual says what the product does. `pytest --rewrite` renews the output that it shows."""

import os
import re
import subprocess
import sys
from pathlib import Path

import click
import pytest

from fleetlog.cli.main import COMMANDS, main
from fleetlog.eventlog.files.sources import open_source
from fleetlog.eventlog.files.store import LogWriter
from tests.support.paths import ROOT

README = ROOT / "README.md"
TUTORIAL = ROOT / "docs/tutorial.md"
PAGES = [*ROOT.glob("*.md"), ROOT / "recordings/README.md", *ROOT.glob("docs/**/*.md")]
PAGES += ROOT.glob("deploy/**/*.md")
PAGES = sorted([*PAGES, *ROOT.glob("tests/**/README.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def text_of(page):
    return page.read_text(encoding="utf-8")


def options_of(name):
    command = main.get_command(click.Context(main), name)
    params = [param for it in (command, *getattr(command, "commands", {}).values()) for param in it.params]
    return [param.opts for param in params if isinstance(param, click.Option) and not param.hidden]


def run(command, folder=None):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = {**os.environ, "PATH": path, "COLUMNS": "100", "NO_COLOR": "1", "PYTHONIOENCODING": "utf-8"}
    env["KUBECONFIG"] = os.devnull
    return subprocess.run(command, shell=True, cwd=folder, env=env, capture_output=True, encoding="utf-8")


@pytest.mark.parametrize("page", [README, TUTORIAL], ids=lambda page: page.name)
def test_the_output_that_is_shown_is_real(page, pytestconfig, tmp_path):
    def transcript(command):
        result = run(command, tmp_path)
        output = (result.stdout or result.stderr).rstrip()
        assert result.returncode == 0 and output, f"{command}\n{result.stderr}"
        return f"$ {command}\n{output}\n"

    def renewed(block):
        return "\n".join(map(transcript, re.findall(r"^\$ (.*)", block[0], re.M)))

    actual, blocks = re.subn(r"(?<=```console\n).*?(?=```)", renewed, text_of(page), flags=re.S)
    assert blocks
    if pytestconfig.getoption("--rewrite"):
        page.write_text(actual, encoding="utf-8")
    else:
        assert text_of(page) == actual


def test_the_tutorial_opens_the_decision_that_its_timeline_names():
    [position] = re.findall(r"deleted claim data-ledger-2 .*\[(\d+)\]", text_of(TUTORIAL))
    assert f"$ fleetlog show sample:stranded-disk {position} " in text_of(TUTORIAL)


def test_the_readmes_commands_on_files_work(tmp_path):
    """Shipped recordings stand in for the logs that `record` and `run` would have left."""
    for log, sample in {"cluster.db": "plain-statefulset", "fleetlog.db": "stranded-disk"}.items():
        with open_source(f"sample:{sample}") as source, LogWriter(tmp_path / log) as writer:
            writer.append(list(source.entries()))
    commands = re.findall(r"^fleetlog (?!record|run)[^#\n]*\.(?:db|gz)\b[^#\n]*", text_of(README), re.M)
    assert {command.split()[1] for command in commands} == {"export", "why", "report", "replay"}
    for command in commands:
        result = run(command, tmp_path)
        differs = "--set" in command  # The other delay does save the disk.
        assert result.returncode == differs, f"{command}\n{result.stderr}"
        assert ("an intent differs" in result.stdout) is differs


@each_page
def test_every_command_and_flag_in_an_example_exists(page):
    code = "\n".join(re.findall(r"```.*?```|`[^`]*`", text_of(page), re.S))
    for name, arguments in re.findall(r"(?:^|`|\| |\$ |-- )fleetlog ([a-z]+)([^`|#\n]*)", code, re.M):
        assert name in COMMANDS
        known = {"--help", *(flag for option in options_of(name) for flag in option)}
        assert set(re.findall(r"(?<= )--?[a-zA-Z][a-z-]*", arguments)) <= known, f"{name}{arguments}"


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_and_flag_is_documented(name):
    manual = "\n".join(map(text_of, PAGES))
    assert f"fleetlog {name}" in manual
    words = set(re.findall(r"(?<![\w-])--?[a-zA-Z][a-z-]*", manual))
    assert [option for option in options_of(name) if words.isdisjoint(option)] == []


@each_page
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", text_of(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(target), re.M)
            assert anchor in (re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings), anchor


def test_the_tutorial_shows_the_deletion():
    """Its position moves with each capture, and --rewrite would show whatever is there instead."""
    assert "Intent  delete-claim" in (ROOT / "docs/tutorial.md").read_text()
