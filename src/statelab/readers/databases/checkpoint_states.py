"""What each checkpoint of a thread holds: its messages and fields, its new replies, and what was to run next."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage

from statelab.conversation import Usage
from statelab.errors import StatelabError
from statelab.readers.databases.decoding import as_message
from statelab.readers.databases.delta_channels import DeltaChannels
from statelab.readers.databases.items import Items
from statelab.readers.databases.saved import Saved
from statelab.readers.usage import model_in, usage_in
from statelab.run.builder import RunBuilder
from statelab.strategies.langchain_messages import to_openai

# The names that LangGraph gives to its own channels and tasks in a database.
START, _PREVIOUS, _ROOT, _SENDS = "__start__", "__previous__", "__root__", "__pregel_tasks"
_INTERRUPT, _ERROR, _TRIGGER, _NODE_TASK = "__interrupt__", "__error__", "branch:to:", "~__pregel_pull, "
_OWN_METADATA = {"source", "step", "parents", "writes", "counters_since_delta_snapshot"}


class Reply(NamedTuple):
    position: int
    usage: Usage | None
    model: str | None


@dataclass(eq=False, slots=True)
class Moment:
    """A checkpoint of the outer graph. Its values are item ids, so a long thread's all fit in memory."""

    id: str
    parent_id: str | None
    source: str | None  # input, loop, update or fork
    step: int
    time: datetime
    settings: dict[str, Any]
    secrets: list[str]
    shared_ids: list[str]  # later moments append to this list
    message_count: int
    field_ids: list[str]
    replies: list[Reply]  # those that no earlier checkpoint has
    next_nodes: list[str]  # first those that then changed the messages
    has_work_left: bool
    input_version: Any  # changes with each input
    resume_versions: dict[str, Any]  # change with each resume
    waiting: list[Any] | None  # what a pause here asks for
    error: str | None
    size: int
    later_bytes: Counter[str] = field(default_factory=Counter)  # saved in the step that follows, by agent

    @property
    def message_ids(self) -> list[str]:
        return self.shared_ids[: self.message_count]


def _is_internal(channel: str) -> bool:
    return ":" in channel or (channel.startswith("__") and channel != _ROOT)


