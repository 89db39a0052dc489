"""The most that Peerward takes. Each is checked before the thing is unpacked or decoded."""

MB = 1_000_000

FILE_BYTES = 1000 * MB
PICTURE_PIXELS = 64_000_000
VOLUME_PIXELS = 600_000_000
SLICES = 5000
DAMAGED_SLICES = 0.1
"""The share of a series that may be done without."""
SECONDS_A_CASE = 300

ARCHIVE_FILES = 500_000
ARCHIVE_BYTES = 500_000 * MB
ARCHIVE_RATIO = 200
"""How many times larger an archive may unpack, once that is over FILE_BYTES."""

EXAM_BYTES = 4000 * MB
"""From a PACS. It is held in memory."""

FOLDER_FILES = 5_000_000
TABLE_BYTES = 100 * MB
TABLE_CELLS = 20_000_000
