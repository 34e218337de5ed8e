# %% [markdown]
# # 02 · The Runtime's lifecycle
#
# Alice asks for a refund, and the agent pauses for approval. An hour later someone approves it. The agent continues
# with all of its saved state, and crashes on a line that has always worked:
# `'NoneType' object has no attribute 'user_name'`.
#
# Some things in an agent last as long as the process, some for one call, and some for a moment. In the next
# 30 minutes you will see when each one is created and dropped. By the end you can find out who is calling from any
# hook or node, serve many users with one agent, and explain that crash and fix it.

# %% [markdown]
# ## A hook that knows who is calling
#
# In [lesson 01](01_state_config_context.ipynb) you passed `context=` to `invoke`. It reaches your code inside a
# **Runtime**: a small object that LangGraph builds and passes in as an argument, so that you need no global variable.

# %%
from dataclasses import dataclass

from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import before_model
from langgraph.runtime import Runtime

import statelab


@dataclass(frozen=True)
class Context:
    user_name: str


# %% [markdown]
# A **hook** is a function that the agent calls at a fixed point in its loop. A decorator names the point, and turns
# the function into **middleware** that you can give to `create_agent`. This one runs before each call to the model.


# %%
@before_model
def log_user(state: AgentState, runtime: Runtime[Context]):
    print(f"Processing request for user: {runtime.context.user_name}")


# %% [markdown]
# John Smith asks for his own name. **Before you run it:** will the hook know it? Will the model?


# %%
def says(text):
    return {"messages": [{"role": "user", "content": text}]}


model = statelab.chat_model()
agent = create_agent(model, middleware=[log_user], context_schema=Context)
result = agent.invoke(says("What's my name?"), context=Context(user_name="John Smith"))
print("The model says:", result["messages"][-1].text)

# %% [markdown]
# The hook knows his name, and the model does not: the Runtime is passed to your code, and is not part of the request.
# You never wrote `Runtime(...)`, though. Who built it, from what, and where is it now?
#
# ## Five steps
#
# `create_agent` runs nothing. It builds a **blueprint**: a compiled graph of **nodes**, such as "call the model" and
# "run the tools", and the order in which they run. A server builds it once, at start-up. Then every `invoke` goes
# through the same five steps.
#
# ```mermaid
# flowchart TB
#     accTitle: The five steps of an invocation
#     accDescr: invoke takes the store and checkpointer from the blueprint, and the context and config from the caller. It builds a Runtime, passes it to nodes, middleware and tools, and drops it.
#     subgraph once["Given once"]
#         lasting[("store and<br>checkpointer")]
#     end
#     subgraph each["Given per call"]
#         passing["context and<br>config"]
#     end
#     lasting -- "1 · take" --> call1(["agent.invoke"])
#     passing -- "2 · take" --> call1
#     call1 -- "3 · build" --> runtime["Runtime<br>context, store, stream_writer"]
#     runtime -- "4 · pass" --> code["nodes, middleware and tools"]
#     code -- "5 · drop the Runtime" --> done(["invoke returns"])
# ```
#
# We will check each step of the diagram on real objects.
#
# ### Step 1: take the store and the checkpointer, given once
#
# These two keep data between calls. You already know the checkpointer, which saves one conversation's state. The
# **store** holds dicts that any conversation may read: `put(namespace, key, value)` saves one, and a namespace is a
# tuple of strings, like a folder's path. [Lesson 04](04_threads_checkpoints_store.ipynb) is about both; here we only
# follow where they go.

# %%
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore

store, saver = InMemoryStore(), InMemorySaver()
store.put(("customers",), "Alice", {"plan": "gold"})

# %%
blueprint = create_agent(model, context_schema=Context, store=store, checkpointer=saver)
print("The blueprint is a", type(blueprint).__name__)
print("It holds our store and checkpointer:", blueprint.store is store and blueprint.checkpointer is saver)

# %% [markdown]
# The blueprint holds the store and the checkpointer. It also holds the *class* `Context`, but no user: nobody has
# called yet.
#
# ### Step 2: take the context and the config, given per call
#
# To look at Runtimes after a call, we build an agent with a hook, `spy`, that adds each Runtime it receives to a list.


