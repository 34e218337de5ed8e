# %% [markdown]
# # 04 · Threads, checkpoints and the store
#
# Alice gives the support desk her order number. You deploy a small fix, and the desk asks for the number again. Next
# week she opens a new chat, and it has forgotten which carrier (delivery company) she prefers. Then it refunds the
# wrong order, and your manager asks what it knew at the time.
#
# In the next 30 minutes you will make a conversation survive a restart, keep a fact for later conversations, and read
# a thread's past one step at a time.

# %%
import pandas as pd
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver

import statelab

model = statelab.chat_model()

# %% [markdown]
# ## A thread is a saved conversation
#
# In lesson 00, `handle` loaded a history, ran the model and saved. The checkpointer of lesson 01 does the loading and
# saving for you: a checkpoint after each step, saved under the `thread_id` in your config. The checkpoints with one
# id make a **thread**. LangChain's documentation calls this *short-term memory*. "Short" means that it serves only
# one conversation. You can keep it for years.
#
# Two helpers will keep the cells short. Notice that `say` sends one message, never a history.


# %%
def thread(thread_id):
    return {"configurable": {"thread_id": thread_id}}


def say(agent, text, config, **options):
    state = agent.invoke({"messages": [{"role": "user", "content": text}]}, config, **options)
    return state["messages"][-1].text


# %% [markdown]
# Alice gives her order number on `ticket-1`. **Before you run the cell:** the same agent object is then asked for it
# on two threads. On which thread does it know the number?

# %%
first_desk = create_agent(model, checkpointer=InMemorySaver())
say(first_desk, "My order number is ORD-9001.", thread("ticket-1"))
for name in ["ticket-1", "ticket-2"]:
    print(f"{name}:", say(first_desk, "What is my order number?", thread(name)))

# %% [markdown]
# The agent knows the number only on `ticket-1`. It loaded that thread's newest checkpoint, added the question, and
# sent all the messages to the model. `get_state` reads the same checkpoint without running anything.

# %%
for message in first_desk.get_state(thread("ticket-1")).values["messages"]:
    print(f"{message.type:>5}: {message.text}")

# %% [markdown]
# Nobody created `ticket-2`: an id that has not been seen is simply an empty thread. So a mistyped id, or a new one
# for each request, raises no error. It just looks like an agent that forgets.
#
# ## A trap: a thread has no owner
#
# The desk's web page numbers each customer's chats from 1, so Alice and Bob both have a chat 1. She gives her
# address in hers. We try two ways to name their threads. **Before you run it:** what is Bob told in each?

# %%
agent = create_agent(model, checkpointer=InMemorySaver())
for alices, bobs in [("1", "1"), ("alice:1", "bob:1")]:
    say(agent, "My address is 4 Mill Lane.", thread(alices))
    print(f"Bob, on {bobs!r}:", say(agent, "What is my address?", thread(bobs)))

# %% [markdown]
# When the thread id is only the chat's number, Bob is told Alice's address. Whoever supplies an id gets its
# conversation, and the checkpointer never asks who that is. Random ids prevent such accidents, but anyone who has
# seen Alice's id could still use it. **Build the id on your server, from the signed-in user and their chat.** If you
# record an agent whose context has a `user_id`, `statelab.diagnose` reports two users on one thread as
# `shared-thread`.
#
# ## Another trap: sending the history as well
#
# In lesson 00 you kept a list and sent all of it every turn. Many chat front ends do the same. Suppose that code
# stays as it is, and someone adds a checkpointer.
#
# **Before you run it:** four turns make eight messages. How many will the thread hold?

# %%
agent = create_agent(model, checkpointer=InMemorySaver())
texts = ["My order is ORD-9001.", "It is a lamp.", "It came on Monday.", "The shade is cracked."]
transcript = []
for text in texts:
    transcript.append({"role": "user", "content": text})
    held = agent.invoke({"messages": transcript}, thread("resent"))["messages"]
    transcript.append({"role": "assistant", "content": held[-1].text})
    print(f"said so far: {len(transcript)}   in the thread: {len(held):>2}")

