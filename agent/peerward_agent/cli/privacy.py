"""`peerward privacy`: this site's policy, its ledger, and the membership audit."""

import math
from typing import Annotated

import typer

from peerward_agent.cli import privacy_text as text
from peerward_agent.cli.asking import ask
from peerward_agent.cli.options import Home, Json, StudyName
from peerward_agent.cli.output import print_json, print_result, print_table
from peerward_protocol.errors import InputError

app = typer.Typer(help="Set and check what protects this site's patients.", no_args_is_help=True)


@app.command()
def show(
    patient: Annotated[
        str | None, typer.Option(metavar="ID", help="Only what this patient has spent.")
    ] = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Show the policy, and what each study has spent of the patients' privacy."""
    from peerward_agent.control.requests import ShowPrivacy

    ledger = ask(home, ShowPrivacy(patient=patient))
    if as_json:
        print_json(ledger)
        return
    print(*text.policy_in_words(ledger["policy"]), "", sep="\n")
    if ledger["studies"]:
        print_table(text.LEDGER_HEADER, text.ledger_rows(ledger))
        print()
    print(*text.ledger_in_words(ledger), sep="\n")


@app.command()
def audit(study: StudyName, home: Home = None, as_json: Json = False) -> None:
    """Show what protects a study, and how a membership attack fared on each round's model."""
    from peerward_agent.control.requests import ShowPrivacy

    found = ask(home, ShowPrivacy(study=study))["study"]
    if as_json:
        print_json(found)
        return
    print(*text.protection_in_words(found), "", sep="\n")
    if found["audit"]:
        print_table(text.AUDIT_HEADER, text.audit_rows(found["audit"]))
    print(f"\n{text.AUDIT_METHOD}" if found["audit"] else text.NO_AUDIT)


@app.command()
def policy(
    max_epsilon: Annotated[
        str | None,
        typer.Option(metavar="N|none", help="Require differential privacy, at this or less."),
    ] = None,
    budget: Annotated[
        str | None,
        typer.Option(metavar="N|none", help="The epsilon that a patient has for all studies."),
    ] = None,
    secure_aggregation: Annotated[
        bool | None, typer.Option(help="Require secure aggregation.", show_default=False)
    ] = None,
    colluders: Annotated[
        int | None, typer.Option(metavar="N", help="That noise shared among sites must stand.")
    ] = None,
    minimum_patients: Annotated[
        int | None, typer.Option(metavar="N", help="Send nothing that rests on fewer.")
    ] = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Set what this site demands of every study. No plan can override it."""
    from peerward_agent.control.requests import SetPolicy

    limits = {"max_epsilon": max_epsilon, "budget": budget}
    others = {
        "secure_aggregation": secure_aggregation,
        "colluders": colluders,
        "minimum_patients": minimum_patients,
    }
    changes = {key: _limit(key, given) for key, given in limits.items() if given is not None}
    changes |= {key: given for key, given in others.items() if given is not None}
    reply = ask(home, SetPolicy(changes=changes))
    print_result(as_json, reply, "\n".join(text.policy_in_words(reply)))


def _limit(key: str, given: str) -> float | None:
    if given.casefold() == "none":
        return None
    try:
        if 0 < (number := float(given)) < math.inf:
            return number
    except ValueError:
        pass
    raise InputError(f"--{key.replace('_', '-')} takes a number above 0, such as 2.5, or none.")
