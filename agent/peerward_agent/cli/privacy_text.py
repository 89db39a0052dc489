"""Privacy in words, for the commands and for the window."""

from typing import Any

from peerward_agent.report import membership_text

NO_AUDIT = "No audit yet. It takes a finished round, and ten or more validation patients here."
AUDIT_METHOD = membership_text.METHOD
AUDIT_HEADER = "Round", "Attack AUC", "Found at 1% false alarms", "Patients in, out", "Finding"
LEDGER_HEADER = "Study", "Privacy", "Epsilon spent", "Patients"


def spending_in_words(privacy: dict[str, Any]) -> str:
    if privacy["spent"] is None:
        return ""
    return f"This site has spent at most {privacy['spent']:.2f} of epsilon {privacy['epsilon']:g}."


def protection_in_words(privacy: dict[str, Any]) -> list[str]:
    return [
        f"{privacy['summary']} {spending_in_words(privacy)}".strip(),
        "What protects patients:",
        *(f"  - {line}" for line in privacy["protects"]),
        "What does not:",
        *(f"  - {line}" for line in privacy["does_not"]),
    ]


def policy_in_words(policy: dict[str, Any]) -> list[str]:
    rules = {
        f"Sends nothing that rests on fewer than {policy['minimum_patients']} patients.": True,
        f"Requires an epsilon of {policy['max_epsilon'] or 0:g} or less.": policy["max_epsilon"],
        f"Lets a patient spend an epsilon of {policy['budget'] or 0:g} over all studies, and joins"
        " none without differential privacy.": policy["budget"],
        "Requires secure aggregation.": policy["secure_aggregation"],
        f"Requires shared noise to hold against {policy['colluders']} colluding sites.": (
            policy["colluders"] > 1
        ),
    }
    return [rule for rule, holds in rules.items() if holds]


def ledger_rows(ledger: dict[str, Any]) -> list[tuple[str, ...]]:
    return [
        (
            study["name"],
            f"{study['level']}-level" if study["level"] else "none",
            f"{study['spent']:.2f} of {study['epsilon']:g}" if study["level"] else "no bound",
            "any: restored from peers" if study["recovered"] else f"{study['patients']:,}",
        )
        for study in ledger["studies"]
    ]


def ledger_in_words(ledger: dict[str, Any]) -> list[str]:
    if not ledger["studies"]:
        return ["Nothing has been spent: no study has trained on these patients."]
    lines = [f"The most that one patient has spent is an epsilon of {ledger['most_spent']:.2f}."]
    lines *= any(study["level"] for study in ledger["studies"])
    if ledger["without_noise"]:
        lines.append(
            f"Patients trained on without differential privacy: {ledger['without_noise']:,}."
            " No epsilon bounds what those studies tell of them."
        )
    return lines


def audit_rows(audit: list[dict[str, Any]]) -> list[tuple[str, ...]]:
    return [
        (
            str(attack["round"]),
            f"{attack['auc']:.3f}" + (f" ± {attack['error']:.3f}" if attack["error"] else ""),
            "too few patients" if attack["hit_rate"] is None else f"{attack['hit_rate']:.1%}",
            f"{attack['members']:,}, {attack['others']:,}",
            "leaks" if attack["leaks"] else "no leak found",
        )
        for attack in audit
    ]
