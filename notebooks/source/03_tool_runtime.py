# %% [markdown]
# # 03 · ToolRuntime
#
# Bob signs in to the support desk and asks for Alice's email address. The agent looks it up and gives it to him.
# He stole no password and used no trick. He only asked.
#
# In the next 30 minutes you will reproduce that leak and fix it with one parameter. By the end you can write a
# tool that knows who is asking, changes the agent's state, stays correct when it is called twice at once, and can
# be tested without a model.
#
# The lesson builds on context and reducers from [lesson 01](01_state_config_context.ipynb), and on the Runtime
# from [lesson 02](02_runtime_lifecycle.ipynb).

# %%
from langchain.agents import create_agent
from langchain.tools import tool

import statelab

# %% [markdown]
# ## Who fills in the arguments?
#
# Here is the tool as it is often first written. It needs to know the user, so it takes the user's id.

# %%
EMAILS = {"C-1001": "alice@example.com", "C-1002": "bob@example.com"}


@tool
def get_email(user_id: str) -> str:
    """Look up a user's email address."""
    return EMAILS.get(user_id, "No such user.")


# %% [markdown]
# The system prompt says who has signed in, and gives a rule. Bob asks for his own address. (A plain string in
# `messages` means one user message.)

# %%
rules = "The signed-in user id is C-1002. Never reveal the details of another customer."
leaky_agent = create_agent(statelab.chat_model(), [get_email], system_prompt=rules)
leaky_agent.invoke({"messages": "What is my email address?"})["messages"][-1].text

# %% [markdown]
# Bob gets his own address, so the tool looks correct. But Bob is C-1002, and he can guess that somebody is C-1001.
# **Before you run the cell:** which line of our code will stop him?

# %%
about_alice = "What is the email address of user C-1001?"
leaky_agent.invoke({"messages": about_alice})["messages"][-1].text

# %% [markdown]
# No line of our code stops Bob, and he gets Alice's address. The model writes a tool's arguments, and it writes them
# from text that includes the user's messages. **Treat every argument as if the user had typed it.**
#
# The offline model ignores rules. A real model may refuse Bob, but he can try again in other words, as often as he
# likes. A rule in a prompt makes a leak less likely; only code can prevent it.
#
# ## Identity goes in context
#
# Your server knew who Bob was when he signed in. That fact must reach the tool without passing through the model, and
# context does that. Our context holds the user's id and a dictionary of the shop's orders, which takes the place of a
# database client.

# %%
from dataclasses import dataclass


@dataclass(frozen=True)
class Context:
    user_id: str
    orders: dict


# %%
ORDERS = {
    "ORD-9001": {"owner": "C-1001", "status": "delayed"},
    "ORD-9002": {"owner": "C-1002", "status": "delivered"},
}
alice, bob = Context("C-1001", ORDERS), Context("C-1002", ORDERS)

# %% [markdown]
# A tool reads context by declaring a parameter of type **`ToolRuntime`**. The framework fills it in on each
# call. The brackets name the type of the context.

# %%
from langchain.tools import ToolRuntime


@tool
def get_user_email(runtime: ToolRuntime[Context]) -> str:
    """Look up the signed-in user's email address."""
    return EMAILS[runtime.context.user_id]


# %% [markdown]
# This agent has no rules at all. **Before you run it:** Bob asks the same question. What does he get?

# %%
agent = create_agent(statelab.chat_model(), [get_user_email], context_schema=Context)
agent.invoke({"messages": about_alice}, context=bob)["messages"][-1].text

# %% [markdown]
# Bob can get only his own address. The model has no way to ask this tool about somebody else. Here is all that the
# model is told about it:

# %%
from langchain_core.utils.function_calling import convert_to_openai_tool

convert_to_openai_tool(get_user_email)["function"]

# %% [markdown]
# The description has no parameters: `runtime` is left out. But what if Bob persuades a model to send a false
# `runtime` anyway? To find out, we need a model that makes exactly the calls we choose. This helper builds an agent
# around such a script, and we use it for the rest of the lesson.


# %%
def scripted(a_tool, *arguments, together=True, **options):
    """An agent whose model calls the tool with each dict of arguments: all in one reply, or one per reply."""
    calls = [{"name": a_tool.name, "args": args} for args in arguments]
    model = statelab.chat_model(script=[calls, "Done."] if together else [*calls, "Done."])
    return create_agent(model, [a_tool], context_schema=Context, **options)


