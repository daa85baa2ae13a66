"""The API server's version, in the ledger."""

from berth.model import server
from berth.model.kinds import SERVER
from state.store import Store


def save_version(store: Store, version: server.ServerVersion) -> None:
    store.run("server_version", kind=SERVER.name, key=server.KEY, body=version.encode())