# %% [markdown]
# The thread holds 20 messages. Input is an *update* to the saved state, and goes through the `messages` reducer from
# lesson 01. That reducer matches messages by `id` and never by text. These have no ids, so each turn appends the
# whole transcript to a thread that already holds it. The replies still look sensible, which is how this bug reaches
# production: the only early sign is the bill. `statelab.diagnose` reports it as `duplicated-history`.
#
# The fix is to give the history one owner. With a checkpointer, **send only what is new**.

# %%
agent = create_agent(model, checkpointer=InMemorySaver())
for text in texts:
    say(agent, text, thread("only new"))
len(agent.get_state(thread("only new")).values["messages"])

# %% [markdown]
# Resending the message objects that `invoke` returned is harmless too, because they carry ids, and each replaces
# itself. The ids are lost when a browser sends back only the roles and texts.
#
# ### Exercise 1: behind a chat page
#
# You cannot change the front end. On every turn it posts a `chat_id` and the whole `transcript`, as dicts with a
# `"role"` and a `"content"` but no id. The customer's new message is last. Each customer's chats are numbered from 1,
# and your login code supplies `user_id`.
#
# Write `handle_post`, which runs one turn on `agent` and returns the reply's text. The agent has a checkpointer, and
# sees every chat from its first message. Each request to the model must hold each message of this chat once, and
# nothing from any other chat. (User ids here have only letters and digits. Lesson 09 builds thread ids that are safe
# from any text.)


# %% exercise="handle-post"
def handle_post(agent, user_id, chat_id, transcript):
    raise NotImplementedError


# %% solution="handle-post"
def handle_post(agent, user_id, chat_id, transcript):
    config = {"configurable": {"thread_id": f"{user_id}:{chat_id}"}}
    state = agent.invoke({"messages": transcript[-1:]}, config)
    return state["messages"][-1].text


# %%
statelab.exercise("handle-post").check(handle_post)

# %% [markdown]
# ## Surviving a restart
#
# `InMemorySaver` keeps its threads in a Python dictionary. That suits a test, but a deploy empties it, and a second
# worker never sees it. `SqliteSaver` does the same job in a file.
#
# Let us try it with a real restart. This is a whole program, the desk as it ran *before* the deploy. It hears
# Alice's order number and exits.

# %%
old_desk = """
import sys, statelab
from langchain.agents import create_agent
from langgraph.checkpoint.sqlite import SqliteSaver

with SqliteSaver.from_conn_string(sys.argv[1]) as saver:
    agent = create_agent(statelab.chat_model(), checkpointer=saver)
    message = {"role": "user", "content": "My order number is ORD-9001."}
    agent.invoke({"messages": [message]}, {"configurable": {"thread_id": "alice:1"}})
"""

# %% [markdown]
# Run it as a second Python process, and wait for it to end. It takes a few seconds, nearly all of them imports.

# %%
import subprocess
import sys
import tempfile
from pathlib import Path

folder = tempfile.TemporaryDirectory()
database = str(Path(folder.name, "desk.sqlite"))
ended = subprocess.run([sys.executable, "-c", old_desk, database], capture_output=True, text=True)
assert ended.returncode == 0, ended.stderr
print("The old desk has exited.")

# %% [markdown]
# That process is gone, and with it its agent, its saver, its database connection and its copy of the offline model.
# This notebook's kernel was not restarted: it acts as the desk *after* the deploy, and was never told the order
# number.
#
# **Before you run it:** the two processes share only a file and a thread id. Is that enough?

# %%
from langgraph.checkpoint.sqlite import SqliteSaver

with SqliteSaver.from_conn_string(database) as sqlite:
    for saver in [InMemorySaver(), sqlite]:
        new_desk = create_agent(model, checkpointer=saver)
        print(f"{type(saver).__name__:>13}:", say(new_desk, "What is my order number?", thread("alice:1")))

