"""Decoding what LangGraph serialized. Messages become LangChain's, and any other object becomes plain data."""

import json
from typing import Any, NamedTuple
from uuid import UUID

from langchain_core.messages import BaseMessage, convert_to_messages, messages_from_dict
from langgraph.checkpoint.serde import jsonplus
from pydantic import SecretStr

from statelab.database.secrets import Redactor
from statelab.errors import StatelabError

_MAX_DEPTH = 20  # of objects inside objects


class TranscriptRef(NamedTuple):
    """Stands for the first `head` messages of a list that the checkpointer keeps elsewhere."""

    transcript_id: str
    head: int


def as_message(value: Any) -> BaseMessage:
    """A reducer such as operator.add leaves messages as the dicts, pairs or texts that it was given."""
    try:
        if isinstance(value, dict) and "additional_kwargs" in value and "type" in value:
            return messages_from_dict([{"type": value["type"], "data": value}])[0]
        return value if isinstance(value, BaseMessage) else convert_to_messages([value])[0]
    except (AttributeError, KeyError, NotImplementedError, TypeError, ValueError):
        raise StatelabError("its list of messages holds something that is not a message.") from None


class Decoder:
    """Each checkpoint repeats the thread's messages, so a message is decoded once and then found by its bytes."""

    def __init__(self, serde: Any = None) -> None:
        """`serde` is the serializer of a checkpointer that the user gave us, and so is trusted. A file has none."""
        self._serde, self._depth = serde, 0
        self._messages: dict[bytes, BaseMessage] = {}
        self._plain = jsonplus.JsonPlusSerializer(__unpack_ext_hook__=self._object)

    def decode(self, kind: str, data: Any) -> Any:
        is_usual = self._serde is None or type(self._serde) is jsonplus.JsonPlusSerializer
        if is_usual and kind == "json":
            return json.loads(data, object_hook=_json_object)
        if is_usual and kind in ("msgpack", "null", "bytes", "bytearray"):
            return self._plain.loads_typed((kind, data))
        if self._serde is not None:
            return self.from_objects(self._serde.loads_typed((kind, data)))
        form = "pickled" if kind == "pickle" else "encrypted" if "+" in str(kind) else f"of type {kind!r:.30}"
        raise StatelabError(
            f"its checkpoints are {form}.", "Give the checkpointer itself, made with the same serializer."
        )

    def from_objects(self, value: Any) -> Any:
        """A value that a checkpointer has decoded, in the form that decode() gives."""
        try:
            return self._plain.loads_typed(self._plain.dumps_typed(value))
        except TypeError:  # it holds an object that only pickle can save
            if isinstance(value, dict):
                return {key: self.from_objects(each) for key, each in value.items()}
            return Redactor().plain(value)

    def _object(self, code: int, data: bytes) -> Any:
        if (message := self._messages.get(data)) is not None:
            return message
        if self._depth > _MAX_DEPTH:
            return "<nested>"
        if code == jsonplus.EXT_NUMPY_ARRAY:
            return "<ndarray>"
        self._depth += 1
        try:
            inner = self._plain.loads_typed(("msgpack", data))
        finally:
            self._depth -= 1
        if code == jsonplus.EXT_DELTA_SNAPSHOT:
            return inner
        if code == jsonplus.EXT_TRANSCRIPT_REF:
            return TranscriptRef(*inner)
        if isinstance(value := _plain_object(inner[1], inner[2]), BaseMessage):
            self._messages[data] = value
        return value


def _plain_object(class_name: str, arguments: Any) -> Any:
    match class_name, arguments:
        case _, {"type": str(), "content": _, "additional_kwargs": _}:
            return as_message(arguments)
        case "Overwrite", {"value": value}:
            return {"__overwrite__": value}  # the plain form, which LangGraph also takes
        case "SecretStr" | "SecretBytes" | "Secret", _:
            return SecretStr(str(arguments))
        case "UUID", str():
            return str(UUID(arguments))
    return arguments


def _json_object(value: dict[str, Any]) -> Any:
    """JSON has an object with the path of its class. LangGraph wrote that before msgpack, and LangGraph.js does."""
    match value:
        case {"lc": int(), "id": [*_, str(name)], "kwargs": {"content": _} as fields} if "Message" in name:
            kind = name if name.endswith("Chunk") else name.removesuffix("Message").lower()
            return as_message({"type": kind, "additional_kwargs": {}, **fields})
        case {"lc": int(), "id": [*_, str(name)]}:
            return _plain_object(name, value.get("kwargs") or value.get("args"))
    return value
