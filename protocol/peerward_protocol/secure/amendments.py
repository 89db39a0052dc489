"""An amendment must not sum a round again, with other sites: the difference would be theirs."""

from peerward_protocol.errors import InputError
from peerward_protocol.ledger import Ledger
from peerward_protocol.plan import Plan
from peerward_protocol.study import Study
from peerward_protocol.values import SiteId

UNDECIDED = "It goes on once this site has approved or declined the amendment."


def deciding(ledger: Ledger, study: Study) -> set[SiteId]:
    """Who has yet to decide on an amendment, if this site has. It signs no round meanwhile."""
    successors = ledger.successors(study) if study.masked and not study.finals else []
    open_ = [s for s in successors if ledger.me in s.undecided and s.proposer in study.members]
    return {site for successor in open_ for site in successor.undecided}


def refuse_repeat(ledger: Ledger, plan: Plan) -> None:
    earlier = ledger.studies.get(plan.follows or "")
    if earlier and any(
        number >= plan.first_round and ledger.me in tally.released
        for number, tally in earlier.tallies.items()
    ):
        raise InputError(
            f'This site has helped to unmask round {plan.first_round} of "{earlier.name}", which'
            " the amendment would sum again. The difference could give away one site's update."
            " Let that round end, decline any such amendment, and then amend again."
        )