# %%
def desk_with_spy(runtimes):
    @before_model
    def spy(state, runtime):
        runtimes.append(runtime)

    return create_agent(
        model, middleware=[spy], context_schema=Context, store=store, checkpointer=InMemorySaver()
    )


# %% [markdown]
# Alice calls, and then Bob. Each brings a context, and a config that names a thread.


# %%
def thread(name):
    return {"configurable": {"thread_id": name}}


seen = []
desk = desk_with_spy(seen)
alice, bob = Context("Alice"), Context("Bob")
desk.invoke(says("Hello."), thread("ticket-1"), context=alice)
desk.invoke(says("Hello."), thread("ticket-2"), context=bob)
[(runtime.context, runtime.execution_info.thread_id) for runtime in seen]

# %% [markdown]
# ### Step 3: build a Runtime
#
# Our hook ran once in each call, so it saw two Runtimes. **Before you run it:** what do they share? And is the
# context inside Alice's Runtime a copy of ours, or the same object?

# %%
for_alice, for_bob = seen
print("Same Runtime:      ", for_alice is for_bob)
print("Same store:        ", for_alice.store is for_bob.store is desk.store)
print("Our context object:", for_alice.context is alice)

# %% [markdown]
# The two Runtimes share the store, and Alice's Runtime holds our own context object, not a copy. A Runtime is a set of
# references: to what was given once, and to what came with this call. That is why it is cheap to build, and why a
# context can hold something that cannot be copied, such as an open connection. But not everything that `invoke` took
# goes into the Runtime.

# %%
wanted = ["context", "store", "stream_writer", "state", "config", "checkpointer"]
{name: hasattr(for_alice, name) for name in wanted}

# %% [markdown]
# `stream_writer` sends progress to a caller who is streaming. The state is a hook's other argument. The config
# travels separately, and only a few of its ids appear in `runtime.execution_info`. The checkpointer stays with the
# framework, which loads and saves *around* your code.
#
# ### Step 4: pass it to nodes, middleware and tools
#
# Our hook has received its Runtime, and we will see nodes and tools receive theirs below. Through it, a hook reaches
# the real store. Here is the value that we put in the store before the agent existed.

# %%
for_alice.store.get(("customers",), for_alice.context.user_name).value

# %% [markdown]
# ### Step 5: drop it
#
# To see when an object is freed, hold a **weak reference** to it, which returns `None` once the object has been
# freed. A Runtime does not allow weak references, so we watch its context. The context cannot be freed while any
# Runtime points to it.
#
# **Before you run it:** Mei's call is over, and we delete our own name for her context. Is it gone?

# %%
import gc
import weakref

mei, meis_runtimes = Context("Mei"), []
meis_desk = desk_with_spy(meis_runtimes)
meis_desk.invoke(says("Hello."), thread("ticket-3"), context=mei)
meis_context = weakref.ref(mei)
del mei
gc.collect()
print(meis_context())

# %% [markdown]
# Mei's context is still in memory, because the list that our own `spy` filled still holds her Runtime. Empty the list.

# %%
meis_runtimes.clear()
gc.collect()
print("Context: ", meis_context())
print("Messages:", len(meis_desk.get_state(thread("ticket-3")).values["messages"]))

# %% [markdown]
# Now the context is gone. The blueprint and the checkpointer still exist, and neither kept it. Mei's 2 messages are
# still there. **State is saved; the Runtime is dropped.** The spy also shows a risk: code that keeps a Runtime keeps
# that user's context in memory, including any credentials.
#
# ## The other hooks
#
# There are six points at which middleware can run. Each has a decorator of the same name in
# `langchain.agents.middleware`.
#
# | Hook | Runs | Arguments | Good for |
# |---|---|---|---|
# | `before_agent` | once, as a turn starts | `state, runtime` | checking the caller, loading a profile |
# | `before_model` | before each model call | `state, runtime` | logging, shortening the history |
# | `wrap_model_call` | around each model call | `request, handler` | changing the request, retrying |
# | `after_model` | after each model call | `state, runtime` | checking the reply |
# | `wrap_tool_call` | around each tool call | `request, handler` | permissions, auditing |
# | `after_agent` | once, if the turn reaches its end | `state, runtime` | saving a result |
#
# A `before_` or `after_` hook returns `None`, or a dict of updates to the state. A `wrap_` hook finds the Runtime at
# `request.runtime`, and calls `handler(request)` to let the work continue.
#
# `@dynamic_prompt` is a short form of the most common `wrap_model_call`, one that writes the system prompt. With it we
# can choose to tell the model what the Runtime knows.