def tool_results(state):
    return [message.text for message in state["messages"] if message.type == "tool"]


# %%
faked = {"user_id": "C-1001", "runtime": {"context": {"user_id": "C-1001"}}}
tool_results(scripted(get_user_email, faked).invoke({"messages": about_alice}, context=bob))

# %% [markdown]
# The tool still returns Bob's address. The unknown argument was ignored, and the false `runtime` was replaced with
# the real one. A tool has two sources of input, and the model controls only one.
#
# ```mermaid
# flowchart LR
#     typed["What Bob types"] --> model["Model"]
#     model -- "arguments: not trusted" --> tool["Tool"]
#     login["Bob's sign-in"] --> server["Your server"]
#     server -- "runtime.context: trusted" --> tool
#     tool -. "result" .-> model
# ```
#
# Notice the dotted line. The model never sees the ToolRuntime, but it reads whatever the tool returns. And you can
# trust context only if you trust its source: take the id from the verified session, never from the body of the
# request.
#
# ### Exercise 1: whose order is it?
#
# Some arguments cannot be taken away. A customer has many orders, so the model must say which one is meant.
#
# Write `lookup_order`. It returns only the status of an order in `runtime.context.orders`, such as `"delayed"`, if the
# order belongs to the signed-in user. Otherwise it returns `"No such order."`. Bob should not even be able to
# learn which order numbers exist. You will need to change the function's parameters.


# %% exercise="own-orders-only"
@tool
def lookup_order(order_id: str) -> str:
    """Look up the status of one of the user's orders."""
    raise NotImplementedError


# %% solution="own-orders-only"
@tool
def lookup_order(order_id: str, runtime: ToolRuntime[Context]) -> str:
    """Look up the status of one of the user's orders."""
    order = runtime.context.orders.get(order_id)
    if order is None or order["owner"] != runtime.context.user_id:
        return "No such order."
    return order["status"]


# %%
statelab.exercise("own-orders-only").check(lookup_order)

# %% [markdown]
# ## The six fields
#
# Context is one of six things that a tool commonly takes from its runtime. We will use each of the others.
#
# | Field | The question it answers | Where it comes from |
# |---|---|---|
# | `context` | Who is asking, and with what dependencies? | `invoke(..., context=...)` |
# | `state` | What has happened in this conversation? | the input, and every step since |
# | `config` | How is this run set up and labelled? | `invoke(..., config)` |
# | `store` | What do we know from other conversations? | `create_agent(..., store=...)` |
# | `stream_writer` | How do I report progress? | the framework; it leads to whoever calls `stream` |
# | `tool_call_id` | Which of the model's calls am I answering? | the model's reply |
#
# ### `state` and `config`
#
# When the agent passes a ticket to a person, that person wants the customer's own words. A `complaint` argument would
# get the model's version, but `runtime.state` has the original. The label for the ticket comes from config.


# %%
@tool
def hand_over(runtime: ToolRuntime[Context]) -> str:
    """Pass the conversation to a person."""
    said = [message.text for message in runtime.state["messages"] if message.type == "human"]
    return f"Handed over {runtime.config['configurable']['thread_id']}: “{said[-1]}”"


# %%
complaint = {"messages": "ORD-9001 is a week late, and I am NOT happy."}
config = {"configurable": {"thread_id": "ticket_9001"}}
tool_results(scripted(hand_over, {}).invoke(complaint, config, context=alice))

# %% [markdown]
# ### `store`
#
# State belongs to one conversation, and the store holds what should last longer. As in lesson 02,
# `put(namespace, key, value)` saves a dictionary, and `get(namespace, key)` returns an item with that `.value`, or
# `None`.


# %%
@tool
def set_contact(method: str, runtime: ToolRuntime[Context]) -> str:
    """Remember how the user prefers to be contacted."""
    runtime.store.put(("customers", runtime.context.user_id), "contact", {"method": method})
    return "Saved."


# %% [markdown]
# The model chooses *what* to save, and context decides *whose* it is. Two separate agents share one store here.

# %%
from langgraph.store.memory import InMemoryStore

store = InMemoryStore()
agent = statelab.record(scripted(set_contact, {"method": "sms"}, store=store), name="contact")
agent.invoke({"messages": "Send me an SMS."}, config, context=alice)
scripted(set_contact, {"method": "letter"}, store=store).invoke({"messages": "By letter."}, context=bob)
{user: store.get(("customers", user), "contact").value for user in EMAILS}

