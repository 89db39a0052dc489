"""The report's account of privacy."""

import math

from peerward_agent.report import membership_text
from peerward_agent.report.bootstrap import Estimate
from peerward_agent.report.contents import Report
from peerward_agent.report.table import Cell, Table

MOST_ROWS = 20


def spending(report: Report) -> Table:
    epsilon = report.settings.privacy.epsilon
    rows = [(site.name, site.spent, epsilon) for site in report.sites if site.spent is not None]
    note = "An upper bound, from the PRV accountant. Each site keeps its own account."
    return Table("Privacy spent", ("Site", "Epsilon spent", "Of"), rows, note, decimals=2)


def audit(report: Report) -> Table:
    rows: list[tuple[Cell, ...]] = []
    each = max(1, MOST_ROWS // max(1, sum(bool(site.attacks) for site in report.sites)))
    for site in report.sites:
        attacks = list(site.attacks.items())
        # Counted back from the last, so that a long study's is among those shown.
        for number, attack in attacks[:: -math.ceil(len(attacks) / each) or 1][::-1]:
            reach = 1.96 * attack.error if attack.error else None
            ends = (max(0, attack.auc - reach), min(1, attack.auc + reach)) if reach else ()
            auc = Estimate(attack.auc, *ends or (None, None))
            rows.append((site.name, number, attack.members, attack.others, auc, attack.hit_rate))
    header = "Site", "Round", "Trained on", "Not", "Attack AUC", "Found at 1% false alarms"
    note = f"{membership_text.METHOD} The last column takes a hundred validation patients."
    return Table("Membership audit", header, rows, note, labels=2)
