"""`peerward data exclude`: withdrawing patients from training."""

from typing import Annotated

import typer

from peerward_agent.cli.asking import ask
from peerward_agent.cli.options import Home, Json
from peerward_agent.cli.output import print_result


def exclude(
    patients: Annotated[list[str], typer.Argument(metavar="PATIENT...", help="Patient ids.")],
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Withdraw patients from all of this site's studies, from the next round on."""
    from peerward_agent.control.requests import Exclude

    reply = ask(home, Exclude(patients=tuple(patients)))
    lines = (
        f"{patient}: cases withdrawn: {cases}."
        if cases
        else f"{patient}: in no study's data, so check the id. It is kept out of later studies."
        for patient, cases in reply["cases"].items()
    )
    print_result(as_json, reply, "\n".join(lines))
