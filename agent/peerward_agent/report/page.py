"""The simulation's results as one self-contained page."""

from typing import Any

from peerward_protocol.settings import StudySettings


def score_rows(test: dict[str, Any]) -> list[tuple[str, str, str]]:
    """Model, AUC and balanced accuracy, as a person reads them."""
    models = {"Federated": test["federated"], "All data pooled": test.get("pooled")}
    models |= {f"{site} alone": scores for site, scores in test.get("alone", {}).items()}
    return [
        (model, _shown(scores["auc"]), _shown(scores["balanced_accuracy"]))
        for model, scores in models.items()
        if scores
    ]


def simulation_page(settings: StudySettings, results: dict[str, Any]) -> str:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    return environment.get_template("simulation.html").render(
        results,
        settings=settings.model_dump(mode="json", exclude_none=True),
        scores=score_rows(results["test"]) if results["test"] else [],
    )


def _shown(score: float | None) -> str:
    return "undefined" if score is None else f"{score:.3f}"
