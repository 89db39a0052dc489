"""What can be checked of the manual without running a site."""

import argparse
import ast
import re
import shlex
import tomllib
from contextlib import suppress
from urllib.parse import urlsplit

import pytest
import typer.main

from peerward_agent.cli.main import app
from peerward_agent.study_file import settings_of
from tests.docs.pages import PAGES
from tests.docs.unrun import UNRUN, excuse
from tests.sites import ROOT

each_page = pytest.mark.parametrize("page", PAGES.values(), ids=str)


def _commands(command, name=()):
    yield name, command
    for word, inner in getattr(command, "commands", {}).items():
        yield from _commands(inner, (*name, word))


COMMANDS = dict(_commands(typer.main.get_command(app)))
GROUPS = {name for name, command in COMMANDS.items() if hasattr(command, "commands")}
SOURCE = [
    path for top in ("agent", "gui", "protocol") for path in ROOT.glob(f"{top}/peerward_*/**/*.py")
]


def named(words):
    """The longest start of the words that is a command, and the rest."""
    name = max((name for name in COMMANDS if tuple(words[: len(name)]) == name), key=len)
    return name, words[len(name) :]


def options_of(*names):
    params = (param for name in names for param in COMMANDS[name].params)
    return {"--help", *(option for p in params for option in (*p.opts, *p.secondary_opts))}


def declared_parser(script):
    """From its source, since importing a benchmark may start it."""
    parser = argparse.ArgumentParser(str(script), allow_abbrev=False)
    for call in ast.walk(ast.parse(script.read_text("utf-8"))):
        if isinstance(call, ast.Call) and getattr(call.func, "attr", "") == "add_argument":
            plain = {}
            for keyword in call.keywords:
                with suppress(ValueError):
                    plain[keyword.arg] = ast.literal_eval(keyword.value)
            parser.add_argument(*map(ast.literal_eval, call.args), **plain)
    if len(parser._actions) == 1:
        parser.add_argument("read_from_argv", nargs="*")
    return parser


@each_page
def test_each_link_leads_to_a_file_and_a_heading(page):
    for link in (link for link in map(urlsplit, page.links) if not link.scheme):
        target = (page.path.parent / link.path).resolve() if link.path else page.path
        assert target.is_file(), link.geturl()
        if link.fragment:
            assert link.fragment in PAGES[target.name].sections, link.geturl()


def test_the_readme_leads_to_every_page():
    linked = {urlsplit(link).path.removeprefix("docs/") for link in PAGES["README.md"].links}
    assert set(PAGES) - linked == {"README.md"}


def test_pages_that_the_code_names_exist():
    for path in [*SOURCE, *ROOT.glob("packaging/*.*"), ROOT / "packaging/Containerfile"]:
        for name, anchor in re.findall(r"docs/([\w-]+\.md)(?:#([\w-]+))?", path.read_text("utf-8")):
            assert name in PAGES, path
            assert not anchor or anchor in PAGES[name].sections, path


def test_the_page_of_commands_lists_every_one():
    cells = " ".join(row[0] for row in PAGES["commands.md"].sections["commands"])
    listed = {tuple(name.split()) for name in re.findall(r"`(.+?)`", cells)}
    assert listed == set(COMMANDS) - GROUPS


@each_page
def test_commands_and_options_in_the_text_exist(page):
    for code in page.code:
        words = code.removeprefix("peerward ").split()
        name, rest = named(words)
        options = {word.partition("=")[0] for word in rest if word.startswith("--")}
        if name or code.startswith("peerward "):
            assert not (name in GROUPS and rest and rest[0][0].islower()), code
            assert options <= options_of((), name), code
        elif code.startswith("--") and page.path.name not in ("performance.md", "gpus.md"):
            assert options - {"--upgrade", "--readme"} <= options_of(*COMMANDS), code


@each_page
def test_commands_that_are_not_run_are_well_formed(page):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    for command in filter(excuse, page.commands):
        words = shlex.split(re.sub(r"'\[\w+' '\.\.\.\]'", "", command))
        for extras in re.findall(r"(?:\.|peerward)\[([\w,]+)\]", command):
            assert set(extras.split(",")) <= set(project["optional-dependencies"]), command
        if words[0] == "torchrun":
            words = ["peerward", *words[words.index("peerward_agent") + 1 :]]
        if words[0] == "peerward":
            name, rest = named(words[1:])
            assert name not in GROUPS, command
            COMMANDS[name].make_context(command, rest)
        for place, word in enumerate(words):
            if word == "tests.benchmarks":
                word += ".__main__"
            if word.startswith("tests.benchmarks."):
                word = word.replace(".", "/") + ".py"
            if word.startswith(("tests/", "packaging/")):
                assert (ROOT / word).is_file(), command
                if word.endswith(".py"):
                    declared_parser(ROOT / word).parse_args(words[place + 1 :])


def test_each_excuse_is_needed():
    used = {excuse(command) for page in PAGES.values() for command in page.commands}
    assert set(UNRUN) <= used


@each_page
def test_each_study_file_is_valid(page):
    for text in page.fenced("toml"):
        settings_of({"name": "x", "classes": ["a", "b"]} | tomllib.loads(text), page.path)


def test_each_message_that_troubleshooting_quotes_is_in_the_source():
    source = "".join(path.read_text("utf-8") for path in SOURCE)
    source = re.sub(r"""["']\n\s*f?["']""", "", source)
    rows = PAGES["troubleshooting.md"].sections["messages"]
    assert rows
    parts = [part.strip() for said, _ in rows for part in said.split("…")]
    assert [part for part in parts if part not in source] == []
