# %% [markdown]
# # 01 · State, Config, Context
#
# Alice is signed in to the support desk. Your code knows her name, and passes it to the agent. She asks
# "What's my name?", and the agent does not know. There is no error, and no warning.
#
# A call to an agent has three places to put a value, and they do very different things with it:
#
# ```python
# agent.invoke(state, config, context=context)
# ```
#
# In the next 30 minutes you will try each, then measure who can see what you put there. By the end you can take
# any value, such as an order id, a user id or an API key, and say where it goes and why.
#
# ## Your first agent
#
# In [lesson 00](00_start_here.ipynb) a model could only talk. An **agent** can also act, through **tools**:
# ordinary functions that you offer to the model. The model reads a tool's name, arguments and docstring. It cannot
# run the function; it can only reply with a request that you run it.

# %%
from langchain.tools import tool

ORDERS = {"ORD-9001": "a desk lamp, shipped on Monday", "ORD-9002": "two light bulbs, not yet shipped"}


@tool
def lookup_order(order_id: str) -> str:
    """Look up an order by its id."""
    return ORDERS.get(order_id, "no such order")


# %% [markdown]
# LangChain's `create_agent` writes the loop that serves those requests, and LangGraph runs it. Each visit to the
# model or to the tools is one **step**.
#
# ```mermaid
# flowchart LR
#     question([question]) --> model
#     model -- asks for a tool --> tools
#     tools -- result --> model
#     model -- asks for none --> answer([answer])
# ```
#
# Give it a model and the tools. `statelab.chat_model()` is LangChain's usual `ChatOpenAI`, pointed at the offline
# model.

# %%
from langchain.agents import create_agent

import statelab

model = statelab.chat_model()
agent = create_agent(model, tools=[lookup_order])

# %% [markdown]
# `invoke` runs the loop to its end. It takes a dictionary with a list of messages, and returns the same kind of
# dictionary. The last message in it is the answer. Our helper function `says` builds the input.


# %%
def says(text):
    return {"messages": [{"role": "user", "content": text}]}


result = agent.invoke(says("Where is order ORD-9001?"))
print(result["messages"][-1].text)

# %% [markdown]
# That is a working agent. Now we pass Alice's name, in all three places at once
# (`|` merges two dictionaries). **Before you run it:** which of the three will the model read?

# %%
result = agent.invoke(
    says("What's my name?") | {"name": "Alice"},
    {"configurable": {"name": "Alice"}},
    context={"name": "Alice"},
)
print(result["messages"][-1].text)

# %% [markdown]
# The model does not see the name in any of the three places. As in lesson 00, it knows only what it is sent, and
# passing a value to `invoke` does not send it. So what are the three places for?
#
# ## State: what the agent is working on
#
# **State** is a dictionary that changes as the agent works. The first argument of `invoke` is written into it,
# each step adds to it, and `invoke` returns what it has become. Use `stream` in place of `invoke` to watch.

# %%
for state in agent.stream(says("Where is order ORD-9001?"), stream_mode="values"):
    print([message.type for message in state["messages"]])

# %% [markdown]
# The state gains one message at a time: the question (`human`), the model's request for a tool (`ai`), the tool's
# result, and the answer. This is the `history` list of lesson 00, now kept by the framework.
#
# The state's keys are declared in a `TypedDict`. The default one, `AgentState`, gives you `messages` to work with.
# It has no `name`, so our `name` was left out of the state, with no warning. For keys of your own, extend it and pass
# it as `state_schema`. The `Annotated` line is explained below.

# %%
import operator
from typing import Annotated

from langchain.agents import AgentState


class Ticket(AgentState):
    order_id: str
    notes: Annotated[list[str], operator.add]


# %% [markdown]
# State lasts for one call unless something saves it. A **checkpointer** does: it saves a copy, a **checkpoint**,
# after each step, under the `thread_id` that you give. The next call with that id starts from the latest
# copy. That is all we need until [lesson 04](04_threads_checkpoints_store.ipynb).

# %%
from langgraph.checkpoint.memory import InMemorySaver


def new_desk():
    """An agent with an empty checkpointer, so that each experiment starts with no history."""
    return create_agent(model, state_schema=Ticket, checkpointer=InMemorySaver())


