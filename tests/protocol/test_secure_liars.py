"""Secure aggregation against a site that signs what no honest one would."""

import pytest

from peerward_protocol import events
from peerward_protocol.records import Abstention, Approval, sign
from tests.protocol.test_secure_rounds import secure


def publish(node, body):
    """Past the node's own checks."""
    node.site._sync.publish(sign(node.identity, body))
    node.handle(events.Tick(node.net.now, node.net.now))


@pytest.mark.parametrize("copied", ["offer", "key", "dealing as a seed"])
def test_a_site_that_copies_from_another_gets_no_share_of_that_ones_mask_key(copied):
    net = secure(4, rounds=1, propose=False)
    net.propose()
    net.approve(*"abc")
    net.wait(5)
    a, _, _, d = net
    handle = d.handle

    def lie(event):
        theirs = d.study.tally(1).offers.get(a.id)
        if isinstance(event, events.Offered | events.Masked) and not theirs:
            d.later(0.05, lambda: lie(event))
        elif isinstance(event, events.Offered) and copied != "dealing as a seed":
            with_key = event.offer.model_copy(update={"key": theirs.body.key})
            handle(events.Offered(net.study, theirs.body if copied == "offer" else with_key))
        elif isinstance(event, events.Masked) and copied == "dealing as a seed":
            how = event.masking.model_copy(update={"dealing": theirs.body.dealing})
            handle(events.Masked(net.study, event.order, event.delta, how))
        elif isinstance(event, events.Masked):
            d.later(10, lambda: publish(d, Abstention(study=net.study, round=1)))
        else:
            handle(event)

    d.handle = lie
    key = d.study.approved[a.id].key
    publish(d, Approval(study=net.study, samples=d.samples, fingerprint=None, key=key))
    net.until(lambda: 2 in a.positions)
    net.wait(1)
    tally, chosen = a.study.tally(1), a.study.certified(1)
    (own,) = (secret for secret, (origin, _) in chosen.secrets.items() if origin.dealer == d.id)
    assert all(tally.released[net[name].id] for name in "abc")
    assert not [name for name in "abc" if own in tally.released[net[name].id]]
    assert a.outcomes[1]["a"] == "void"
