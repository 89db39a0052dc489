"""What protects a study's patients and what does not, in words for whoever approves it."""

from dataclasses import dataclass

from peerward_protocol.privacy_settings import PrivacySettings


@dataclass(frozen=True)
class Protection:
    summary: str
    protects: list[str]
    does_not: list[str]


def protection(privacy: PrivacySettings) -> Protection:
    named = [f"differential privacy for each {privacy.level}, at epsilon {privacy.epsilon or 0:g}"]
    named = named * privacy.private + ["secure aggregation"] * privacy.secure_aggregation
    summary = ", and ".join(named) or "encryption alone, with no differential privacy"
    protects = [
        "Images, labels and patient identifiers stay at their site. All that leaves is encrypted,"
        " and goes only to the study's sites."
    ]
    does_not = []
    strength = f"epsilon {privacy.epsilon or 0:g} and delta {privacy.delta:g} over the whole study"
    if privacy.level == "patient":
        protects.append(
            "Noise limits what all that a site sends can tell of any one patient, however many"
            f" images they have: {strength}. Each site adds its own, and need trust no other."
        )
        does_not += [
            "It does not hide what holds for many of a site's patients, such as its usual scanner"
            " or its mix of diseases.",
            "A person under two patient ids counts as two patients. Where the data name no patient,"
            " each exam counts as one.",
        ]
    elif privacy.level == "site":
        protects.append(
            "Noise limits what all that a site sends can tell of its data as a whole, and so of"
            f" each patient: {strength}."
        )
        does_not.append(
            "This much noise leaves little to learn from, unless there are very many sites and few"
            " weights. The model may be no better than chance."
        )
    else:
        does_not.append(
            "There is no differential privacy. The model, and whoever is given it, may reveal"
            " whether a person was trained on, or something of their images."
        )
    if privacy.shares_noise:
        does_not.append(
            f"The sites share the noise, so the guarantee fails if more than {privacy.colluders} of"
            " them leave theirs out or pool what they know."
        )
    if privacy.private:
        does_not.append(
            "Noise does not cover whatever the proposer's starting weights were trained on, when a"
            " site answers, or that it stops for want of patients. A patient in several studies"
            " spends epsilon in each."
        )
    if privacy.secure_aggregation:
        protects.append(
            "Each update is masked, so that the sites learn only a sum of over two thirds of them,"
            " and of three at least."
        )
        does_not.append(
            "Sites that pool their own updates can take them from the sum. Nobody can inspect a"
            " masked update, so a site can spoil the model unseen."
        )
    elif not privacy.private:
        does_not.append(
            "Every site of the study sees each other's update, which reveals more than the model."
        )
    return Protection(f"Protected by {summary}.", protects, does_not)