thread = {"configurable": {"thread_id": "ticket-1"}}

# %% [markdown]
# **Before you run it:** two turns each write both keys. What does each key hold at the end?

# %%
desk = new_desk()
desk.invoke(says("My lamp is broken.") | {"order_id": "ORD-9001", "notes": ["broken lamp"]}, thread)
state = desk.invoke(says("And no bulbs came.") | {"order_id": "ORD-9002", "notes": ["late bulbs"]}, thread)
state["order_id"], state["notes"], len(state["messages"])

# %% [markdown]
# `order_id` was replaced, and `notes` grew. What you pass in is an *update*, and each key has its own rule for
# applying it. By default the new value replaces the old. A key annotated with a function, its **reducer**, becomes
# `reducer(old, update)` instead, and `operator.add` joins two lists.
#
# `messages` has a reducer too, called `add_messages`. We passed only the new message each time, and the reducer added
# it. So the state holds 4 messages: two from Alice and two replies.
#
# ### Exercise 1: a reducer of your own
#
# The desk wants a key that lists the orders under discussion, without growing for ever. Write the reducer
# `recent_orders(old, update)`. Both arguments are lists of order ids, oldest first. `old` is empty at first, and
# `update` may repeat an id. Return the three most recently mentioned, each once, with the newest last. An order that
# is mentioned again moves to the end. Leave `old` as it was, because a checkpoint that is still being saved may share
# that list.


# %% exercise="recent-orders-reducer"
def recent_orders(old, update):
    raise NotImplementedError


# %% solution="recent-orders-reducer"
def recent_orders(old, update):
    orders = list(old)
    for order in update:
        if order in orders:
            orders.remove(order)
        orders.append(order)
    return orders[-3:]


# %%
statelab.exercise("recent-orders-reducer").check(recent_orders)

# %% [markdown]
# ## Config: how the framework should run this call
#
# The second argument is a `RunnableConfig`, a dictionary whose keys LangChain defines. It knows nothing of orders
# or customers. Its keys do three jobs: they let you watch a call, limit it, and pass settings down.
#
# ### Watching: `callbacks`, `run_name`, `run_id`, `tags`, `metadata`
#
# A **callback** is an object that is told when each piece of work starts and ends. Tracing services are built on
# them. LangChain includes a small one that just collects what it is told, so we can see where the other four keys,
# which are labels, appear.

# %%
from uuid import UUID

from langchain_core.tracers.run_collector import RunCollectorCallbackHandler

tracer = RunCollectorCallbackHandler()
config = {
    "callbacks": [tracer],
    "run_name": "support-turn",
    "run_id": UUID(int=9001),  # in real use, uuid4(): a new one for each call
    "tags": ["beta"],
    "metadata": {"channel": "email"},
}
result = agent.invoke(says("Where is order ORD-9001?"), config)

# %% [markdown]
# The trace is a tree of **runs**: the whole call, its steps, and the work inside each step. `trace_table` shows it as
# a table. (It comes from `aids/`, a folder of display helpers beside this notebook.)

# %%
from aids.visibility import trace_table

trace_table(tracer.traced_runs[0], config)

# %% [markdown]
# `run_name` and `run_id` label only the outermost run. The name makes it easy to find, and the id lets your own logs
# refer to it. `tags` and `metadata` are passed down to every run inside, so that you can later ask for "all the model
# calls that came from email".
#
# ### Limiting: `max_concurrency`, `recursion_limit`
#
# A model may ask for several tools at once, and the agent then runs them in parallel. Here is a slow tool that asks
# the carrier (the delivery company) about a parcel, and records when it ran.

# %%
import time


@tool
def ask_carrier(parcel: int) -> str:
    """Ask the carrier where a parcel is."""
    started = time.perf_counter()
    time.sleep(0.2)
    spans.append((started, time.perf_counter()))
    return "On its way."


# %% [markdown]
# Given a `script`, the model makes exactly the replies listed: here, four calls at once and then an answer.
# **Before you run it:** how long will the four take with `max_concurrency` at 4, at 2 and at 1?

# %% tags=["varies"]
from aids.visibility import plot_overlap