# %% [markdown]
# The file and the thread id are enough. A new process with an `InMemorySaver` starts from nothing, while the one with
# the file continues the conversation. The agent's code is the same for both. The conversation was never in the agent,
# which is why you can replace the agent at any time.
#
# `from_conn_string` gives a context manager that closes the connection at the end, so a server holds the `with` open
# for as long as it runs. SQLite suits one machine. Workers on several machines need a database that they can all
# reach, and `PostgresSaver` has the same interface.
#
# ## The store: what lasts longer than a thread
#
# A week later Alice opens a new chat, and so a new thread. It should not begin with last week's lamp, but it should
# know that she prefers DHL. That fact belongs to *her*, and not to a conversation.
#
# Its place is the **store**, which the documentation calls *long-term memory*. It knows nothing of users or threads:
# a memory is per user because you put the user's id in its namespace, and you take that id from context, as in
# lesson 03.
#
# ```mermaid
# flowchart LR
#     accTitle: The checkpointer and the store
#     accDescr: Each chat has its own thread, saved for you. Both share a namespace in the store, through your code.
#     one[("checkpointer<br>thread alice:1")] <-- automatic --> first["Alice's<br>first chat"]
#     two[("checkpointer<br>thread alice:2")] <-- automatic --> second["Alice's<br>second chat"]
#     first -- "your code: put" --> store[("store<br>customers / alice")]
#     second -- "your code: get" --> store
# ```

# %%
from dataclasses import dataclass

from langchain.tools import ToolRuntime, tool


@dataclass(frozen=True)
class Customer:
    user_id: str


@tool
def save_preference(topic: str, choice: str, runtime: ToolRuntime[Customer]) -> str:
    """Save one of the customer's preferences for future conversations."""
    runtime.store.put(("customers", runtime.context.user_id, "preferences"), topic, {"choice": choice})
    return "Saved."


# %% [markdown]
# Alice states her preference in her first chat. The model is scripted here, so that it is sure to call the tool.
# `memory` holds the arguments that all the agents below share. Each gets a new checkpointer, and the same store.

# %%
from langgraph.store.memory import InMemoryStore

store, alice, bob = InMemoryStore(), Customer("alice"), Customer("bob")
script = [{"name": "save_preference", "args": {"topic": "carrier", "choice": "DHL"}}, "I will remember that."]
memory = {"store": store, "context_schema": Customer}
scripted = statelab.chat_model(script=script)
agent = create_agent(scripted, [save_preference], checkpointer=InMemorySaver(), **memory)
say(agent, "Please always send my parcels with DHL.", thread("alice:1"), context=alice)
store.get(("customers", "alice", "preferences"), "carrier").value

# %% [markdown]
# **Before you run it:** the fact is in the store, and the agent has the store. Does it know her carrier in her second
# chat?

# %%
agent = create_agent(model, checkpointer=InMemorySaver(), **memory)
say(agent, "What is my preferred carrier?", thread("alice:2"), context=alice)

# %% [markdown]
# The agent does not know her carrier, because the model knows only what it is sent. A checkpointer loads and saves
# automatically, but **the store does nothing until your code reads it**. You can give the model a tool for that, but
# the model may not call it. For a few facts that always matter, it is safer to put them in the system prompt. The
# `@dynamic_prompt` hook from lesson 02 writes that prompt again before each model call.

# %%
from langchain.agents.middleware import dynamic_prompt


@dynamic_prompt
def with_carrier(request):
    runtime = request.runtime
    item = runtime.store.get(("customers", runtime.context.user_id, "preferences"), "carrier")
    return "You are a support desk." + (f" Preferred carrier: {item.value['choice']}." if item else "")


# %%
agent = create_agent(model, middleware=[with_carrier], checkpointer=InMemorySaver(), **memory)
for customer in [alice, bob]:
    new_chat = thread(f"{customer.user_id}:3")
    print(f"{customer.user_id:>5}:", say(agent, "What is my preferred carrier?", new_chat, context=customer))