# %%
from langchain.agents.middleware import dynamic_prompt


@dynamic_prompt
def introduce(request):
    return f"The user's name is {request.runtime.context.user_name}."


agent = create_agent(model, middleware=[introduce], context_schema=Context)
agent.invoke(says("What's my name?"), context=Context("John Smith"))["messages"][-1].text

# %% [markdown]
# ## One invocation, event by event
#
# Give the agent something to do. The model is scripted to call one tool and then answer.

# %%
from langchain.tools import tool


@tool
def look_up_order(order_id: str) -> str:
    """Look up the status of an order."""
    return f"{order_id} was shipped on Monday."


script = [{"name": "look_up_order", "args": {"order_id": "ORD-9001"}}, "It was shipped on Monday."]

# %% [markdown]
# `watch` builds an agent with a spy on all six hooks, invokes it once, and records at each event which objects it
# finds. **Before you run it:** how many times will `before_model` run? And how many Runtimes will the hooks see?

# %%
from aids.runtime_timeline import plot_timeline, watch

question = says("Where is order ORD-9001?")
events = watch(statelab.chat_model(script=script), [look_up_order], question, lambda: Context("Alice"))
plot_timeline(events)

# %% [markdown]
# `before_model` ran twice, because the model is called again to read the tool's result. The hooks saw 8 Runtimes.
# People usually say "one Runtime per call", and you can write your code as if that were true. In fact, LangGraph
# gives each run of a node a new Runtime, with its own `execution_info`, so steps 3 and 4 repeat. All of them point
# to the same store and the same context. So each call has many Runtimes, but only one *context*.
#
# Event 7 has another kind of object. Around and inside a tool you get a **ToolRuntime**, the subject of
# [lesson 03](03_tool_runtime.ipynb).
#
# Step through the call with the slider. If the model's second call (event 9) failed, which hooks would have run, and
# how many checkpoints would remain?

# %%
from aids.widgets import explore, slider

explore(lambda event: plot_timeline(events, upto=event), event=slider("Event", events.index))

# %% [markdown]
# If the model failed at event 9, the 8 checkpoints saved so far would remain. Every kind of hook would have run
# except `after_agent`, which would never run.
#
# ### Exercise 1: count the visits
#
# The desk wants to know how many messages each customer has sent, over all their threads. Make `count_visit` a hook
# that keeps `{"count": n}` in the agent's store, under the namespace `("visits",)` with the user's name as the key.
# Each `invoke` brings one message from a user. That is one visit, whether it takes one model call or many, and even
# if the model then fails.
#
# Choose the hook, and import its decorator. A store's `get` returns an item with a `.value`, or `None` for a key that
# it does not have.


# %% exercise="count-visits-hook"
# Which decorator goes here?
def count_visit(state, runtime):
    raise NotImplementedError


# %% solution="count-visits-hook"
from langchain.agents.middleware import before_agent


@before_agent
def count_visit(state, runtime):
    name = runtime.context.user_name
    item = runtime.store.get(("visits",), name)
    earlier = item.value["count"] if item else 0
    runtime.store.put(("visits",), name, {"count": earlier + 1})


# %%
statelab.exercise("count-visits-hook").check(count_visit)

# %% [markdown]
# ## A node of a plain graph
#
# The Runtime is not only for agents. `create_agent` assembles a LangGraph `StateGraph`, in which each `before_` and
# `after_` hook is a node: a function from the state to an update. A node of your own gets the Runtime by having a
# parameter named `runtime`.

# %%
from typing import TypedDict


