"""The `peerward` command of a site that soon counts a silent peer as gone."""

from peerward_agent.cli.main import main
from peerward_agent.network import links
from peerward_protocol import attendance, pings

if __name__ == "__main__":
    links.KEEP_ALIVE, links.QUIET_AFTER, links.SILENT_AFTER = 0.5, 3.0, 8.0
    attendance.ABSENT_AFTER, pings.PING_EVERY = 4.0, 1.0
    main()
