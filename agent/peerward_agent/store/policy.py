"""What this site demands of every study, whatever its plan says."""

from pydantic import Field

from peerward_protocol.privacy_settings import PrivacySettings
from peerward_protocol.values import Value


class Policy(Value):
    max_epsilon: float | None = Field(default=None, gt=0)
    """For one study."""
    budget: float | None = Field(default=None, gt=0)
    """For one patient, over all studies."""
    secure_aggregation: bool = False
    colluders: int = Field(default=1, ge=1)
    """That noise which the sites share must hold against."""

    def objection(self, privacy: PrivacySettings, trains: bool) -> str | None:
        """To giving this study an update, or the scores of a site that only tests."""
        limit = self.max_epsilon or self.budget
        faults = {
            "requires differential privacy, and the plan has none": limit and not privacy.private,
            f"allows epsilon {self.max_epsilon or 0:g} at most, and the plan has"
            f" {privacy.epsilon or 0:g}": (
                trains and self.max_epsilon and (privacy.epsilon or 0) > self.max_epsilon
            ),
            "requires secure aggregation, and the plan has none": (
                trains and self.secure_aggregation and not privacy.secure_aggregation
            ),
            f"requires noise that holds against {self.colluders} colluding sites, and the plan's"
            f" holds against {privacy.colluders}": (
                trains and privacy.shares_noise and privacy.colluders < self.colluders
            ),
        }
        found = [fault for fault, present in faults.items() if present]
        return f"This site's policy {'. It also '.join(found)}." if found else None