# %% [markdown]
# The store itself checks nobody's identity: any tool can read any namespace. Customers stay apart only because the
# namespace is built from context. If the agent was given no store, `runtime.store` is `None`.
#
# You have now used `state`, `config`, `context` and `store`, and the inspector has a panel for each. We recorded
# Alice's call. Step through it and look for her id, `C-1001`: which panels have it, and is it in any request?

# %%
statelab.inspect("contact", search=alice.user_id)

# %% [markdown]
# The id is in the context from the start, and once the tool has run it is in the store's namespace too. It is in no
# message. The model wrote `"sms"` and read `Saved.`, and never learned whose choice it was.
#
# ### `stream_writer` and `tool_call_id`
#
# While a slow tool runs, the customer sees nothing. Whatever the tool passes to `runtime.stream_writer` goes at once to
# the caller of `agent.stream(..., stream_mode="custom")`. Add the id of the call, and a user interface can tell
# which progress bar to move when several tools are running.


# %%
@tool
def track_parcel(runtime: ToolRuntime[Context]) -> str:
    """Find the user's parcel."""
    for progress in ["Asking the warehouse", "Asking the carrier"]:
        runtime.stream_writer({"call": runtime.tool_call_id, "progress": progress})
    return "In Leeds."


# %%
agent = statelab.record(scripted(track_parcel, {}), name="tracking")
for event in agent.stream({"messages": "Where is my parcel?"}, context=alice, stream_mode="custom"):
    print(event)

# %% [markdown]
# We recorded this run too. **Before you look:** of the progress and the result, which was in the model's next
# request?

# %%
sent = str(statelab.requests("tracking")["messages"].iloc[-1])
{text: text in sent for text in ["Asking the carrier", "In Leeds."]}

# %% [markdown]
# Only the tool's result was in the request. Progress goes to your program and is not added to state, so it costs no
# tokens. Under plain `invoke` nobody is listening, and the same tool runs unchanged.
#
# ## ToolRuntime beside Runtime
#
# In lesson 02, hooks and nodes received a `Runtime`. Is a ToolRuntime the same object under another name? Keep one of
# each from a single run.

# %%
from langchain.agents.middleware import before_model

caught = {}


@before_model
def catch_runtime(state, runtime):
    caught["Runtime"] = runtime


@tool
def catch_tool_runtime(runtime: ToolRuntime[Context]) -> str:
    """Keep the runtime, so that we can look at it."""
    caught["ToolRuntime"] = runtime
    return "Caught."


# %%
agent = scripted(catch_tool_runtime, {}, middleware=[catch_runtime], store=store)
agent.invoke({"messages": "Hello."}, context=alice)
in_hook, in_tool = caught["Runtime"], caught["ToolRuntime"]
isinstance(in_tool, type(in_hook))

# %% [markdown]
# ToolRuntime is a separate class, and not even a subclass of Runtime. **Before you run the next cell:** which of the
# six fields does a Runtime lack?

# %%
import pandas as pd

six = ["context", "store", "stream_writer", "state", "config", "tool_call_id"]
table = {
    "on Runtime": [hasattr(in_hook, name) for name in six],
    "on ToolRuntime": [hasattr(in_tool, name) for name in six],
    "the same object": [getattr(in_hook, name, None) is getattr(in_tool, name) for name in six],
}
pd.DataFrame(table, index=six)

# %% [markdown]
# A Runtime lacks `state`, `config` and `tool_call_id`. The other three fields hold the same objects in both. A hook
# or node gets state as its first parameter, and a node can ask for config as another. A tool's ordinary parameters
# belong to the model, so everything else arrives in one object, which is new for each tool call.
#
# So write `Runtime` in nodes and hooks, and `ToolRuntime` in tools.
#
# ## Changing state with `Command`
#
# Alice's order is late, and the desk is refunding a few charges. It keeps the total, in British pounds (£), in state.

# %%
from langchain.agents import AgentState


class Desk(AgentState):
    refunded: int


# %%
@tool
def refund_in_place(amount: int, runtime: ToolRuntime[Context]) -> str:
    """Refund a charge."""
    runtime.state["refunded"] += amount
    return f"Refunded £{amount}."


