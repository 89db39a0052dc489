"""The commands of `peerward study` that take something back."""

from typing import Annotated

import typer

from peerward_agent.cli.asking import ask
from peerward_agent.cli.options import Home, Json, StudyName, Yes, confirm
from peerward_agent.cli.output import note, print_result
from peerward_agent.cli.peers import split_names
from peerward_agent.cli.study_text import plan_in_words, print_decision


def pause(study: StudyName, home: Home = None, as_json: Json = False) -> None:
    """Stop training and sending. The others go on, if a quorum is left."""
    from peerward_agent.control.requests import Pause

    paused = ask(home, Pause(study=study, paused=True))
    print_result(as_json, paused, f"Paused {paused['name']}.")


def resume(study: StudyName, home: Home = None, as_json: Json = False) -> None:
    """Catch up with a paused study, and take part again."""
    from peerward_agent.control.requests import Pause

    resumed = ask(home, Pause(study=study, paused=False))
    print_result(as_json, resumed, f"Resumed {resumed['name']}.")


def leave(
    context: typer.Context,
    study: StudyName,
    yes: Yes = False,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Leave a study for good. What this site has sent stays in the model."""
    from peerward_agent.control.requests import Leave

    confirm(context, f"Leave {study} for good, and get no later model of it?")
    left = ask(home, Leave(study=study))
    print_result(as_json, left, f"Left {left['name']}.")


def amend(
    study: StudyName,
    add: Annotated[str, typer.Option(metavar="NAME,NAME", help="Sites to bring in.")] = "",
    drop: Annotated[str, typer.Option(metavar="NAME,NAME", help="Sites to go on without.")] = "",
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Propose that a study go on from its present model, with other sites."""
    from peerward_agent.control.requests import Amend

    amended = ask(home, Amend(study=study, add=split_names(add), drop=split_names(drop)))
    note(f"{plan_in_words(amended)}\n")
    print_decision(amended, "Proposed an amendment of", as_json)


def purge(
    context: typer.Context,
    study: StudyName,
    yes: Yes = False,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Delete a finished study's cases and decoded images. Its records and model stay."""
    from peerward_agent.control.requests import Purge

    confirm(context, f"Delete this site's copy of the cases and images of {study}?")
    purged = ask(home, Purge(study=study))
    text = f"Purged {purged['name']}."
    if sharing := purged["images_kept_for"]:
        text += f" Its images share a cache with {', '.join(sharing)}, and go when that is purged."
    print_result(as_json, purged, text)
