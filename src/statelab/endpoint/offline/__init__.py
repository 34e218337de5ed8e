"""The offline model. Its reply depends on the request and on nothing else."""

from statelab.endpoint.offline.model import respond

__all__ = ["respond"]