four_calls = [{"name": "ask_carrier", "args": {"parcel": n}} for n in range(4)]
timings = {}
for limit in (4, 2, 1):
    spans = timings[limit] = []
    tracker = create_agent(statelab.chat_model(script=[four_calls, "All on their way."]), [ask_carrier])
    tracker.invoke(says("Where are my parcels?"), {"max_concurrency": limit})
    most_at_once = max(sum(start <= moment < end for start, end in spans) for moment, _ in spans)
    assert most_at_once <= limit
plot_overlap(timings)

# %% [markdown]
# With a limit of 4, the four tool calls run together. A limit of 2 takes about twice as long, and a limit of 1 about
# four times as long. You might accept that to stay within the carrier's rate limit. The limit applies to one `invoke`
# only: ten customers at once can still make ten times as many requests.
#
# `recursion_limit` limits the *steps* of a call. Despite its name, it has nothing to do with Python's recursion. It
# is what stops a model that asks for the same tool for ever, like this one.

# %%
from langgraph.errors import GraphRecursionError

lookup = {"name": "lookup_order", "args": {"order_id": "ORD-9001"}}
stuck = create_agent(statelab.chat_model(script=[lookup] * 100), [lookup_order])
try:
    for step in stuck.stream(says("Where is it?"), {"recursion_limit": 5}, stream_mode="updates"):
        print(*step, end=" → ")
except GraphRecursionError:
    print("GraphRecursionError")

# %% [markdown]
# The agent ran five steps, and then raised an error that you can catch. The error comes as soon as the limit is
# *reached*, even if that step gave the final answer, so a call that needs five steps needs a limit of six. What is
# the limit if you set none?

# %%
stuck.config["recursion_limit"]

# %% [markdown]
# The default limit is 9,999, although many tutorials say 25. That allows thousands of paid model calls, so set your
# own.
#
# ### Passing settings down: `configurable` and `thread_id`
#
# `configurable` is a dictionary inside the config, for settings that any part of the program may read. You have used it
# already: it is where the checkpointer looks for `thread_id`. Change the id, and you are in another conversation.

# %%
desk = new_desk()
desk.invoke(says("My lamp is broken."), {"configurable": {"thread_id": "ticket-1"}})
for thread_id in ("ticket-1", "ticket-2"):
    state = desk.invoke(says("What is broken?"), {"configurable": {"thread_id": thread_id}})
    print(f"{thread_id}: {state['messages'][-1].text}")

# %% [markdown]
# The agent knows about the lamp only on `ticket-1`. Your own code can read `configurable` too, and older LangGraph
# programs keep user ids and clients there. The problem is that nothing checks it, or any other key of the config.
# **Before you run it:** this limit should stop the agent after one step, but its key is misspelled. What happens?

# %%
result = agent.invoke(says("Where is order ORD-9001?"), {"recursion_limt": 1})
print(result["messages"][-1].text)

# %% [markdown]
# The misspelled key caused no error, and the agent ran to its end with the default limit. `RunnableConfig` is a
# `TypedDict`, which Python does not enforce. Write `config: RunnableConfig = {...}` and a type checker will find the
# mistake.
#
# ### Exercise 2: a config for a nightly job
#
# A job processes old tickets every night. Write `night_config(ticket_id, rounds)`, which returns a config so that:
#
# - each ticket is a conversation of its own;
# - every model call and tool call is labelled `"nightly"` in a trace;
# - only one tool runs at a time;
# - the step limit is the smallest that lets the agent make `rounds` rounds of tool calls and then answer.


# %% exercise="night-shift-config"
def night_config(ticket_id, rounds):
    raise NotImplementedError


# %% solution="night-shift-config"
def night_config(ticket_id, rounds):
    steps = 2 * rounds + 1  # model and tools for each round, then the answer
    return {
        "configurable": {"thread_id": ticket_id},
        "tags": ["nightly"],
        "max_concurrency": 1,
        "recursion_limit": steps + 1,
    }


# %%
statelab.exercise("night-shift-config").check(night_config)

# %% [markdown]
# ## Context: what your code needs for this call
#
# Who is signed in? Which API client, or which key, should the tools use? Your application knows these things before
# the call starts, and they stay the same until it ends. They are the **context**. (The word has two meanings: this
# context is not related to the model's context limit.)
#
# You describe it with a class of your own.

# %%
from dataclasses import dataclass