class Case(TypedDict, total=False):
    order_id: str
    outcome: str


def open_case(state: Case, runtime: Runtime[Context]):
    return {"outcome": f"Opened {state['order_id']} for {runtime.context.user_name}"}


# %% [markdown]
# Here `compile` builds the blueprint, and is where a store and a checkpointer would go. `invoke` is as before.

# %%
from langgraph.graph import START, StateGraph

builder = StateGraph(Case, context_schema=Context).add_node(open_case).add_edge(START, "open_case")
builder.compile().invoke({"order_id": "ORD-9001"}, context=alice)

# %% [markdown]
# Because the Runtime is only an argument, a unit test can build its own. It needs no graph and no mocking library.

# %%
open_case({"order_id": "ORD-9002"}, Runtime(context=bob))

# %% [markdown]
# ## Two users at once
#
# A web server has one blueprint, and many calls running at once. To be sure that two calls overlap, we add a hook
# that makes each call wait until both have reached it. Alice's call starts first, and Bob's starts while hers is
# waiting.

# %%
from threading import Barrier, Event


def meeting_point():
    first_is_here, both_here = Event(), Barrier(2, timeout=30)

    @before_model
    def wait_for_the_other(state, runtime):
        first_is_here.set()
        both_here.wait()

    return wait_for_the_other, first_is_here


# %%
from concurrent.futures import ThreadPoolExecutor


def ask_together(middleware):
    wait_for_the_other, first_is_here = meeting_point()
    shared = create_agent(model, middleware=[wait_for_the_other, middleware], context_schema=Context)
    with ThreadPoolExecutor(2) as pool:
        alices_call = pool.submit(shared.invoke, says("What's my name?"), context=alice)
        first_is_here.wait(timeout=30)
        bobs_call = pool.submit(shared.invoke, says("What's my name?"), context=bob)
    for name, call in [("Alice", alices_call), ("Bob", bobs_call)]:
        print(f"{name:5} is told: {call.result()['messages'][-1].text}")


# %% [markdown]
# **Before you run it:** one agent, one `introduce` hook, two users inside it at the same moment. Can one user get the
# other's name?

# %%
ask_together(introduce)

# %% [markdown]
# Each user gets the right name. Each call has its own Runtimes, and the hook keeps nothing.
#
# Middleware can also be a class, with a method for each hook that it needs. This one looks like a cleaner `introduce`:
# it reads the name once, as the turn starts. With one user at a time it works perfectly. **Before you run it:** what
# will it do with two?

# %%
from langchain.agents.middleware import AgentMiddleware
from langchain.messages import SystemMessage


class Introduce(AgentMiddleware):
    def before_agent(self, state, runtime):
        self.user_name = runtime.context.user_name

    def wrap_model_call(self, request, handler):
        prompt = SystemMessage(f"The user's name is {self.user_name}.")
        return handler(request.override(system_message=prompt))


ask_together(Introduce())

# %% [markdown]
# Both users get the name Bob, because his call set `self.user_name` last. One customer's data went into another's
# prompt, and nothing raised an error. The middleware object is **part of the blueprint**, so every call shares
# `self`, just as it shares a global.
#
# The fix is to read `request.runtime.context` at the moment you need it, as `introduce` did. In general, put a value
# where it will live as long as it should, and no longer.
#
# | The value | Belongs in | Shared by |
# |---|---|---|
# | is the same for everyone: a limit, a logger | the blueprint, as on `self` | every call |
# | is fixed for one call: who is asking | the context | the nodes of that call |
# | changes as the call runs: a count, a draft | the state | the nodes of that call and, with a checkpointer, later turns of its thread |
# | must last longer than the conversation: a preference | the store | every thread |
#
# ### Exercise 2: a meter that bills the right person
#
# The desk charges for each model call. A first attempt counted in `self.calls`, and when turns overlapped, customers
# paid for each other's model calls. Finish `Meter`: at the end of each turn it calls `self.bill(user_name, calls)`,
# with the number of model calls in *that turn*. The checker runs turns at the same time, some from the same user, and
# also sends a second turn to a checkpointed thread. You do not have to bill a turn that fails, but it must not add to
# the next turn's bill.
#
# A middleware's `state_schema` adds keys to the agent's state, so you may use `calls`. It is absent until a hook
# returns a value for it. Add whichever hooks you need.