class MomentReader:
    """Give it the checkpoints of one thread, oldest first."""

    def __init__(self, builder: RunBuilder) -> None:
        self._items, self._deltas = Items(builder), DeltaChannels(builder.skipped)
        self.field: str | None = None  # the one that holds the messages
        self._messages: list[Any] = []  # those of the last checkpoint
        self._ids: list[str] = []
        self._seen: set[Any] = set()  # the replies so far

    def read(self, saved: Saved) -> Moment:
        assert saved.checkpoint is not None
        checkpoint, metadata, redactor = saved.checkpoint, saved.metadata, self._items.redactor
        settings, secrets = self._items.settings(
            {k: v for k, v in metadata.items() if k not in _OWN_METADATA}
        )
        values = self._deltas.values(saved)
        state = {name: value for name, value in values.items() if not _is_internal(name)}
        if (previous := values.get(_PREVIOUS)) is not None:  # all the state of an @entrypoint
            is_dict = isinstance(previous, dict)
            state = {str(k): v for k, v in previous.items()} if is_dict else {"previous": previous}
        self._choose_field(state)
        if state.get("messages") == []:
            del state["messages"]
        replies = self._read_messages((self.field and state.pop(self.field, None)) or [])
        stops = [write for write in saved.writes if write.channel in (_INTERRUPT, _ERROR)]
        asked = [each for write in stops if write.channel == _INTERRUPT for each in _as_list(write.value())]
        errors = [redactor.text(str(write.value()))[:2000] for write in stops if write.channel == _ERROR]
        waiting = [each.get("value") if isinstance(each, dict) else each for each in asked]
        resumed = checkpoint["versions_seen"].get(_INTERRUPT, {})
        time = datetime.fromisoformat(checkpoint["ts"])
        size_of_stops = sum(write.size for write in stops)
        return Moment(
            saved.id,
            saved.parent_id,
            metadata.get("source"),
            int(metadata.get("step", 0)),
            time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time,
            settings,
            secrets,
            self._ids,
            len(self._ids),
            self._items.fields({name: _plain(value) for name, value in state.items()}),
            replies,
            self._writers(saved) + (due := _due_nodes(values)),
            bool(due),
            checkpoint["channel_versions"].get(START),
            {name: version for name, version in resumed.items() if _is_internal(name)},
            redactor.plain(waiting) if len(stops) > len(errors) else None,
            # When one task fails, those that ran beside it are cancelled.
            min(errors, key=lambda error: error.startswith("CancelledError"), default=None),
            saved.size + size_of_stops,
            Counter({"": sum(write.size for write in saved.writes) - size_of_stops}),
        )

    def _choose_field(self, state: dict[str, Any]) -> None:
        """The field `messages`, or else the first to hold messages. Of several, the user's comes first."""
        if self.field != "messages" and _messages_in(state.get("messages"), texts_count=True):
            self.field = "messages"
        elif self.field is None:
            found = {name: messages for name, value in state.items() if (messages := _messages_in(value))}
            ranks = {name: (any(m.type == "human" for m in each), len(each)) for name, each in found.items()}
            self.field = max(ranks, key=ranks.__getitem__, default=None)

    def _read_messages(self, messages: list[Any]) -> list[Reply]:
        """Most checkpoints only add to the last one's messages, and then only the new ones are converted."""
        if not isinstance(messages, list):
            raise StatelabError(f"its field {self.field!r} stopped being a list of messages.")
        only_added = messages[: len(self._messages)] == self._messages
        self._messages, self._ids = messages, self._ids if only_added else []
        ids, replies = self._ids, []
        for message in map(as_message, messages[len(ids) :]):
            plain = to_openai(message)
            ids.append(
                self._items.message(plain, message.additional_kwargs.get("lc_source") == "summarization")
            )
            if plain["role"] == "assistant":
                # A reply with no id is known by its text and by what it answers. Even those can repeat.
                key = message.id or tuple(ids[-2:])
                if key not in self._seen or (not message.id and only_added and len(ids) == len(messages)):
                    self._seen.add(key)
                    usage = getattr(message, "usage_metadata", None)
                    usage = usage_in({"usage": usage or message.response_metadata.get("token_usage")})
                    replies.append(Reply(len(ids) - 1, usage, model_in(message.response_metadata)))
        return replies

    def _writers(self, saved: Saved) -> list[str]:
        """The nodes that changed the messages in the step after this checkpoint."""
        paths = (write.task_path for write in saved.writes if write.channel in (self.field, _PREVIOUS))
        return [path.removeprefix(_NODE_TASK) for path in paths if path.startswith(_NODE_TASK)]


def _due_nodes(values: dict[str, Any]) -> list[str]:
    """The nodes that a checkpoint's values will start."""
    names = [name.removeprefix(_TRIGGER) for name in values if name.startswith(_TRIGGER)]
    names += [str(send[0]) for send in values.get(_SENDS) or () if isinstance(send, list)]
    return names + [START] * (START in values)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _messages_in(value: Any, texts_count: bool = False) -> list[BaseMessage]:
    if not isinstance(value, list) or not value or (isinstance(value[0], str) and not texts_count):
        return []
    try:
        return list(map(as_message, value))
    except StatelabError:
        if isinstance(value[0], BaseMessage) and texts_count:
            raise
        return []


def _plain(value: Any) -> Any:
    """Any other list of messages is an ordinary field, in OpenAI's format."""
    is_messages = isinstance(value, list) and value and all(isinstance(each, BaseMessage) for each in value)
    return list(map(to_openai, value)) if is_messages else value
