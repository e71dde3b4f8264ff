"""Hands out loopback ports that stay free while their server restarts."""

import random
import socket

LOOPBACK = "127.0.0.1"

# Below the range from which the kernel numbers outgoing connections, so that none takes a stopped server's port.
_RANGE = (20000, 32000)
_claims: list[socket.socket] = []


def free_port() -> int:
    for _ in range(1000):
        port = random.SystemRandom().randrange(*_RANGE)
        # Holding the UDP port of the same number warns off the rigs in other processes.
        claim = socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind((LOOPBACK, port))
            socket.create_server((LOOPBACK, port)).close()
        except OSError:
            claim.close()
        else:
            _claims.append(claim)
            return port
    raise OSError(f"no free port in {_RANGE}")


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0