# %% exercise="meter-per-turn"
class Metered(AgentState):
    calls: int


class Meter(AgentMiddleware):
    state_schema = Metered

    def __init__(self, bill):
        self.bill = bill

    def after_agent(self, state, runtime):
        raise NotImplementedError


# %% solution="meter-per-turn"
class Metered(AgentState):
    calls: int


class Meter(AgentMiddleware):
    state_schema = Metered

    def __init__(self, bill):
        self.bill = bill

    def before_agent(self, state, runtime):
        return {"calls": 0}

    def after_model(self, state, runtime):
        return {"calls": state["calls"] + 1}

    def after_agent(self, state, runtime):
        self.bill(runtime.context.user_name, state["calls"])


# %%
statelab.exercise("meter-per-turn").check(Meter)

# %% [markdown]
# ## Does context survive a pause?
#
# Back to Alice's refund. A node pauses by calling `interrupt`: the checkpointer keeps the case, and `invoke` returns.
# Later, `invoke(Command(resume=answer), ...)` on the same thread continues the work, and `interrupt` returns that
# answer.
#
# This node is careful. It reads the user's name *before* it pauses.

# %%
from langgraph.types import Command, interrupt


def refund(state: Case, runtime: Runtime[Context]):
    customer = runtime.context.user_name
    approved = interrupt(f"Refund {state['order_id']} to {customer}?")
    return {"outcome": f"Paid {customer}" if approved else "Declined"}


builder = StateGraph(Case, context_schema=Context).add_node(refund).add_edge(START, "refund")
refunds = builder.compile(checkpointer=InMemorySaver())

# %% [markdown]
# Each experiment below starts with Alice asking for her refund on a new thread, which then waits.

# %%
from uuid import uuid4


def alice_asks():
    config = thread(f"refund-{uuid4()}")
    paused = refunds.invoke({"order_id": "ORD-9001"}, config, context=alice)
    print("Paused:", paused["__interrupt__"][0].value)
    return config


waiting = alice_asks()

# %% [markdown]
# The approval arrives, and your server resumes the thread with the `thread_id` and nothing else. **Before you run it:**
# who is paid?

# %%
waiting = alice_asks()
try:
    refunds.invoke(Command(resume=True), waiting)
except AttributeError as error:
    print("AttributeError:", error)
print("The saved state:", refunds.get_state(waiting).values)

# %% [markdown]
# Nobody is paid. This is the crash that we began with, and step 5 explains it. To us a pause is the middle of a task,
# but to LangGraph it is **the end of a call**. The Runtime was dropped, and the saved state has the order but no
# customer. The resume is a new call, which goes through the five steps again, and at step 2 it was given no context.
# (In a recording, `statelab.diagnose` reports this as `missing-context`.)
#
# Reading the name early was no help, because local variables are not saved either. On a resume, the paused node runs
# again **from its first line**.
#
# A crash is at least easy to notice. Suppose that the approval page passes a context, as every page does, for the
# person who is signed in. That is Bob. **Before you run it:** the question said "to Alice". Who is paid?

# %%
waiting = alice_asks()
refunds.invoke(Command(resume=True), waiting, context=bob)

# %% [markdown]
# Bob is paid, and there is no error. LangGraph does not know whose thread it is; checking that is your program's job.
#
# There are two fixes. The first is to **pass the right context on every call**, resumes included. A thread whose
# resume crashed is still waiting, so a second resume can finish it.

# %%
from contextlib import suppress

waiting = alice_asks()
with suppress(AttributeError):
    refunds.invoke(Command(resume=True), waiting)  # the crash again
refunds.invoke(Command(resume=True), waiting, context=alice)

