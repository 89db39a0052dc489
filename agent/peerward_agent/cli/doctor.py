"""`peerward doctor`."""

import textwrap
from typing import Any

import typer

from peerward_agent.cli.asking import ask_showing_progress
from peerward_agent.cli.options import Home, Json
from peerward_agent.cli.output import print_result


def doctor(home: Home = None, as_json: Json = False) -> None:
    """Say which peers cannot be reached, and why. Fails if any cannot."""
    from peerward_agent.control.requests import Doctor

    report = ask_showing_progress(home, Doctor())
    print_result(as_json, report, diagnosis_in_words(report))
    raise typer.Exit(0 if report["ok"] else 1)


def diagnosis_in_words(report: dict[str, Any]) -> str:
    site = f"{report['name']} only dials out."
    if report["listen"]:
        announced = ", ".join(report["addresses"])
        site = f"{report['name']} listens on {report['listen']}, and announces {announced}."
    if report["proxy"]:
        site += f" It dials through the SOCKS5 proxy {report['proxy']}."
    if report["bandwidth"]:
        site += f" Models may take {report['bandwidth']:g} Mbit/s."
    lines = [_wrap(site), *(_wrap(f"Warning: {warning}") for warning in report["warnings"])]
    for peer in report["peers"]:
        lines += ["", _wrap(f"{peer['name']}: {peer['summary']}")]
        lines += [_wrap(f"{a['address']}: {a['advice']}", "  ") for a in peer["addresses"]]
    if not report["peers"]:
        lines += ["", "No peers yet. `peerward invite` makes a code for one."]
    return "\n".join(lines)


def _wrap(text: str, indent: str = "") -> str:
    """To a width that survives being pasted into a mail."""
    return textwrap.fill(
        text,
        78,
        initial_indent=indent,
        subsequent_indent=indent + "  ",
        break_long_words=False,
        break_on_hyphens=False,
    )
