"""The sites' accounts of a finished study, as `simulate --json` prints them."""

from typing import Any

from peerward_agent.imaging.cases import Cases


def summarise(
    statuses: list[dict[str, Any]], shown: list[dict[str, Any]], own: dict[str, Cases]
) -> dict[str, Any]:
    rounds: dict[int, list[dict[str, Any]]] = {}
    for entry in (entry for study in shown for entry in study["history"]):
        rounds.setdefault(entry["round"], []).append(entry)
    return {
        "study": shown[0]["name"],
        "dense_bytes": shown[0]["dense_bytes"],
        "sites": [
            {
                "name": status["name"],
                "rounds_done": study["rounds_done"],
                "model_id": study["model_id"],
                "train_images": len(own[status["name"]].part("train")),
                "uploads": sum(entry["update_bytes"] is not None for entry in study["history"]),
                "bytes_sent": status["bytes_sent"],
                "bytes_received": status["bytes_received"],
            }
            for status, study in zip(statuses, shown, strict=True)
        ],
        "rounds": [
            {
                "round": number,
                **{
                    key: max(entry[key] or 0 for entry in entries)
                    for key in ("seconds", "train_seconds", "update_bytes")
                },
                "loss": dict(sorted(entries[0]["loss"].items())),
                "validation": dict(sorted(entries[0]["validation"].items())),
            }
            for number, entries in sorted(rounds.items())
        ],
    }
