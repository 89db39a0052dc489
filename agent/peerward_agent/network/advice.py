"""What a probe found, in words that can be forwarded to a network administrator."""

import socket

from peerward_agent.network.probe import Outcome, Probe
from peerward_agent.network.proxy import PASSWORD, USER
from peerward_protocol.addresses import split_address

_ALLOW = "Please allow TCP connections from {here} to {there}: outgoing here, incoming at {peer}."
_ASK = "Ask {peer} for its address, and give it to `peerward peers add-address`."
_WORDS: dict[Outcome, str] = {
    "reached": "Reached.",
    "unknown-name": "The name {host} does not resolve on {here}. Please check this machine's DNS,"
    " or ask {peer} for its IP address. It is wanted for an outgoing connection to {there}.",
    "no-route": "There is no route to {host}: a VPN is down, that machine is off, or a firewall"
    " rejects the connection. " + _ALLOW,
    "refused": "The connection was refused: `peerward run` is not running at {peer}, it listens"
    " on another port, or a firewall rejects the connection. If it is running: " + _ALLOW,
    "timed-out": "Nothing answered: a firewall drops the connection, or that machine is off. "
    + _ALLOW,
    "blocked-here": "This machine's own firewall or security software forbids the connection. "
    + _ALLOW,
    "closed": "The connection from {here} to {there} was accepted and closed at once. If that is"
    " a tunnel or a forwarded port, its far end is down or its certificate was refused.",
    "silent": "The connection from {here} to {there} was accepted, but Peerward does not answer"
    " on it. Another program has that port, such as a web server or a TLS tunnel, or a firewall"
    " that inspects traffic holds it back.",
    "other-service": "Something other than Peerward answers at {there}. " + _ASK,
    "other-key": "What answers at {there} does not have the key of {peer}: it is another site, or"
    " {peer} was set up anew. " + _ASK,
    "not-let-in": "The network is in order, but {peer} does not let this site in. It has removed"
    " this site, or has not yet heard from the inviting site that this one joined.",
    "proxy-down": "The proxy does not answer. Please check that it runs, and allow outgoing TCP"
    " connections from {here} to {proxy}.",
    "not-a-proxy": "What answers at {proxy} is not a SOCKS5 proxy. An HTTP proxy will not do.",
    "proxy-login": "The proxy at {proxy} did not accept the login. Set {login} for `peerward`,"
    " or unset them if the proxy wants none.",
    "proxy-forbids": "The proxy at {proxy} forbids the connection. Please let it pass outgoing TCP"
    " connections from {here} to {there}.",
    "proxy-cannot-reach": "The proxy at {proxy} could not connect. Check that `peerward run` is"
    " running at {peer} and that the proxy can resolve the host. Please allow TCP connections"
    " from the proxy to {there}: outgoing here, incoming at {peer}.",
}


def explain(found: Probe, peer: str) -> str:
    return _WORDS[found.outcome].format(
        peer=peer,
        here=socket.gethostname() + (f" ({found.source})" if found.source else ""),
        host=split_address(found.address)[0],
        there=spell(found.address),
        proxy=found.proxy and spell(found.proxy),
        login=f"{USER} and {PASSWORD}",
    )


def spell(address: str) -> str:
    host, port = split_address(address)
    return f"{host} port {port}"
