"""The agent words its remedies for a terminal. Here they name the window's own controls."""

import re

_COLUMNS = "under Columns, on the Data screen"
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
}


def for_the_window(text: str) -> str:
    for said, instead in _REWORDED.items():
        text = re.sub(said, instead, text)
    return text