# %% [markdown]
# The agent knows Alice's preference in a new thread, and Bob did not get it. The offline model says "our
# conversation" for all that it was sent, including the system prompt. ("Long-term" means only that many threads share
# the store. An `InMemoryStore` is lost when its process ends. To keep the data, use a database store, such as
# `PostgresStore`.)
#
# `get` needs a key. To list what is there, `search` takes the *start* of a namespace and returns the items under it,
# each with its `.namespace`, `.key` and `.value`. **Before you run it:** Carol has 12 orders and one preference. How
# many items does each search find?

# %%
for number in range(12):
    store.put(("customers", "carol", "orders"), f"ORD-{7000 + number}", {"status": "delivered"})
store.put(("customers", "carol", "preferences"), "language", {"choice": "Spanish"})
print("her orders:      ", len(store.search(("customers", "carol", "orders"))))
print("with limit=100:  ", len(store.search(("customers", "carol", "orders"), limit=100)))
print("all that is hers:", len(store.search(("customers", "carol"), limit=100)))

# %% [markdown]
# The first search finds only 10 of Carol's 12 orders. `search` stops at 10 items unless you give a `limit`, and does
# not say that there were more. A shorter namespace finds more: `("customers",)` finds every customer's items.
#
# ### Exercise 2: everything she prefers
#
# `with_carrier` knows one topic. Write `preferences_of(runtime)` for a prompt hook to call. It returns all that
# `save_preference` has saved for the current customer, and nothing else, as a dict such as `{"carrier": "DHL"}`. A
# customer has from 0 to 50 preferences. Like Carol, they also have orders in the store, and there may be hundreds.


# %% exercise="preferences-of"
def preferences_of(runtime):
    raise NotImplementedError


# %% solution="preferences-of"
def preferences_of(runtime):
    namespace = ("customers", runtime.context.user_id, "preferences")
    return {item.key: item.value["choice"] for item in runtime.store.search(namespace, limit=50)}


# %%
statelab.exercise("preferences-of").check(preferences_of)

# %% [markdown]
# ## What did the agent know?
#
# A new checkpoint does not overwrite the last one. The thread keeps them all, and that makes it evidence.
#
# Give the desk a refund tool, and a list that acts as the bank. `refund_desk` returns a new agent and its bank. The
# model is scripted, so that you get the same incident that we did.


# %%
def refund_desk(*script):
    bank, scripted = [], statelab.chat_model(script=script)

    @tool
    def refund_order(order_id: str) -> str:
        """Refund an order."""
        bank.append(order_id)
        return f"Refunded {order_id}."

    saver = InMemorySaver()
    agent = create_agent(scripted, [refund_order], middleware=[with_carrier], checkpointer=saver, **memory)
    return agent, bank


def refund_call(order_id):
    return {"name": "refund_order", "args": {"order_id": order_id}}


# %% [markdown]
# Here is the incident. Alice's real order is ORD-9001, but after two turns the desk has refunded a different one. We
# put the two turns in a function, so that each experiment below can have its own copy of them. `later_replies` are
# for the model calls of that experiment.

# %%
ticket = thread("alice:4")


def incident(name, *later_replies):
    agent, bank = refund_desk("Noted.", refund_call("ORD-9010"), "It is refunded.", *later_replies)
    agent = statelab.record(agent, name=name)
    say(agent, "My order is ORD-9010.", ticket, context=alice)
    say(agent, "Please refund it.", ticket, context=alice)
    return agent, bank


desk, paid = incident("wrong refund")
paid

# %% [markdown]
# `get_state_history` gives a snapshot of each checkpoint, newest first, so we reverse the list. A snapshot has the
# state in `.values`, and in `.next` the nodes that were about to run. **Before you run it:** how many checkpoints did
# the two turns make?

# %%
from aids.checkpoints import newest_message


def history(agent):
    return list(agent.get_state_history(ticket))[::-1]


rows = [
    (s.metadata["step"], len(s.values["messages"]), newest_message(s), ", ".join(s.next))
    for s in history(desk)
]
pd.DataFrame(rows, columns=["step", "messages", "newest message", "next"]).rename_axis("checkpoint")