@dataclass(frozen=True)
class Caller:
    name: str
    api_key: str = ""


# %% [markdown]
# A tool reaches it through a parameter of type `ToolRuntime`, which the framework fills in and the model never
# sees. [Lesson 03](03_tool_runtime.ipynb) is all about that parameter.

# %%
from langchain.tools import ToolRuntime


@tool
def get_name(runtime: ToolRuntime[Caller]) -> str:
    """Get the name of the signed-in customer."""
    return runtime.context.name


# %% [markdown]
# Pass the class as `context_schema` once, and an instance as `context` on each call. One agent then serves everyone.

# %%
greeter = create_agent(model, [get_name], context_schema=Caller)
for name in ("Alice", "Bob"):
    result = greeter.invoke(says("What's my name?"), context=Caller(name))
    print(result["messages"][-1].text)

# %% [markdown]
# The agent now knows each customer's name, which fixes the failure we began with. The model still cannot see the
# context. It asked a tool, the tool read the context, and the tool's result became a message. *Your code* chose what
# to reveal: the name, and not the key. (Lesson 02 shows a way that needs no tool: writing the name into the prompt.)
#
# Context should not change during a call, and `frozen=True` enforces that. Without it, a tool could change the object
# that you passed in.
#
# Context is also partly checked. Pass a dictionary, and LangGraph builds your class from it. **Before you run
# it:** here are a misspelled field and a wrong type, for our dataclass and for a Pydantic model. Which are refused?

# %%
from pydantic import BaseModel


class CheckedCaller(BaseModel, frozen=True):
    name: str


for schema in (Caller, CheckedCaller):
    for context in ({"nmae": "Alice"}, {"name": 42}):
        try:
            create_agent(model, context_schema=schema).invoke(says("Hello."), context=context)
            print(f"{schema.__name__:14} {context!s:18} accepted")
        except (TypeError, ValueError) as error:
            print(f"{schema.__name__:14} {context!s:18} {type(error).__name__}")

# %% [markdown]
# Both classes refuse the misspelled field, while config accepted a misspelled key. Only Pydantic checks types, so
# prefer it when the values come from outside, as in a web request. Neither helps if you leave `context=` out:
# `runtime.context` is then `None`.
#
# ## The experiment: who sees what?
#
# We put a different marker in each place, and search for the markers from
# four points of view:
#
# - **the model:** in the requests that it received;
# - **a tool:** in the state, config and context that it was given;
# - **the checkpoint:** in all that the checkpointer saved;
# - **the next turn:** in what the same tool is given on a second call, which passes none of the markers.
#
# The tool records what it can see, and tells the model nothing.


# %%
@tool
def look_around(runtime: ToolRuntime[Caller]) -> str:
    """Record everything that a tool can read."""
    settings = runtime.config["configurable"]
    in_reach.append(repr([runtime.state, runtime.config["metadata"], settings.get("mark"), runtime.context]))
    return "Done."


# %% [markdown]
# `statelab.record` returns the same agent, now logging its steps and requests under a name. The script calls the
# tool once in each turn.

# %%
in_reach, saver = [], InMemorySaver()
scripted = statelab.chat_model(script=[{"name": "look_around"}, "Done."] * 2)
probe = create_agent(scripted, [look_around], state_schema=Ticket, context_schema=Caller, checkpointer=saver)
probe = statelab.record(probe, name="who sees what")

probe.invoke(
    says("MARK-1") | {"order_id": "MARK-2"},
    {"metadata": {"label": "MARK-3"}, "configurable": {"thread_id": "probe", "mark": "MARK-4"}},
    context=Caller("MARK-5"),
)
result = probe.invoke(says("Hello again."), {"configurable": {"thread_id": "probe"}})

# %% [markdown]
# **Before you go on,** draw a grid with the five places as rows and the four points of view as columns. Mark where
# you expect to find each marker. Think most carefully about the checkpoint.

# %%
import pandas as pd

places = ["state: messages", "state: your own key", "config: metadata", "config: configurable", "context"]
evidence = {
    "the model": repr(list(statelab.requests("who sees what")["messages"])),
    "a tool": in_reach[0],
    "the checkpoint": repr(list(saver.list(None))),
    "the next turn": in_reach[1],
}
found = {who: [f"MARK-{n}" in text for n in range(1, 6)] for who, text in evidence.items()}
seen = pd.DataFrame(found, index=places)