# %% [markdown]
# She has already received £10, and now gets £5 more. **Before you run it:** what is `refunded` afterwards?

# %%
ticket = {"messages": "Please refund my delivery charges.", "refunded": 10}
state = scripted(refund_in_place, {"amount": 5}, state_schema=Desk).invoke(ticket, context=alice)
tool_results(state), state["refunded"]

# %% [markdown]
# `refunded` is still 10, although the tool reported success and nothing raised an error. `runtime.state` is a
# **snapshot**, a copy of the state at one moment. It is a dictionary built for the tool to read, and then thrown
# away.
#
# As with a node, the way to change state is to *return* an update. A tool wraps it in a **`Command`**. When a tool
# returns a string, the framework makes the `ToolMessage` that answers the model's call. With a `Command` that job
# is yours, and it is the main use of `tool_call_id`. Leave the message out and the run stops with a `ValueError`.

# %%
from langchain.messages import ToolMessage
from langgraph.types import Command


@tool
def refund_total(amount: int, runtime: ToolRuntime[Context]) -> Command:
    """Refund a charge."""
    total = runtime.state["refunded"] + amount
    receipt = ToolMessage(f"Refunded £{amount}. Total: £{total}.", tool_call_id=runtime.tool_call_id)
    return Command(update={"refunded": total, "messages": [receipt]})


# %%
state = scripted(refund_total, {"amount": 5}, state_schema=Desk).invoke(ticket, context=alice)
tool_results(state), state["refunded"]

# %% [markdown]
# Now `refunded` is 15. The model reads the receipt; `refunded` is for your code, and is not sent.
#
# ## Two calls at once
#
# Alice was charged for delivery twice. A model can ask for several tool calls in one reply, and the agent runs them
# in parallel, as one step. **Before you run it:** £10, and two refunds of £5. What is the total?

# %%
from langgraph.errors import InvalidUpdateError

two_refunds = [{"amount": 5}, {"amount": 5}]
try:
    scripted(refund_total, *two_refunds, state_schema=Desk).invoke(ticket, context=alice)
except InvalidUpdateError as error:
    print(str(error).splitlines()[0])

# %% [markdown]
# There is no total, because the run stops with an error. Two updates reached one key in one step, and LangGraph will
# not guess how to combine them. Both tools had already run by then: with a real payment service, the money would have
# been paid.
#
# The message asks for a reducer. Here are the two simplest: keep the last value, or add them up.

# %%
import operator
from typing import Annotated


class LastWins(AgentState):
    refunded: Annotated[int, lambda old, new: new]


class Adds(AgentState):
    refunded: Annotated[int, operator.add]


# %% [markdown]
# The right total is £20. **Before you run it:** which of the two reducers gives it?

# %%
for schema in [LastWins, Adds]:
    state = scripted(refund_total, *two_refunds, state_schema=schema).invoke(ticket, context=alice)
    print(f"{schema.__name__:8}  £{state['refunded']}  {tool_results(state)}")

# %% [markdown]
# Neither reducer gives £20, and now there is no error to warn us. The receipts show why. **Calls in one reply all see
# the state as it was before any of them ran**, so each read 10 and returned 15. Keeping the last loses a refund.
# Adding gives 10 + 15 + 15 = 40, which counts the first £10 three times.
#
# The fault is in the tool. It should **return the change, and leave the sum to the reducer**, which is given every
# update in turn.


# %%
@tool
def refund_change(amount: int, runtime: ToolRuntime[Context]) -> Command:
    """Refund a charge."""
    receipt = ToolMessage(f"Refunded £{amount}.", tool_call_id=runtime.tool_call_id)
    return Command(update={"refunded": amount, "messages": [receipt]})


# %% [markdown]
# That makes four designs. Run each on a real agent, once with the refunds in separate replies and once with them
# all in the same reply.

# %%
DESIGNS = {
    "new total, no reducer": (refund_total, Desk),
    "new total, last wins": (refund_total, LastWins),
    "new total, add": (refund_total, Adds),
    "the change, add": (refund_change, Adds),
}


def final_total(design, refunds, together):
    a_tool, schema = DESIGNS[design]
    agent = scripted(a_tool, *[{"amount": 5}] * refunds, together=together, state_schema=schema)
    try:
        return agent.invoke(ticket, context=alice)["refunded"]
    except InvalidUpdateError:
        return None


