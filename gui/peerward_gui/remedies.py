"""The agent words its remedies for a terminal. Here they name the window's own controls."""

import re

_COLUMNS = "under Columns, on the Data screen"
_LABELS = "under Labels, on the Data screen"
_REWORDED = {
    r"Go on with `peerward study resume`": "Press Resume, on the Monitor screen, to go on",
    r"Decide with `peerward study approve` or `decline`": "It waits for this site's decision",
    r"Add one with `peerward invite`": "Invite one on the Peers screen",
    r"`peerward invite` makes": "Invite a site makes",
    r"`peerward data check` gives": "The Data screen gives",
    r"`peerward doctor` there": "Check connections, at that site,",
    r"Run `peerward audit verify`": "Press Verify",
    r"while `peerward run` is linked": "while this site is linked",
    r"with another --name": "with another name",
    r"--by and --ethics take": "The name and the reference take",
    r"--until (\S+) is": r"\1 is",
    r"(Name yours|Name the column of labels) with --columns \w+=NAME": rf"Choose it {_COLUMNS}",
    r"give it with --columns image=NAME or --columns accession=NAME": rf"choose it {_COLUMNS}",
    r'Give --columns "image=.*?", or --columns "image="': rf"Choose it {_COLUMNS}, or choose none",
    r'leave the column out with --columns "split="': rf"choose no split {_COLUMNS}",
    r'Map it with --labels ".*?=CLASS", or leave it out with ".*?="': (
        "Match it to a class or leave it out, under Labels on the Data screen"
    ),
    r"--labels (.*?)=(.*?): ": r'The label "\1" is matched to "\2". ',
    r"(Map your own words to them|give it) with --labels WORD=CLASS": rf"\1 {_LABELS}",
    r"with --images or --pacs, and name their column with --columns": (
        f"under Source, and name their column {_COLUMNS}"
    ),
    r"use `peerward data preview`": "drop it on this window",
    r"`peerward privacy (policy|show)`": "the Privacy screen",
    r"To stop, use `study leave`": "To stop, press Leave",
    r"--hours takes": '"Allowed hours" takes',
    r"--ca, --certificate and --key take": "They must be",
    r"(?<=address): other users of this machine can see a command line.*": '. Use "Sign-in".',
    r"--listen needs": '"Our address for C-MOVE" needs',
    r"https:// or dicoms://, or add --unencrypted": 'TLS, or tick "Send it even without TLS"',
    r"--key, and C-MOVE with TLS, need --certificate FILE": "That needs our certificate",
    r"Add --replace to change it": "Choose another name, or change that one",
    r"Use `peerward pacs add`": "Add one on the PACS screen",
    r"add the PACS again with --sender (\S+)": r'add \1 under "Other senders"',
    r"add it again with --listen HOST:PORT, for C-MOVE": "change it to retrieve by C-MOVE",
    r"with --ca FILE": 'under "Authority", on the PACS screen',
    r"with `peerward pacs add --replace`": "with Change, on the PACS screen",
    r"with --finding CLASS": 'under "Rank by"',
    r"add --accession NUMBER": "give an accession number",
    r"Run the command again when": "Try again when",
}


def for_the_window(text: str) -> str:
    for said, instead in _REWORDED.items():
        text = re.sub(said, instead, text)
    return text