# %%
from aids.visibility import plot_visibility

plot_visibility(seen)

# %% [markdown]
# Read it a column at a time.
#
# - **The model sees only messages.** Even a key of the state is hidden from it, until your code puts the value in
#   a message or in the prompt.
# - **A tool sees everything.** That is why a value in the wrong place seems to work.
# - **The checkpoint holds more than the state.** Only the context stays out of it.
# - **The next turn gets back only the state.** Config and context must be passed again on every call.
#
# ### Step through it
#
# `statelab.inspect` opens a recording in the **inspector**, which later lessons use too. Its slider moves
# through the steps of a thread. At each, the panels show the state, config and context, with what has just changed,
# and beneath them is the request that the model received. **Find** follows a value from step to step.
# (The Store panel stays empty until lesson 03.)
#
# It opens here at the start of the second turn. Slide back to the first step, and watch which markers return. Then
# type `MARK-5` into Find.

# %%
statelab.inspect("who sees what", turn=2, search="MARK-2")

# %% [markdown]
# At the first step, all five markers are in the panels. As the second turn starts, the three in config and context
# are marked *removed*, and the state still has its two. Only `MARK-1` is ever in a request.
#
# ### A secret in the config
#
# The checkpoint's column is the surprise. Strings, numbers and booleans in `metadata` and `configurable` are copied
# into each checkpoint's own metadata, so that you can search checkpoints by them. A secret is copied too.

# %%
desk = new_desk()
leaky = {"configurable": {"thread_id": "ticket-3", "api_key": "sk-demo-123"}}
statelab.record(desk, name="leaky").invoke(says("Please refund my lamp."), leaky)
desk.get_state({"configurable": {"thread_id": "ticket-3"}}).metadata["api_key"]

# %% [markdown]
# In production that key would now be in your database and its backups, in plain text, so you would have to replace it. Passed as
# `context=Caller("Alice", api_key=...)`, it would have reached the same tools and no checkpoint.
#
# Nothing warned us. `statelab.diagnose` searches a recording for faults like this one, and later lessons name
# others that it finds.

# %%
statelab.diagnose("leaky")

# %% [markdown]
# ## Why mixing them makes code hard to test
#
# Since a tool sees everything, why not keep it all in the state? Try it with a client for the payment service.
# **Before you run it:** the test has no checkpointer, and production has one. Does that matter?


# %%
class Payments:
    """Represents a client with an open connection."""


class Everything(AgentState):
    payments: Payments


for where, checkpointer in [("test", None), ("production", InMemorySaver())]:
    mixed = create_agent(model, state_schema=Everything, checkpointer=checkpointer)
    try:
        mixed.invoke(says("Hello.") | {"payments": Payments()}, thread)
        print(f"{where}: works")
    except TypeError as error:
        print(f"{where}: {error}")

# %% [markdown]
# The test passes and production fails, because state has to be serialized and a live client cannot be. Move the
# client to the context, and the checkpointer never sees it. A test can pass a fake client in the same way.


# %%
@dataclass(frozen=True)
class Services:
    payments: Payments


separate = create_agent(model, context_schema=Services, checkpointer=InMemorySaver())
separate.invoke(says("Hello."), thread, context=Services(Payments()))
print("production: works")

# %% [markdown]
# Tests can miss other values in the wrong place too.
#
# | The mistake | Why a test misleads you |
# |---|---|
# | A user id in state | A call that forgets it inherits the thread's last one, so the result depends on which test ran before. |
# | A dependency in `configurable` | No class lists what is needed. A misspelled key is accepted, and `.get` returns its default with no warning. |
# | Progress kept in context | It passes while the test reuses one object. In production each call brings a new one, and the progress is gone. |
#
# When the three are separate, a test is simple: a state to start from, a context full of fakes, and a state to
# assert on. The config can then change how a call is traced and limited, without changing your business rules.
#
# ## Where does this belong?
#
# Ask these questions in order, and stop at the first yes.
#
# | Question | Place | For example |
# |---|---|---|
# | Must the model read it? | state: `messages` | what Alice said, a tool's result |
# | Does it change as the work goes on, or must the next turn find it? | state: your own key | the order under discussion |
# | Is it a label for finding the call later? | config: `metadata` or `tags` | the release that served it |
# | Does it tell the framework how to run? | config: its own key, or `configurable` | `recursion_limit`, `thread_id` |
# | Does your code need it, fresh on each call? | context | a user id, a client, a secret |
#
# Try it. Choose a value and a place, and the widget says who would see it there, using the grid that you measured.