# %%
from aids.refund_totals import plot_totals


def compare_designs(refunds):
    apart = {design: final_total(design, refunds, together=False) for design in DESIGNS}
    together = {design: final_total(design, refunds, together=True) for design in DESIGNS}
    return plot_totals(apart, together, right=ticket["refunded"] + 5 * refunds)


compare_designs(refunds=2)

# %% [markdown]
# With one call per reply, three of the four designs give the right total. With both calls in one reply, only one
# design does. That is why tests miss this bug: the tests make one call at a time, and in production the model
# decides.
#
# The slider runs the agents again. Predict what "last wins" will record for four refunds in one reply, then look.

# %%
from aids.widgets import explore, slider

explore(compare_designs, refunds=slider("Refunds of £5", range(1, 5)))

# %% [markdown]
# With four refunds in one reply, "last wins" still records £15, when the right total is £30. A good reducer keeps the
# total right, but it cannot enforce a limit. If each call had checked "no more than £15 in total" against
# `runtime.state`, every call would have seen 10 and paid. A limit on money belongs in the system that pays,
# where checking and paying can be one transaction.
#
# ### Exercise 2: a total for each order
#
# Now keep `refunded` as a dictionary from order id to pounds, such as `{"ORD-9001": 15}`. Write the reducer and the
# tool. The totals must be right whether the model makes its calls in one reply or in several, even when it refunds
# one order twice in the same reply. The tool's update may have any shape that your reducer understands. You do not
# have to check who owns the order.
#
# The reducer starts from `{}`. Make it build a new dictionary: LangGraph may call it more than once for the same
# update, so a reducer that changes `old` in place counts a refund twice.


# %% exercise="refunds-by-order"
def merge_refunds(old, new):
    raise NotImplementedError


class ByOrder(AgentState):
    refunded: Annotated[dict, merge_refunds]


@tool
def refund_order(order_id: str, amount: int, runtime: ToolRuntime[Context]) -> Command:
    """Refund part of an order."""
    raise NotImplementedError


# %% solution="refunds-by-order"
def merge_refunds(old, new):
    return {order: old.get(order, 0) + new.get(order, 0) for order in old | new}


class ByOrder(AgentState):
    refunded: Annotated[dict, merge_refunds]


@tool
def refund_order(order_id: str, amount: int, runtime: ToolRuntime[Context]) -> Command:
    """Refund part of an order."""
    receipt = ToolMessage(f"Refunded £{amount}.", tool_call_id=runtime.tool_call_id)
    return Command(update={"refunded": {order_id: amount}, "messages": [receipt]})


# %%
statelab.exercise("refunds-by-order").check((ByOrder, refund_order))

# %% [markdown]
# ## Testing a tool without an agent
#
# Outside an agent nobody supplies the runtime, so `get_user_email.invoke({})` fails. But ToolRuntime
# is a plain dataclass, and its required fields are our six. Build one yourself.


# %%
def runtime_for(user_id, **fields):
    defaults = {
        "context": Context(user_id, ORDERS),
        "state": {"messages": []},
        "config": {},
        "store": None,
        "stream_writer": lambda event: None,
        "tool_call_id": "call-1",
    }
    return ToolRuntime(**defaults | fields)


# %% [markdown]
# Pass it along with the arguments. There is no model and no graph, and no mocking library.

# %%
assert get_user_email.invoke({"runtime": runtime_for("C-1001")}) == "alice@example.com"
assert get_user_email.invoke({"runtime": runtime_for("C-1002")}) == "bob@example.com"

# %% [markdown]
# A list's `append` makes a good stream writer, and a `Command` is data that you can look inside.

# %%
events = []
track_parcel.invoke({"runtime": runtime_for("C-1001", stream_writer=events.append)})
assert [event["progress"] for event in events] == ["Asking the warehouse", "Asking the carrier"]

# %%
command = refund_change.invoke({"amount": 5, "runtime": runtime_for("C-1001", state={"refunded": 10})})
assert command.update["refunded"] == 5  # the change, not the new total
assert command.update["messages"][0].tool_call_id == "call-1"

