"""Settings under which a study's privacy would not hold as stated."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from peerward_protocol.settings import StudySettings


def privacy_conflicts(settings: "StudySettings") -> dict[str, bool]:
    """Each in words, and whether these settings have it."""
    privacy, exchange = settings.privacy, settings.exchange
    private, masked = privacy.private, privacy.secure_aggregation
    return {
        "privacy.level cannot go with data.stratify, under which one patient moves others across"
        " the split: leave it out": private and bool(settings.data.stratify),
        "privacy.level cannot go with training.smote, whose made-up cases blend patients: set"
        " smote = false": private and settings.training.smote,
        "privacy.level cannot go with batch norm on the hidden layer, whose statistics come from"
        ' patients: set head.batch_norm = "features"': private
        and settings.head.batch_norm == "both",
        "training.outer_momentum would carry a site's update, with only its share of the noise,"
        " into later sums: set it to 0": privacy.shares_noise
        and settings.training.outer_momentum > 0,
        "privacy.level withholds validation scores, which exchange.only_if_improved and"
        " exchange.patience would give away: leave both out": (
            private and (exchange.only_if_improved or exchange.patience is not None)
        ),
        'privacy.level withholds training times, which exchange.wait_minutes = "auto" goes by:'
        " give a number of minutes": private and exchange.wait_minutes == "auto",
        "privacy.secure_aggregation adds up all the sites: set exchange.neighbours = 1.0": (
            masked and exchange.neighbours < 1
        ),
        'privacy.secure_aggregation hides the single updates that "geometric-median" compares: set'
        ' exchange.rule = "weighted-mean"': masked and exchange.wary,
        "privacy.secure_aggregation fixes the weights before it is known who is in the sum: leave"
        " exchange.max_weight out": masked and exchange.max_weight is not None,
        "privacy.secure_aggregation needs over two thirds of the sites in every sum: leave"
        " exchange.only_if_improved out": masked and exchange.only_if_improved,
    }
