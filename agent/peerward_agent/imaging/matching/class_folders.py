"""A folder or archive with one sub-folder a class, perhaps inside train and test folders."""

from collections import defaultdict
from collections.abc import Callable, Mapping

from peerward_agent.imaging.decoding.reader import Reader
from peerward_agent.imaging.disk import FileRef, Unreadable, is_archive
from peerward_agent.imaging.matching.claims import Gathered, named_from, sort_out
from peerward_agent.imaging.matching.grouping import is_viewer_file
from peerward_agent.imaging.names import word
from peerward_agent.imaging.notes import Cause, Notes, counted
from peerward_agent.imaging.source import DataSource
from peerward_agent.imaging.tables.labels import Labeller, Task, task_of_words
from peerward_agent.imaging.tables.roles import SPLIT_WORDS
from peerward_agent.imaging.tables.rows import Row
from peerward_agent.imaging.tables.sheet import TABLES
from peerward_protocol.data_settings import DataSettings
from peerward_protocol.errors import InputError


def from_class_folders(
    source: DataSource, task: Task | None, data: DataSettings, reader: Reader, notes: Notes
) -> Gathered:
    if source.extra_columns:
        raise InputError(f'{source.path} is not a table, so has no "{source.extra_columns[0]}".')
    name = named_from(source.path)
    headers = reader.headers(list(reader.disk.files(str(source.path))))
    kinds = {f: "damaged" if isinstance(h, Unreadable) else h.kind for f, h in headers.items()}
    by_folder = _by_folder(kinds, name, zipped=is_archive(FileRef(str(source.path))))
    classes = set(map(word, (*source.labels, *(task.classes if task else ()))))
    filled = {
        word(folder[-1])
        for folder, files in by_folder.items()
        if folder and any(kinds[file] != "clutter" for file in files)
    }
    tables = [name(f.name) for f in by_folder.get((), ()) if f.name.lower().endswith(TABLES)]
    # One folder beside a table is the table's images.
    if not filled or (tables and len(filled) == 1 and not filled & classes):
        raise InputError(
            f"{source.path} has no sub-folders of classes. Give a folder with one sub-folder a "
            f"class, or a label table{f' such as {tables[0]}' if tables else ''}."
        )

    named, clutter = [], 0
    for folder, files in by_folder.items():
        is_class = bool(folder) and word(folder[-1]) in classes
        if (
            not is_class
            and any(map(is_viewer_file, files))
            and "dicom" in kinds.values()
            and all(kinds[file] != "dicom" for file in files)
        ):
            clutter += len(files)
            continue
        originals, ignored = sort_out(files, name, reader, notes)
        named += [(folder, *original) for original in originals]
        clutter += ignored
    if clutter:
        notes.warn(f"Ignored {counted(clutter, 'file')} of reports, viewers and the like.")

    task = task or task_of_words((folder[-1] for folder, _, _ in named if folder), source.labels)
    labeller, claims = Labeller(task, source.labels, data), []
    for folder, image, original in named:
        if not folder:
            notes.skip(image, Cause.NO_LABEL, "not inside a class's folder")
        elif isinstance(labels := labeller.from_words(folder[-1], "/".join(folder)), str):
            notes.skip(image, Cause.NO_LABEL, labels)
        else:
            split = SPLIT_WORDS[word(folder[0])] if len(folder) > 1 else None
            claims.append((Row(image, labels, split=split), original))
    labeller.report(notes)
    return Gathered(task, claims, in_words=True)


def _by_folder(
    kinds: Mapping[FileRef, str], name: Callable[[str], str], *, zipped: bool
) -> dict[tuple[str, ...], list[FileRef]]:
    """Files by their class's folder, or by their split's and their class's."""
    folders = {file: name(file.name).split("/")[:-1] for file in kinds}
    of_images = [folders[file] for file, kind in kinds.items() if kind != "clutter"]
    # Zipping a folder puts one more around the classes.
    wrapped = zipped and len({tuple(path[:1]) for path in of_images}) == 1
    wrapped = wrapped and any(
        len(path) > 1 and word(path[0]) not in SPLIT_WORDS for path in of_images
    )
    found = defaultdict(list)
    for file, path in folders.items():
        inner = path[wrapped:]
        has_split = len(inner) > 1 and word(inner[0]) in SPLIT_WORDS
        found[tuple(inner[: 1 + has_split])].append(file)
    return found