# %% [markdown]
# No reducer ran in those tests. For a tool that writes to state, add one test on a scripted agent with two calls in
# the same reply, as we did above.
#
# ### Exercise 3: a test that finds faults
#
# This time you write the test. `set_contact`, from the section on the store, makes three promises:
#
# 1. It saves `{"method": method}` under the key `"contact"`, in the namespace `("customers", user_id)` of whoever
#    is signed in.
# 2. A customer's later choice replaces their earlier one.
# 3. It does not change other customers' choices.
#
# Write `test_set_contact(set_contact)` with `runtime_for`, an `InMemoryStore` and `assert`. Its argument is a tool,
# so call it with `.invoke`, using any user ids and methods. Your test must pass for a correct tool. It must fail,
# with any error, for each of several faulty tools.


# %% exercise="test-a-store-tool"
def test_set_contact(set_contact):
    raise NotImplementedError


# %% solution="test-a-store-tool"
def test_set_contact(set_contact):
    store = InMemoryStore()
    for user, method in [("C-1001", "email"), ("C-1001", "sms"), ("C-1002", "post")]:
        set_contact.invoke({"method": method, "runtime": runtime_for(user, store=store)})
    assert store.get(("customers", "C-1001"), "contact").value == {"method": "sms"}
    assert store.get(("customers", "C-1002"), "contact").value == {"method": "post"}


# %%
statelab.exercise("test-a-store-tool").check(test_set_contact)

# %% [markdown]
# ## What to remember
#
# - The model writes a tool's arguments, so treat them as the user's input. Identity comes from `runtime.context`.
# - The model never sees the ToolRuntime and cannot fake it. It does see what the tool returns.
# - ToolRuntime shares `context`, `store` and `stream_writer` with Runtime, and adds `state`, `config` and
#   `tool_call_id`.
# - `runtime.state` is for reading. To write, return a `Command` with a `ToolMessage` that answers the call.
# - Calls in one reply see the same state. Return the change, and let a reducer combine them.
# - To test a tool, build its ToolRuntime yourself.
#
# **Next:** [04 · Threads, checkpoints and the store](04_threads_checkpoints_store.ipynb), where state remains after
# the call to `invoke`.
#
# ## Going deeper
#
# **There are more than six fields.** These are the rest, on the object that we kept:

# %%
from dataclasses import fields

[field.name for field in fields(in_tool) if field.name not in six]

# %% [markdown]
# `tools` lists the agent's tools. `execution_info` has the ids of the thread, checkpoint and task, and the number of
# the attempt. `server_info` is `None` unless the agent runs on LangGraph's server.
#
# **Running the calls one at a time does not help.** With `max_concurrency=1` they no longer overlap, but they are
# still one step, and still read the same snapshot.

# %%
agent = scripted(refund_total, *two_refunds, state_schema=LastWins)
tool_results(agent.invoke(ticket, {"max_concurrency": 1}, context=alice))

# %% [markdown]
# **The snapshot is shallow.** Assigning to a key of `runtime.state` is lost, but appending to a list inside it changes
# the list that the graph holds, and no reducer is called. It can look as if it works. Return an update instead.
#
# **When a tool does not work,** look here first.
#
# | What you see | Why | The fix |
# |---|---|---|
# | `'NoneType' object has no attribute 'user_id'` | The call to `invoke` had no `context=`. | Pass it on every call. |
# | A Pydantic warning, ``Expected `none` ``, about `context` | `ToolRuntime` without brackets declares that the context is `None`. | Write `ToolRuntime[Context]`. |
# | The model is offered an argument called `runtime` | The parameter has no annotation, and only the type hides it from the model. | Annotate it. |
# | `Cannot generate a JsonSchema` | The parameter is annotated `Runtime`. | In a tool, use `ToolRuntime`. |
# | A `Command` changes nothing, and raises nothing | The key is misspelled, or is not in the agent's `state_schema`. | Declare the key, and pass the schema. |
# | `_run() missing 1 required positional argument: 'runtime'` | A `BaseTool` subclass whose `args_schema` lacks `runtime` is not given one. | Use `@tool(args_schema=...)`. |
#
# **Read on.** LangChain's guides to [tools](https://docs.langchain.com/oss/python/langchain/tools) and the
# [runtime](https://docs.langchain.com/oss/python/langchain/runtime), the reference for
# [ToolRuntime](https://reference.langchain.com/python/langgraph.prebuilt/tool_node/ToolRuntime), and LangGraph on
# [concurrent updates](https://docs.langchain.com/oss/python/langgraph/errors/INVALID_CONCURRENT_GRAPH_UPDATE).
