"""What the viewer says of a model, a picture and a probability, on screen and in a saved PNG."""

from peerward_agent.jobs.view_requests import LoadedModel, Series, Verdict, Window
from peerward_agent.report import cautions
from peerward_agent.variants import Variant

CAUTION = "Research software, not a medical device. Do not use it for a patient's care."
UNLIKE = f"This image {cautions.UNLIKE}"
TITLES: dict[Variant, str] = {
    "federated": "Federated model",
    "best": "Federated model, best round",
    "alone": "One site alone",
    "tuned": "Federated model, tuned at one site",
}


def percent(probability: float) -> str:
    """Rounding must not make a model look certain."""
    if probability >= 0.9995:
        return ">99.9%"
    return "<0.1%" if probability < 0.0005 else f"{probability:.1%}"


def origin(model: LoadedModel) -> str:
    unfinished = model.variant == "federated" and model.round < model.rounds
    when = f"round {model.round:,} of {model.rounds:,}{', not final' if unfinished else ''}"
    return f"{model.name} · {when} · model\N{NO-BREAK SPACE}{model.model_id[:12]}"


def evidence(model: LoadedModel, label: int | None, method: str) -> str:
    return "" if label is None else f"Evidence for {model.classes[label]}, by {method}."


def surprise(model: LoadedModel, verdict: Verdict | None) -> str:
    """For a call that looks like a mistake."""
    if verdict is None or model.multi_label:
        return ""
    chances = verdict.probabilities
    if chances[verdict.leading] == max(chances):
        return ""
    called, likeliest = model.classes[verdict.leading], model.classes[chances.index(max(chances))]
    return (
        f'"{called}" is called though "{likeliest}" is more probable, or it would too often be'
        " missed. The rule is below."
    )


def sentence(reason: str) -> str:
    return f"{reason[:1].upper()}{reason[1:].rstrip('.')}."


def number(value: float, step: float) -> str:
    return f"{round(value)}" if step >= 1 or abs(value) >= 100 else f"{value:.3g}"


def window_line(window: Window, step: float, inverted: bool) -> str:
    line = f"W {number(window.width, step)}  L {number(window.centre, step)}"
    return f"{line}  inverted" if inverted else line


def patient_lines(series: Series) -> list[str]:
    header = series.header
    age = ""
    if header.age is not None:
        age = f"{int(header.age)} y" if header.age >= 2 else f"{round(12 * header.age)} mo"
    return _lines(series.patient_name, header.patient, f"{header.sex}  {age}".strip())


def exam_lines(series: Series, identifying: bool) -> list[str]:
    header, day = series.header, series.header.date
    kind = f"{header.modality}  {header.view}".strip()
    if not identifying:
        return _lines(kind)
    return _lines(kind, day and f"{day[:4]}-{day[4:6]}-{day[6:8]}", header.accession)


def _lines(*texts: str) -> list[str]:
    return list(dict.fromkeys(filter(None, texts)))
