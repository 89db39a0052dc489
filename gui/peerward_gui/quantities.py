"""Numbers as people read them."""

NONE = "\N{EN DASH}"


def size(count: float) -> str:
    for unit in "B", "kB", "MB", "GB", "TB":
        if count < 999.5 or unit == "TB":
            break
        count /= 1000
    return f"{count:.{int(count < 9.95 and unit != 'B')}f} {unit}"


def duration(seconds: float) -> str:
    """No more exact than an estimate deserves."""
    if seconds < 57.5:
        return f"{max(5, 5 * round(seconds / 5))} s"
    if (minutes := round(seconds / 60)) < 90:
        return f"{minutes} min"
    if (hours := round(seconds / 1800) / 2) < 48:
        return f"{hours:g} h"
    return f"{round(hours / 24):,} days"


def decimal(value: float | None) -> str:
    return NONE if value is None else f"{value:.3f}" if abs(value) < 1000 else f"{value:.1e}"
