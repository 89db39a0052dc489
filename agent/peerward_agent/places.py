"""Where a site keeps things on this machine."""

from pathlib import Path

from peerward_protocol.errors import InputError

DATABASE = "site.db"


def home_folder(chosen: Path | None) -> Path:
    if chosen is not None:
        return chosen.expanduser().absolute()
    import platformdirs

    return platformdirs.user_data_path("peerward", appauthor=False)


def has_site(folder: Path) -> bool:
    return (folder / DATABASE).is_file()


def require_site(folder: Path) -> Path:
    if not has_site(folder):
        raise InputError(
            f"There is no site in {folder}. Make one with `peerward init --name NAME`, or with"
            " `peerward join CODE --name NAME` if you were invited."
        )
    return folder


def private_folder(path: Path) -> Path:
    """Make the folder if need be, and close it to the machine's other users."""
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.chmod(0o700)
    return path


def cache_folder(chosen_home: Path | None) -> Path:
    """Decoded images. They are patients' images still, so they stay in the home folder."""
    return private_folder(home_folder(chosen_home) / "cache")


def pacs_folder(chosen_home: Path | None) -> Path:
    return home_folder(chosen_home) / "pacs"


def cache_beside(pacs_file: Path) -> Path:
    """What a PACS has sent stays in its site's cache, so that no command asks for it twice."""
    return cache_folder(pacs_file.parents[1])
