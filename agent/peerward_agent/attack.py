"""What a membership-inference audit found. It stays at the site."""

from peerward_protocol.values import Value


class Attack(Value):
    members: int
    others: int
    """Patients that the model was trained on, and validation patients."""
    auc: float
    error: float | None
    """The AUC's standard error."""
    hit_rate: float | None
    """The members found at 1% false alarms. It takes a hundred others to tell."""

    @property
    def leaks(self) -> bool:
        """Beyond what chance gives in one audit of a hundred."""
        return self.error is not None and self.auc - 2.33 * self.error > 0.5