# %% [markdown]
# The two turns made eight checkpoints, because one is saved for each *step*. A plain turn makes three: the input has
# arrived (`__start__` is about to apply it), the message is in the state, the model has replied. A round of tool
# calls adds two more. Where `next` is empty, a turn has ended. Below, we name a checkpoint by its number in the first
# column, and not by its `step`.
#
# Now for your manager's question. The refund call first appears in checkpoint 5, so the model decided on it from the
# state one step earlier. Each snapshot has a `.config` that names it, and a `.parent_config` that names the one it
# came from. `get_state` takes either.

# %%
before = desk.get_state(history(desk)[5].parent_config)
for message in before.values["messages"]:
    print(f"{message.type:>5}: {message.text}")

# %% [markdown]
# The model invented nothing. Alice swapped two digits, and the desk paid without checking that the order was hers. So
# the fix belongs in the tool, which should check the order first.
#
# Is that *everything* the model knew? We recorded the run, so open the inspector at that decision. Count the
# messages in the state, and then in the request. Where did the extra one come from? (The inspector has its own
# numbers for the steps.)

# %% tags=["varies"]
statelab.inspect("wrong refund", turn=2, search="DHL")

# %% [markdown]
# The state has three messages, and the request has four: the extra one is the system prompt. **A checkpoint holds
# state, and the request is built from state.** The system prompt, and the carrier that our hook read from the store,
# were never in the thread. The store cannot tell you later what it held: `put` overwrites, and no history is kept. If
# an audit must show such a fact, bring it into state (a tool's result is a message, so it is saved), or log the
# requests.
#
# ## Time travel
#
# A snapshot's `.config` is the thread's config with a `checkpoint_id` added. Pass it to `invoke`, and the agent
# starts from that checkpoint instead of the newest. With `None` as the input, it continues from there: a **replay**.
#
# A colleague wants to watch the incident happen, and replays it from checkpoint 5, where `tools` is next.
# **Before you run it:** what will the bank's list hold?

# %%
agent, bank = incident("replayed refund", "It is refunded.")
agent.invoke(None, history(agent)[5].config, context=alice)
bank

# %% [markdown]
# The bank has paid for ORD-9010 twice. A replay is not a recording: every step after the checkpoint runs again, model
# calls and tools alike. To look at the past, use `get_state`, which runs nothing. To run it again, use fake tools, or
# ones that are safe to repeat, such as a refund that first checks whether its order has been paid.
#
# Give new input instead of `None`, and you get a **fork**: the conversation continues differently from that
# checkpoint. A chat's "edit this message" button can work this way. After the colleague's replay, go back to
# checkpoint 2, the end of the first turn, and let Alice correct herself.

# %%
forked, bank = incident("forked refund", "It is refunded.", refund_call("ORD-9001"), "ORD-9001 is refunded.")
forked.invoke(None, history(forked)[5].config, context=alice)  # the replay, as above
say(forked, "Sorry, I meant ORD-9001. Please refund that.", history(forked)[2].config, context=alice)

current = forked.get_state(ticket).values["messages"]
print("paid, says the thread:", [message.text for message in current if message.type == "tool"])
print("paid, says the bank:  ", bank)

# %% [markdown]
# The thread's current state shows one refund, but the bank has made three. **Time travel takes back only the state**:
# not the bank, and not the store.
#
# Yet nothing was erased. Each checkpoint points to its parent, two can share one, and so a thread is really a tree.

# %%
from aids.checkpoints import plot_tree

tree = history(forked)
plot_tree(tree)

# %% [markdown]
# The top row is the incident. The replay's branch starts from checkpoint 5, with a copy of that checkpoint. The
# fork's branch starts from checkpoint 2, with the new input. The **current** state is just the checkpoint saved last,
# here 15, and a plain `thread_id` continues from there. `get_state_history` lists *all* the branches by time, so
# neighbours in that list are not always parent and child, and a step number can occur more than once.
#
# Move the slider to audit any checkpoint. Find the three at which a payment was about to be made. Which of them could
# you have discovered from checkpoint 15 alone?

# %%
from aids.widgets import explore, slider

explore(lambda at: plot_tree(tree, at), at=slider("checkpoint", range(len(tree)), value=4))

