"""The form for a proposal. It is made from the study file's keys, so it has every one of them."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QGridLayout, QLineEdit

from peerward_agent.control import requests
from peerward_agent.progress import Progress
from peerward_agent.recipes import STANDARD
from peerward_agent.study_file import read_study_file
from peerward_gui.background import asking
from peerward_gui.link import SiteLink
from peerward_gui.page import Page
from peerward_gui.studies import draft
from peerward_gui.studies.draft import KEYS
from peerward_gui.theme.tokens import LARGE, TIGHT
from peerward_gui.widgets.buttons import Button
from peerward_gui.widgets.dialogs import choose_path
from peerward_gui.widgets.fields import Choices, field
from peerward_gui.widgets.layout import Card, Item, add, column, empty, grid, row, scrolling
from peerward_gui.widgets.text import Label

_ACROSS = 3
_USUAL = {
    "Question": ("name", "classes", "task"),
    "Method": ("training.rounds", "model.backbone", "model.image_size"),
    "Privacy": ("privacy.level", "privacy.epsilon", "privacy.secure_aggregation"),
}
_HINTS = {
    "classes": "The labels to tell apart, with commas between. Quote one that has a comma.",
    "task": "Multi-label allows several findings an image.",
    "model.pretrained": "Yes, no, or the path of a safetensors file to start from.",
    "privacy.level": "Adds noise that hides any one patient, or any one whole site.",
}
_PARTS = {"train": "Asked to train", "test": "Asked only to test", "": "Not in this study"}
_EPSILON = "8"


class ProposalForm(Page):
    def __init__(
        self, link: SiteLink, go_back: Callable[[], None], drafted: Callable[[dict[str, Any]], None]
    ) -> None:
        self.open = Button("Open a study file…", self._choose_file)
        self.go = Button("Review", self._go, "primary")
        subtitle = "Start from a recipe. You see the whole plan before anything is sent."
        super().__init__(link, "Propose a study", subtitle, self.open, self.go)
        self.add_way_back(go_back)
        self._drafted, self._recipes = drafted, draft.recipes()
        self._texts = draft.texts_of_recipe(STANDARD)
        self.editors: dict[str, QLineEdit | Choices] = {}
        self.parts: dict[str, Choices] = {}
        self.recipe = Choices({name: name or "No recipe" for name in self._recipes})
        self._about = Label(role="muted", wrap=True)
        cards = {title: Card(title, self._grid(paths)) for title, paths in _USUAL.items()}
        recipe = _even_grid()
        recipe.addWidget(field("Recipe", self.recipe), 0, 0)
        recipe.addWidget(self._about, 0, 1, 1, 2)
        self._about.setContentsMargins(0, LARGE + TIGHT, 0, 0)
        cards["Method"].body.insertLayout(1, recipe)
        self._sites, self._rare = _even_grid(), column(gap=LARGE)
        self.more = Button("Every other setting", self._show_more, "link", "plus")
        form: list[Item] = [*cards.values(), Card("Sites", self._sites), row(self.more, None)]
        add(self.body, (scrolling(column(*form, self._rare, None, gap=LARGE)), 1))
        self._fill(self._texts)
        self.recipe.activated.connect(self._use_recipe)
        level = self.editors["privacy.level"]
        assert isinstance(level, Choices)
        level.activated.connect(self._suggest_budget)

    def refresh(self) -> None:
        names = [peer["name"] for peer in self.link.status["peers"]]
        if names != list(self.parts):
            chosen = {name: choices.value for name, choices in self.parts.items()}
            empty(self._sites)
            self.parts = {name: Choices(_PARTS, chosen.get(name)) for name in names}
            for at, (name, choices) in enumerate(self.parts.items()):
                self._sites.addWidget(field(name, choices), *divmod(at, _ACROSS))

    def _grid(self, paths: Iterable[str]) -> QGridLayout:
        made = _even_grid()
        for at, path in enumerate(paths):
            key = KEYS[path]
            unset = "Automatic" if bool in key.kinds else "None"
            words = {word: word.capitalize() or unset for word in key.choices}
            self.editors[path] = editor = Choices(words) if words else QLineEdit()
            made.addWidget(
                field(key.name, editor, _HINTS.get(path, key.hint)), *divmod(at, _ACROSS)
            )
        return made

    def _show_more(self) -> None:
        """A table at a time: all at once, they would stall the window."""
        self.more.hide()
        if missing := [path for path in KEYS if path not in self.editors and "." in path]:
            texts, table = self._read(), missing[0].partition(".")[0]
            card = Card(table.capitalize())
            add(self._rare, card)
            add(card.body, self._grid(path for path in missing if path.startswith(f"{table}.")))
            self._fill(texts)
            QTimer.singleShot(10, self, self._show_more)

    def _read(self) -> dict[str, str]:
        return self._texts | {
            path: editor.value if isinstance(editor, Choices) else editor.text()
            for path, editor in self.editors.items()
        }

    def _fill(self, texts: dict[str, str]) -> None:
        self._texts = texts
        self.recipe.choose(texts["recipe"])
        self._about.setText(self._recipes[self.recipe.value])
        for path, editor in self.editors.items():
            (editor.choose if isinstance(editor, Choices) else editor.setText)(texts[path])

    def _use_recipe(self) -> None:
        """What was typed of the question stays, and so does the privacy that was asked for."""
        typed, before = self._read(), draft.texts_of_recipe(self._texts["recipe"])
        kept = (path for path in KEYS if path in _USUAL["Question"] or path.startswith("privacy."))
        own = {path: typed[path] for path in kept if typed[path] != before[path]}
        self._fill(draft.texts_of_recipe(self.recipe.value) | own)

    def _suggest_budget(self) -> None:
        texts = draft.with_level(self._read())
        budget = (texts["privacy.epsilon"] or _EPSILON) if texts["privacy.level"] else ""
        self._fill(texts | {"privacy.epsilon": budget})

    def _choose_file(self) -> None:
        def read(path: Path) -> None:
            self.activity.run(
                "", lambda _: draft.texts_of(read_study_file(path).model_dump()), self._fill
            )

        choose_path(self, "Open a study file", "file", read, "Study files (*.toml)")

    def _go(self) -> None:
        texts = self._read()
        sites = tuple(name for name, choices in self.parts.items() if choices.value)
        testing = tuple(name for name, choices in self.parts.items() if choices.value == "test")
        if not sites:
            self.activity.say("A study needs another site. Choose one under Sites.")
            return

        def work(progress: Progress) -> Any:
            settings = draft.settings_from(texts)
            request = requests.Rehearse(
                settings=settings, source=None, sites=sites, test_sites=testing
            )
            return asking(self.link.home, request)(progress)["study"]

        self.activity.run("", work, self._drafted, self.go)


def _even_grid() -> QGridLayout:
    return grid(*[1] * _ACROSS, gap=LARGE)
