"""Recording what an invocation reads from and writes to a LangGraph store. Nothing else in it is read."""

from collections.abc import Iterable
from typing import Any

from langgraph.store.base import Item, PutOp

from statelab.recording.wrapping import Proxy


class RecordedStore(Proxy):
    """Wraps a store of any class, and is equal to it."""

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._wrapped, name, value)

    def __eq__(self, other: object) -> bool:
        return bool(self._wrapped == other)

    def __hash__(self) -> int:
        return hash(self._wrapped)

    def __repr__(self) -> str:
        return repr(self._wrapped)

    def _record_reads(self, found: Any) -> Any:
        with self._invocation.guard("store"):
            for item in found if isinstance(found, list) else [found]:
                if isinstance(item, Item):
                    self._invocation.store_op("read", item.namespace, item.key, item.value)
        return found

    def _record_write(self, namespace: Any, key: Any, value: Any) -> None:
        with self._invocation.guard("store"):
            self._invocation.store_op("delete" if value is None else "put", namespace, key, value)

    def _record_batch(self, ops: list[Any], results: list[Any]) -> list[Any]:
        for op, result in zip(ops, results, strict=False):
            if isinstance(op, PutOp):
                self._record_write(op.namespace, op.key, op.value)
            else:
                self._record_reads(result)
        return results

    def get(self, *args: Any, **kwargs: Any) -> Any:
        return self._record_reads(self._wrapped.get(*args, **kwargs))

    async def aget(self, *args: Any, **kwargs: Any) -> Any:
        return self._record_reads(await self._wrapped.aget(*args, **kwargs))

    def search(self, *args: Any, **kwargs: Any) -> Any:
        return self._record_reads(self._wrapped.search(*args, **kwargs))

    async def asearch(self, *args: Any, **kwargs: Any) -> Any:
        return self._record_reads(await self._wrapped.asearch(*args, **kwargs))

    def put(self, namespace: Any, key: Any, value: Any, *args: Any, **kwargs: Any) -> None:
        self._wrapped.put(namespace, key, value, *args, **kwargs)
        self._record_write(namespace, key, value)

    async def aput(self, namespace: Any, key: Any, value: Any, *args: Any, **kwargs: Any) -> None:
        await self._wrapped.aput(namespace, key, value, *args, **kwargs)
        self._record_write(namespace, key, value)

    def delete(self, namespace: Any, key: Any) -> None:
        self._wrapped.delete(namespace, key)
        self._record_write(namespace, key, None)

    async def adelete(self, namespace: Any, key: Any) -> None:
        await self._wrapped.adelete(namespace, key)
        self._record_write(namespace, key, None)

    def batch(self, ops: Iterable[Any]) -> list[Any]:
        return self._record_batch(ops := list(ops), self._wrapped.batch(ops))

    async def abatch(self, ops: Iterable[Any]) -> list[Any]:
        return self._record_batch(ops := list(ops), await self._wrapped.abatch(ops))