# %% [markdown]
# A payment was about to be made at checkpoints 5, 8 and 13. Only 13 is on the path to 15, so an audit that reads only
# the current state misses two payments.
#
# ### Exercise 3: the auditor
#
# The bank's records give the id of the tool call behind each payment. Write `decided_from(agent, config, call_id)`. It
# returns the snapshot from which the model decided on that call: the state just before the call was added to it.
#
# `config` has only the `thread_id`. The call is somewhere in that thread, which may have been replayed and forked
# many times. An AI message has a list of calls in `.tool_calls`, each a dict with an `"id"`; other kinds of message
# do not have that attribute. An audit must not run anything.


# %% exercise="decided-from"
def decided_from(agent, config, call_id):
    raise NotImplementedError


# %% solution="decided-from"
def decided_from(agent, config, call_id):
    for snapshot in list(agent.get_state_history(config))[::-1]:
        calls = [call for m in snapshot.values["messages"] for call in getattr(m, "tool_calls", [])]
        if any(call["id"] == call_id for call in calls):
            return agent.get_state(snapshot.parent_config)


# %%
statelab.exercise("decided-from").check(decided_from)

# %% [markdown]
# ## What to remember
#
# | What survives… | the next turn | a new thread | a restart | Keeps its past? |
# |---|---|---|---|---|
# | State, with no checkpointer | no | no | no | no |
# | State, with `InMemorySaver` | yes | no | no | yes |
# | State, with a database saver | yes | no | yes | yes |
# | `InMemoryStore` | yes | yes | no | no |
# | A database store | yes | yes | yes | no |
#
# - A checkpointer and a `thread_id` give a conversation its memory. Send only the new message, and build the id yourself.
# - The store is for what belongs to a user. Nothing goes in or comes out unless your code does it.
# - A checkpoint shows the state at a step, which is not the whole of what the model was sent.
# - A thread is a tree. Replays and forks add branches, run tools again, and undo nothing outside the state.
#
# **Next:** [05 · State growth](05_state_growth.ipynb). Two turns made eight checkpoints; see what a long
# conversation makes, and what deleting really deletes.
#
# ## Going deeper
#
# **Editing the past.** `update_state` saves a new checkpoint with your change, as a child of the one you name, and
# returns its config. It runs no model or tool. The change goes through the reducers, so a message with an existing id
# replaces that message on the new branch. Here we correct Alice's order number at checkpoint 4;
# `invoke(None, edited)` would let the model decide again.

# %%
agent, bank = incident("edited refund")
original = history(agent)[4]
corrected = {"role": "user", "content": "My order is ORD-9001.", "id": original.values["messages"][0].id}
edited = agent.update_state(original.config, {"messages": [corrected]})
for name, config in [("original", original.config), ("edited", edited)]:
    snapshot = agent.get_state(config)
    print(f"{name:>8}: {snapshot.values['messages'][0].text}  (source: {snapshot.metadata['source']})")

# %% [markdown]
# The `source` shows an auditor that this was an edit, and not the agent's own work. The edit is now the newest
# checkpoint, and so the thread's current state.
#
# **A config with a `checkpoint_id` always names that checkpoint.** If you keep a snapshot's config and use it for
# every later turn, each turn forks from the same point and the agent seems to forget the one before. After a fork, go
# back to the plain `thread_id`.
#
# **Namespace labels cannot contain a dot.** An email address as the user id makes `put` raise
# `InvalidNamespaceError`. Use an id such as a customer number, which also stays the same when the address changes.
#
# **Async agents need an async saver.** `SqliteSaver` refuses `ainvoke`. Use `AsyncSqliteSaver`, from
# `langgraph.checkpoint.sqlite.aio`.
#
# **Read on.** LangGraph's guides to [persistence](https://docs.langchain.com/oss/python/langgraph/persistence),
# [checkpointers](https://docs.langchain.com/oss/python/langgraph/checkpointers),
# [stores](https://docs.langchain.com/oss/python/langgraph/stores) (which covers searching by meaning) and
# [time travel](https://docs.langchain.com/oss/python/langgraph/use-time-travel).
