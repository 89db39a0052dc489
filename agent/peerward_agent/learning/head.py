"""The layers between a case's features and its classes."""

from collections import OrderedDict

from torch import Tensor, nn

from peerward_protocol.settings import HeadSettings


def make_head(settings: HeadSettings, width: int, classes: int) -> nn.Sequential:
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    if settings.batch_norm != "none":
        layers["norm"] = nn.BatchNorm1d(width)
    if settings.hidden:
        layers["hidden"], layers["activation"] = nn.Linear(width, settings.hidden), nn.ReLU()
        width = settings.hidden
    if settings.batch_norm == "both":
        layers["hidden_norm"] = nn.BatchNorm1d(width)
    layers["dropout"], layers["out"] = nn.Dropout(settings.dropout), nn.Linear(width, classes)
    return nn.Sequential(layers)


def scale(settings: HeadSettings, features: Tensor) -> Tensor:
    """By image: bounds taken over a data set would be two patients' values, shared with all."""
    features = features.float()
    if settings.scaling == "none":
        return features
    low, high = features.amin(1, keepdim=True), features.amax(1, keepdim=True)
    return (features - low) / (high - low).clamp(min=1e-12)
