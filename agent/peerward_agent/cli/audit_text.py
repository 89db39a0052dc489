"""The audit trail in words, for the command and for the window."""

from datetime import datetime
from typing import Any

from peerward_agent.cli.study_text import approval_in_words
from peerward_protocol.errors import PeerwardError


def trail_in_words(entries: list[dict[str, Any]]) -> list[tuple[object, ...]]:
    """For each entry: its number, its time, its study and what happened."""
    try:
        return [_row(entry) for entry in entries]
    except (KeyError, TypeError, ValueError) as error:
        raise PeerwardError("The audit trail is damaged. Run `peerward audit verify`.") from error


def verdict_in_words(found: dict[str, Any]) -> list[str]:
    lines: list[str] = found["problems"] or [
        f"The trail's {found['entries']:,} entries are intact."
    ]
    if found["intact"]:
        lines += found["restores"]
        lines += [f"{p} vouches for entries 1 to {n:,}." for p, n in found["confirmed"].items()]
        if not found["confirmed"]:
            lines.append(
                "No peer has vouched for them, so a rewrite by someone with this site's key would"
                " not show. Verify again while `peerward run` is linked to a site of a study."
            )
    return lines


def _row(entry: dict[str, Any]) -> tuple[object, ...]:
    time = datetime.fromisoformat(entry["time"]).astimezone()
    to = f", for {_names(entry['to'])}" if entry.get("to") else ""
    return (
        entry["number"],
        f"{time:%Y-%m-%d %H:%M:%S}",
        entry.get("study_name", ""),
        _deed(entry) + to,
    )


def _deed(entry: dict[str, Any]) -> str:
    site = _names([entry["site"]]) if "site" in entry else "This site"
    match event := entry["event"]:
        case "admitted" | "removed":
            return f"{site} {event} {_names([entry['peer']])}"
        case "proposed":
            return f"{site} proposed plan {entry['study'][:12]} to {_names(entry['sites'])}"
        case "approved":
            terms = approval_in_words(entry | entry["terms"], entry.get("privacy"))
            return f"{site} approved{terms}"
        case "signed update":
            cases = "" if "privacy" in entry else f", on {entry['samples']} cases"
            return f"{site} signed its update of round {entry['round']}{cases}"
        case "signed final":
            return f"{site} signed model {entry['model'][:12]} as the result"
        case "signed scores":
            return f"{site} signed its scores of model {entry['model'][:12]}"
        case "signed abstention":
            return f"{site} signed that it has no update in round {entry['round']}"
        case "sent" if entry["what"] == "update":
            return f"Sent the update of round {entry['round']} by {site}"
        case "sent":
            return f"Sent the {entry['what']} {entry['blob'][:12]}"
        case "restored":
            return f"{site} was restored from a backup of {entry['backup']}"
        case "excluded":
            return f"{site} excluded patients: {entry['patients']}"
    return f"{site} {event}"


def _names(sites: list[dict[str, Any]]) -> str:
    return ", ".join(site["name"] or f"key {site['id'][:12]}" for site in sites)
