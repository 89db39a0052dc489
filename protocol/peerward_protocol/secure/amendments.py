"""An amendment must not sum a base again, with other sites: the difference would be theirs."""

from peerward_protocol.errors import InputError
from peerward_protocol.ledger import Ledger
from peerward_protocol.plan import Plan
from peerward_protocol.study import Study
from peerward_protocol.values import SiteId, StudyId

UNDECIDED = "It goes on once this site has approved or declined the amendment."


def deciding(ledger: Ledger, study: Study) -> set[SiteId]:
    """Who has yet to decide on an amendment, if this site has. It signs no round meanwhile."""
    successors = ledger.successors(study) if study.masked and not study.finals else []
    open_ = [s for s in successors if ledger.me in s.undecided and s.proposer in study.members]
    return {site for successor in open_ for site in successor.undecided}


def refuse_repeat(ledger: Ledger, plan: Plan) -> None:
    """Its proposer chose the round, the study that it follows, and whether it has masks at all."""
    if plan.follows is None:
        return
    first, masked = _first_of(ledger, plan.follows), plan.settings.privacy.secure_aggregation
    for other in ledger.studies.values():
        if other.plan is plan or _first_of(ledger, other.id) != first:
            continue
        if other.masked != masked and ledger.me in other.approved:
            raise InputError(
                "An amendment cannot turn secure aggregation on or off: open updates could be taken"
                " from a sum of the same model. Decline it, and propose a new study."
            )
        followed = other.id == plan.follows
        for number, tally in other.tallies.items():
            own = tally.releases.get(ledger.me)
            if own and (own.base == plan.first_model or (followed and number >= plan.first_round)):
                raise InputError(
                    f'This site has helped to unmask round {number} of "{other.name}", which the'
                    " amendment would sum again. The difference could give away one site's update."
                    " Decline it, and amend again once a round has given a new model. If none can,"
                    " propose a new study."
                )
        if other.masked and not followed and _may_go_on(ledger, other):
            raise InputError(
                f'This site still takes part in "{other.name}" ({other.id[:12]}), and the amendment'
                " would run beside it. Two sums from one model could give away one site's update."
                " Decline the amendment, or leave that study first."
            )


def _may_go_on(ledger: Ledger, study: Study) -> bool:
    over = study.abandoned or study.finals or ledger.replacement(study)
    return ledger.me in study.members and not over


def _first_of(ledger: Ledger, study: StudyId) -> StudyId:
    """The study from which a chain of amendments set out. Ids are hashes, so no chain is a ring."""
    while study in ledger.studies and (earlier := ledger.studies[study].plan.follows):
        study = earlier
    return study
