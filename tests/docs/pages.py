"""The README and the manual, read as Markdown."""

import re
import shlex
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from markdown_it import MarkdownIt

from tests.sites import ROOT


@dataclass(frozen=True)
class Page:
    path: Path

    def __str__(self):
        return self.path.name

    @cached_property
    def tokens(self):
        return MarkdownIt().enable("table").parse(self.path.read_text("utf-8"))

    def inline(self, *kinds):
        return [part for t in self.tokens for part in t.children or () if part.type in kinds]

    def fenced(self, *languages):
        return [t.content for t in self.tokens if t.type == "fence" and t.info in languages]

    @cached_property
    def commands(self):
        """Of each block that is not marked as something else, with the spacing made even."""
        blocks = (t.content for t in self.tokens if t.type == "fence" and t.info not in NOT_SHELL)
        lines = "".join(blocks).replace("\\\n", " ").replace("&&", "\n").splitlines()
        return [shlex.join(words) for line in lines if (words := shlex.split(line, comments=True))]

    @property
    def code(self):
        return [part.content for part in self.inline("code_inline")]

    @property
    def links(self):
        parts = self.inline("link_open", "image")
        return [part.attrs.get("href") or part.attrs["src"] for part in parts]

    @cached_property
    def sections(self):
        """The rows under each heading, by the anchor that GitHub gives it. Headers are left out."""
        sections, rows, before = {}, [], None
        for token in self.tokens:
            if before == "heading_open":
                anchor = re.sub(r"[^\w\- ]", "", token.content.lower()).replace(" ", "-")
                rows = sections.setdefault(anchor, [])
            elif before == "tr_open" and token.type == "td_open":
                rows.append([])
            elif before == "td_open":
                rows[-1].append(token.content)
            before = token.type
        return sections


NOT_SHELL = "toml", "text", "json", "python"
PAGES = {path.name: Page(path) for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
