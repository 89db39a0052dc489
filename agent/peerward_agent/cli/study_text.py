"""Studies in words."""

import json
from datetime import datetime
from typing import Any

from peerward_agent.cli.output import print_result, print_table
from peerward_agent.cli.privacy_text import protection_in_words, spending_in_words


def print_studies(studies: list[dict[str, Any]]) -> None:
    if not studies:
        print("No studies yet. `peerward study new` prints a study file to start from.")
        return
    rows = (
        (
            *(study["name"], study["id"][:12], study["state"]),
            f"{study['round']} of {study['rounds']}",
            (study["model_id"] or "")[:12],
            ", ".join(study["waiting_for"]),
        )
        for study in studies
    )
    print_table(("Study", "Id", "State", "Round", "Model", "Waiting for"), rows)
    for study in studies:
        if study["detail"]:
            print(f"{study['name']}: {study['detail']}")
        if at := study["activity"]:
            count = f", {at['done']:,} of {at['total']:,}" if at["total"] else ""
            print(f"{study['name']}: {at['step']}{count}.")
        privacy = study["privacy"]
        print(f"{study['name']}: {privacy['summary']} {spending_in_words(privacy)}".strip())
    for study in studies:
        if study["participation"]:
            print(f"\nRounds of {study['name']} ({study['id'][:12]}), as this site mixed them:")
            _print_participation(study["participation"])


def _print_participation(sites: list[dict[str, Any]]) -> None:
    tallies = ["mixed", "late", "clipped", "abstained"]
    tallies += ["void"] * any(site["void"] for site in sites)
    rows = (
        (
            site["name"],
            *(site[tally] for tally in tallies),
            ", ".join(f"{count} {fault}" for fault, count in site["dropped"].items()) or 0,
        )
        for site in sites
    )
    print_table(("Site", *map(str.capitalize, tallies), "Dropped"), rows)


def approval_in_words(approval: dict[str, Any], level: str | None = None) -> str:
    """`level` is the plan's level of privacy."""
    samples, until = approval["samples"], approval["until"]
    data = (
        " to test the result"
        if approval["fingerprint"]
        else " with no data, to see and pass on updates"
    )
    counted = {None: f"{samples:,} cases", "patient": f"about {samples:,} patients", "site": "data"}
    data = f" with {counted[level]}" if samples else data
    terms = {
        "by": approval["by"],
        "ethics reference": approval["ethics"],
        "until": until and f"{datetime.fromtimestamp(until - 1):%Y-%m-%d}",
    }
    return data + "".join(f", {word} {value}" for word, value in terms.items() if value)


def settings_in_words(settings: dict[str, Any]) -> list[str]:
    lines = []
    for table, keys in settings.items():
        if isinstance(keys, dict):
            idle = _without_effect(keys) if table == "privacy" else ()
            shown = {key: v for key, v in keys.items() if v is not None and key not in idle}
            pairs = (f"{key} = {json.dumps(value)}" for key, value in shown.items())
            lines.append(f"{table.capitalize()}: {', '.join(pairs)}")
    return lines


def _without_effect(privacy: dict[str, Any]) -> list[str]:
    from peerward_protocol.privacy_settings import PrivacySettings

    read = PrivacySettings.model_validate(privacy)
    return ["delta"] * (not read.private) + ["colluders"] * (not read.shares_noise)


def print_decision(study: dict[str, Any], verb: str, as_json: bool) -> None:
    undecided = [site["name"] for site in study["sites"] if site["decision"] == "undecided"]
    then = study["detail"] or "`peerward status` follows it."
    if undecided:
        then = f"Still to decide: {', '.join(undecided)}."
    print_result(as_json, study, f"{verb} {study['name']} ({study['id'][:12]}). {then}")


def plan_in_words(study: dict[str, Any]) -> str:
    settings = study["settings"]
    lines = [
        f"Study {study['name']}, proposed by {study['proposer']}",
        f"Classes: {', '.join(settings['classes'])} ({settings['task']})",
    ]
    if study.get("follows"):
        lines.append(
            f"It amends study {study['follows'][:12]}, and goes on from round"
            f" {study['first_round']}: all its sites get the model trained so far."
        )
    lines += [*settings_in_words(settings), "", "Sites:"]
    for site in study["sites"]:
        cases = approval_in_words(site, settings["privacy"]["level"]) if "samples" in site else ""
        cases += ", test-only by the plan" if site["test_only"] else ""
        lines.append(f"  {site['name']} (key {site['id'][:12]}): {site['decision']}{cases}")
    lines += [
        "",
        "What leaves a site that approves, encrypted. All these sites see it, and no other:",
    ]
    lines += [f"  - {line}" for line in study["leaves"]]
    return "\n".join([*lines, "", *protection_in_words(study["privacy"])])


def print_history(history: list[dict[str, Any]]) -> None:
    def shown(value: float | None, form: str) -> str:
        return "" if value is None else format(value, form)

    rows = (
        (
            entry["round"],
            entry["model_id"][:12],
            shown(entry["seconds"], ".1f"),
            shown(entry["update_bytes"], ","),
            ", ".join(f"{site} {loss:.3f}" for site, loss in sorted(entry["loss"].items())),
            ", ".join(
                f"{site} {shown(scores['auc'], '.3f') or 'undefined'}"
                for site, scores in sorted(entry["validation"].items())
            ),
        )
        for entry in history
    )
    print_table(
        ("Round", "Model", "Seconds", "Update bytes", "Training loss", "Validation AUC"), rows
    )