# %%
from aids.belonging import where_does_this_belong

where_does_this_belong(seen)

# %% [markdown]
# ### Exercise 3: one request, three arguments
#
# A web server gives you each request as a dictionary:
#
# ```python
# {"text": "Refund it, please.", "ticket": "T-7", "name": "Alice", "api_key": "sk-...", "order_id": "ORD-9001"}
# ```
#
# Write `handle(agent, request)`, which invokes the agent once. It does not have to return anything. The agent has a
# checkpointer, `Ticket` as its state and `Caller` as its context. The model should read only the text. Tools need the
# name, the key and the order id. Neither the name nor the key may be saved, even as part of the input that the
# checkpointer saves. Ticket ids are unique, and one customer may have several tickets. The server has checked that
# the ticket is the caller's own; lesson 04 shows what happens when nobody does.
#
# `order_id` is `None` unless the customer has just picked an order. When it is `None`, tools must still find the
# order that was last picked on this ticket, if there is one.


# %% exercise="place-the-request"
def handle(agent, request):
    raise NotImplementedError


# %% solution="place-the-request"
def handle(agent, request):
    update = {"messages": [{"role": "user", "content": request["text"]}]}
    if request["order_id"] is not None:
        update["order_id"] = request["order_id"]
    config = {"configurable": {"thread_id": request["ticket"]}}
    return agent.invoke(update, config, context=Caller(request["name"], request["api_key"]))


# %%
statelab.exercise("place-the-request").check(handle)

# %% [markdown]
# ## What to remember
#
# | | State | Config | Context |
# |---|---|---|---|
# | **It holds** | what the agent is working on | how the framework should run | what your code needs |
# | **Its shape is set by** | `state_schema` | LangChain's `RunnableConfig` | `context_schema` |
# | **During a call** | changes at each step, through reducers | is passed down to each step | stays the same |
# | **The model sees** | `messages` only | nothing | nothing |
# | **The checkpointer saves** | all of it | simple values in `metadata` and `configurable` | nothing |
# | **On the next turn** | it is loaded for you | pass it again | pass it again |
#
# Secrets and clients go in context. Set a `recursion_limit` of your own.
#
# **Next:** [02 · The Runtime's lifecycle](02_runtime_lifecycle.ipynb), which follows the context from `invoke` to
# the code that reads it.
#
# ## Going deeper
#
# **An undeclared key is still saved.** A key that the schema does not declare is left out of
# the state. But the checkpointer saves a call's input as it arrived, so do not pass a whole web request and rely on
# the schema to filter it.

# %%
desk = new_desk()
state = desk.invoke(says("Hello.") | {"password": "hunter2"}, thread)
print("in the state:      ", "password" in state)
print("in the checkpoints:", "hunter2" in repr(list(desk.checkpointer.list(thread))))

# %% [markdown]
# **Where misspelled keys go.** LangGraph moves any top-level key that it does not know into `configurable`. That is
# what happened to `recursion_limt`. It is also why `{"thread_id": ...}` alone works for `invoke`, and then fails
# with a `KeyError` in `get_state`. Always write it inside `configurable`.
#
# **Defaults for every call.** `agent.with_config(recursion_limit=20, tags=["desk"])` returns an agent with those
# settings built in. A call's own limit overrides the built-in one, and its tags are added to the built-in ones.
#
# **Read on.** LangChain's [context overview](https://docs.langchain.com/oss/python/concepts/context) and its guide
# to the [runtime](https://docs.langchain.com/oss/python/langchain/runtime); LangGraph's
# [Graph API](https://docs.langchain.com/oss/python/langgraph/graph-api), on state and reducers; and the reference for
# [`RunnableConfig`](https://reference.langchain.com/python/langchain-core/runnables/config/RunnableConfig).
