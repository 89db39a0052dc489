"""An amendment must not sum a round again, with other sites: the difference would be theirs."""

from peerward_protocol.errors import InputError
from peerward_protocol.ledger import Ledger
from peerward_protocol.plan import Plan
from peerward_protocol.study import Study
from peerward_protocol.values import SiteId


def deciding(ledger: Ledger, study: Study) -> set[SiteId]:
    """Who has yet to decide on an amendment, if this site has. It signs no round meanwhile."""
    successors = ledger.successors(study) if study.masked and not study.finals else []
    return {s for each in successors if ledger.me in each.undecided for s in each.undecided}


def has_released(study: Study, site: SiteId, since: int) -> bool:
    """Whether the site has given shares of a sum in that round, or a later one."""
    return any(n >= since and site in tally.released for n, tally in study.tallies.items())


def refuse_repeat(ledger: Ledger, plan: Plan) -> None:
    earlier = ledger.studies.get(plan.follows or "")
    if earlier and has_released(earlier, ledger.me, plan.first_round):
        raise InputError(
            f'This site has helped to unmask round {plan.first_round} of "{earlier.name}", which'
            " the amendment would sum again. The difference could give away one site's update."
            " Let that round end, decline any such amendment, and then amend again."
        )
