"""`peerward pacs`: the hospital's image archives."""

import typer

app = typer.Typer(no_args_is_help=True, help="Read from a PACS, and send results back.")