# %% [markdown]
# With her context, Alice is paid. The second fix is to notice that "who is calling now" and "whose refund this is"
# are different facts. Who is calling now is context. Whose refund it is must last longer than the call, so it is
# **state**. A node's update is saved only when the node returns, which means that an *earlier* node than the one that
# pauses must write it. Save an id in this way, and leave credentials and connections in the context, which each call
# passes again.
#
# ### Exercise 3: a refund that survives its approval
#
# Write the two nodes of a safer refund. They run in order, on a state with the fields `order_id`, `requested_by`,
# `decided_by` and `paid_to`. The customer starts the call, and whoever decides resumes it under their own context,
# with `True` or `False`.
#
# `take_request` saves the customer's name in `requested_by`. `settle` pauses with `interrupt`, and may ask any
# question. Afterwards `decided_by` is the name of the person who resumed, and `paid_to` is the name of the customer,
# or `None` if the refund was declined. Nobody may approve their own refund: treat that as declined.


# %% exercise="refund-across-a-pause"
def take_request(state, runtime):
    raise NotImplementedError


def settle(state, runtime):
    raise NotImplementedError


refund_nodes = [take_request, settle]


# %% solution="refund-across-a-pause"
def take_request(state, runtime):
    return {"requested_by": runtime.context.user_name}


def settle(state, runtime):
    customer = state["requested_by"]
    approved = interrupt(f"Refund {state['order_id']} to {customer}?")
    decider = runtime.context.user_name
    pay = approved and decider != customer
    return {"decided_by": decider, "paid_to": customer if pay else None}


refund_nodes = [take_request, settle]

# %%
statelab.exercise("refund-across-a-pause").check(refund_nodes)

# %% [markdown]
# ## What to remember
#
# - `create_agent` and `compile` build a blueprint. Build it once, and let every user share it.
# - Each `invoke` takes the store and checkpointer (given once) and the context and config (given per call), builds a
#   Runtime, passes it to your code, and drops it.
# - Each run of a node gets its own Runtime, and all the nodes of a call share one context.
# - Middleware objects belong to the blueprint. Keep nothing about a user or a call on `self`.
# - A pause ends the call. Pass a context on every resume, and put in the state whatever you need after the pause.
#
# **Next:** [03 · ToolRuntime](03_tool_runtime.ipynb), where a tool finds out who is asking.
#
# ## Going deeper
#
# **The Runtime without an argument.** A helper function deep inside your code can ask for the current one with
# `get_runtime()`, and for the config with `langgraph.config.get_config()`. Both raise `RuntimeError` outside a run, so
# such a helper is harder to test than one that takes an argument.

# %%
from langgraph.runtime import get_runtime


def signature():
    return f"Prepared for {get_runtime(Context).context.user_name}"


builder = StateGraph(Case, context_schema=Context).add_node("sign", lambda state: {"outcome": signature()})
builder.add_edge(START, "sign").compile().invoke({}, context=alice)

# %% [markdown]
# **Dropping a context does not close it.** LangGraph never calls `close()` on anything in your context. The context
# is also not always freed at once: with a checkpointer it can stay in memory until Python's garbage collector next
# runs, which is why step 5 called `gc.collect()`. Open a connection in a `with` block around `invoke`. Do not rely on
# `after_agent` to close it, because a call that fails or pauses does not reach it.
#
# **A resume is a new call, but not a new turn.** An agent continues from the node that paused, so `before_agent` does
# not run again. A permission check that lives only there never sees who resumed. Put it next to the action, in
# `wrap_tool_call` or in the tool.
#
# **Several middleware.** With `middleware=[a, b]`, the `before_` hooks run `a` then `b`, the `after_` hooks run `b`
# then `a`, and `a` wraps `b`. Each `before_` or `after_` hook is a node, and so costs a checkpoint, which is why the
# timeline counted so many. A `wrap_` hook runs inside an existing node and adds none.
# [Lesson 05](05_state_growth.ipynb) measures what checkpoints cost.
#
# **Read on.** LangChain's guides to the [Runtime](https://docs.langchain.com/oss/python/langchain/runtime) and to
# [custom middleware](https://docs.langchain.com/oss/python/langchain/middleware/custom), and LangGraph's to
# [interrupts](https://docs.langchain.com/oss/python/langgraph/interrupts).
