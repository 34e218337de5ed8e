"""Noting what an invocation reads from a LangGraph store and writes to it. The rest of the store is never read."""

from collections.abc import Iterable
from typing import Any

from langgraph.store.base import Item, PutOp

from statelab.recording.invocation import Invocation


class TappedStore:
    """Stands in for a store of any class."""

    def __init__(self, store: Any, invocation: Invocation) -> None:
        vars(self).update(_store=store, _invocation=invocation)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self._store.__class__

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_store"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._store, name, value)

    def __eq__(self, other: object) -> bool:
        return bool(self._store == other)

    def __hash__(self) -> int:
        return hash(self._store)

    def __repr__(self) -> str:
        return repr(self._store)

    def _read(self, found: Any) -> Any:
        with self._invocation.guard("store"):
            for item in found if isinstance(found, list) else [found]:
                if isinstance(item, Item):
                    self._invocation.store_op("read", item.namespace, item.key, item.value)
        return found

    def _wrote(self, namespace: Any, key: Any, value: Any) -> None:
        with self._invocation.guard("store"):
            self._invocation.store_op("delete" if value is None else "put", namespace, key, value)

    def _did(self, ops: list[Any], results: list[Any]) -> list[Any]:
        for op, result in zip(ops, results, strict=False):
            if isinstance(op, PutOp):
                self._wrote(op.namespace, op.key, op.value)
            else:
                self._read(result)
        return results

    def get(self, *args: Any, **kwargs: Any) -> Any:
        return self._read(self._store.get(*args, **kwargs))

    async def aget(self, *args: Any, **kwargs: Any) -> Any:
        return self._read(await self._store.aget(*args, **kwargs))

    def search(self, *args: Any, **kwargs: Any) -> Any:
        return self._read(self._store.search(*args, **kwargs))

    async def asearch(self, *args: Any, **kwargs: Any) -> Any:
        return self._read(await self._store.asearch(*args, **kwargs))

    def put(self, namespace: Any, key: Any, value: Any, *args: Any, **kwargs: Any) -> None:
        self._store.put(namespace, key, value, *args, **kwargs)
        self._wrote(namespace, key, value)

    async def aput(self, namespace: Any, key: Any, value: Any, *args: Any, **kwargs: Any) -> None:
        await self._store.aput(namespace, key, value, *args, **kwargs)
        self._wrote(namespace, key, value)

    def delete(self, namespace: Any, key: Any) -> None:
        self._store.delete(namespace, key)
        self._wrote(namespace, key, None)

    async def adelete(self, namespace: Any, key: Any) -> None:
        await self._store.adelete(namespace, key)
        self._wrote(namespace, key, None)

    def batch(self, ops: Iterable[Any]) -> list[Any]:
        return self._did(ops := list(ops), self._store.batch(ops))

    async def abatch(self, ops: Iterable[Any]) -> list[Any]:
        return self._did(ops := list(ops), await self._store.abatch(ops))
