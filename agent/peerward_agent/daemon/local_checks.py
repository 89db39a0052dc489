"""What on this machine would keep peers away, or stop a study."""

import ipaddress
import shutil

from peerward_agent.daemon.agent import Agent
from peerward_agent.daemon.membership import own_addresses
from peerward_agent.network.interfaces import obstacle_to_listening
from peerward_protocol.addresses import split_address

LITTLE_DISK = 2e9
# Three rounds' bases, the first model, a residual, and what is being trained and mixed.
MODELS_KEPT = 8


def troubles_here(agent: Agent) -> list[str]:
    config, running = agent.home.db.config, agent.links is not None
    troubles = [] if running else ["This site is not running. Start `peerward run`."]
    if config.listen and (obstacle := obstacle_to_listening(config.listen, running)):
        troubles.append(
            f"This site cannot listen on {config.listen}: {obstacle}. Choose another address with"
            " `peerward run --listen HOST:PORT`."
        )
    if (own := own_addresses(config)) and all(map(_is_loopback, own)):
        troubles.append(
            f"This site announces only {', '.join(own)}, which no other machine can reach. Unless"
            " peers come through a tunnel, use `peerward run --listen` or `--advertise`."
        )
    models = (study.plan.layout.dense_bytes for study in agent.site.ledger.studies.values())
    wanted = max(LITTLE_DISK, MODELS_KEPT * max(models, default=0))
    if (free := shutil.disk_usage(agent.home.folder).free) < wanted:
        troubles.append(
            f"The disk of {agent.home.folder} has {free / 1e9:.1f} GB free. Keep at least"
            f" {wanted / 1e9:.1f} GB free, or a study may have to stop."
        )
    return troubles


def _is_loopback(address: str) -> bool:
    host, _ = split_address(address)
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
