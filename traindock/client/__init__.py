"""The Python client. It speaks only the public HTTP API."""

from traindock.client.catalogue import Catalogue
from traindock.client.exports import Exports
from traindock.client.jobs import Jobs
from traindock.client.outputs import Outputs
from traindock.client.sweeps import Sweeps
from traindock.client.team import Team


class Client(Exports, Jobs, Outputs, Sweeps, Catalogue, Team):
    """One traindock server.

    `url` defaults to TRAINDOCK_URL, then to the server that runs in `home`, then to
    localhost:8000. `token` defaults to TRAINDOCK_TOKEN, then, for that server alone, to its admin
    token. Waits, streams and downloads outlast a server that is away for `reconnect_seconds`.
    """
