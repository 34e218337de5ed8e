# %% [markdown]
# # 08 · Pauses, crashes and replay
#
# A worker pays Alice's refund, and a moment later a deployment kills it. Another worker finds the thread in the
# database and finishes the job. No error is logged, the thread looks perfect, and Alice has been paid twice.
#
# In the next 30 minutes you will pause a refund in one process and approve it in another, then kill workers and
# count the payments. By the end you can say which lines will run again after a crash, and make that harmless.
#
# ## A database and a worker
#
# State that outlives a process has to be outside it, so this lesson keeps its checkpoints in **Postgres**. The
# next cell needs it, and so does every cell that starts a worker or counts its payments. The three exercises do not.
#
# `statelab.postgres()` uses the database that `STATELAB_POSTGRES_URL` names, if you set that before starting
# JupyterLab. Otherwise it starts a private server, with the Postgres on your `PATH`. If there is none, it installs
# one from conda-forge, which needs the network once. The URL holds a password, so do not print it.

# %%
from langgraph.checkpoint.postgres import PostgresSaver

import statelab

database = statelab.postgres()
with PostgresSaver.from_conn_string(database.url) as saver:
    saver.setup()  # creates the tables; safe to repeat

# %% [markdown]
# The worker is an ordinary program, [desk/refund_worker.py](desk/refund_worker.py), around a graph of four nodes.
#
# ```mermaid
# flowchart LR
#     subgraph worker["Worker process: can die at any moment"]
#         direction LR
#         model --> approve --> refund --> reply
#     end
#     worker -. "saves between nodes" .-> checkpoints[("Checkpoints")]
#     worker -. "refund pays" .-> payments[("The bank's payments")]
# ```
#
# The processes, the kills and the database are real. Two parts are small on purpose. `model` calls no model: it
# does the one thing that matters here, which is to ask for the refund under a new `tool_call_id` each time it
# runs. And the bank is a table, written on its own connection, so a payment stays paid whatever happens to the worker.
#
# ## A pause that outlives its process
#
# A refund of more than 100 needs a manager's approval, which may take days. Here is the node that asks.
# The worker calls `reached` to report each point that it passes.

# %%
from aids.crashes import payments, run_worker
from aids.listing import source

source("refund_worker.py", "approve")

# %% [markdown]
# `run_worker` starts a new Python process, gives it one job, ends it, and lists what it reported. Ask for 250.

# %%
from uuid import uuid4


def ask_for_refund():
    thread_id = f"refund-{uuid4().hex}"  # a new thread each time, so that any cell can run again
    return thread_id, run_worker(thread_id, request={"order_id": "ORD-9001", "amount": 250})


waiting, reports = ask_for_refund()
reports

# %% [markdown]
# That process is gone, and nothing is waiting anywhere. A pause is a few rows in a database, which any process
# with the same graph can read. Here this notebook reads it, just as a manager's approval page would.

# %%
from desk import refund_worker

with PostgresSaver.from_conn_string(database.url) as saver:
    snapshot = refund_worker.build(saver).get_state({"configurable": {"thread_id": waiting}})
print("next:", snapshot.next)
print("asks:", [question.value for question in snapshot.interrupts])

# %% [markdown]
# Now pause a refund in the same way, and let the manager say yes. A second process calls
# `graph.invoke(Command(resume=True), config)` on the paused thread. **Before you run it:** what is the first thing
# that the new worker will report?

# %%
approved, _ = ask_for_refund()
run_worker(approved, resume=True)

# %% [markdown]
# The new worker began by emailing the manager again. A checkpoint holds the state and which nodes come next. It
# does not hold a line number or a local variable. So **replay starts from a safe point, not from a line**. A safe
# point is a place where progress was saved, such as the start of a node. The node runs from its top, and this time
# `interrupt` returns the answer instead of pausing. `model` had finished and been saved, so it did not run again.
# The payment comes after the pause, and the bank has made it once. (We will use the `key` column later.)

# %%
payments(approved)

# %% [markdown]
# To send one email, give it a node of its own, before the one that pauses.
#
# ### Exercise 1: ask once
#
# This graph emails the manager twice, and pays even if the manager says no. Change it so that `email(order_id)` is
# called once, before the pause, and `pay(order_id)` once, only after a yes. The manager answers `True` or `False`.
# You may add fields to the state. Return the graph without compiling it. (`add_sequence` adds nodes that run one
# after another.) The checker resumes with a newly built graph, as another process would, so a flag in a variable
# will not help you.

# %%
from typing import TypedDict

from langgraph.graph import START, StateGraph
from langgraph.types import interrupt


class Case(TypedDict):
    order_id: str


# %% exercise="email-manager-once"
def approval_graph(email, pay):
    def settle(state):
        email(state["order_id"])
        interrupt("Refund?")
        pay(state["order_id"])

    raise NotImplementedError  # remove this line when you have made your changes
    return StateGraph(Case).add_sequence([settle]).add_edge(START, "settle")


# %% solution="email-manager-once"
def approval_graph(email, pay):
    def notify(state):
        email(state["order_id"])

    def settle(state):
        if interrupt("Refund?"):
            pay(state["order_id"])

    return StateGraph(Case).add_sequence([notify, settle]).add_edge(START, "notify")


# %%
statelab.exercise("email-manager-once").check(approval_graph)

# %% [markdown]
# ### Alice writes during the pause
#
# Approval takes days, and Alice will write again while she waits. Here is an agent whose refund tool pauses, with
# its model scripted to call that tool. The pause leaves the thread ending in a tool call that has no result yet.

# %%
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver

chat = {"configurable": {"thread_id": "alice"}}


def refund_order() -> str:
    """Refund Alice's order."""
    return "Refunded." if interrupt("Refund?") else "Not refunded."


def paused_agent():
    model = statelab.chat_model(script=[{"name": "refund_order", "args": {}}, "Noted.", "Noted."])
    agent = create_agent(model, [refund_order], checkpointer=InMemorySaver())
    agent.invoke({"messages": "Please refund ORD-9001."}, chat)
    return agent


# %% [markdown]
# **Before you run it:** Alice writes twice more. Is she answered, and is the manager still being asked?

# %%
from openai import BadRequestError

agent = paused_agent()
for text in ["Any news?", "Hello?"]:
    try:
        agent.invoke({"messages": text}, chat)
    except BadRequestError as error:
        print(text, "|", error.body["message"])
print("Questions waiting:", len(agent.get_state(chat).interrupts))

# %% [markdown]
# Alice gets no answer, and the manager is no longer being asked. A new input starts a new run, which drops the
# question. Her message is saved directly after the call, and the model's API refuses a call with no result, on this
# turn and on every later one. Lesson 06 had the opposite fault, a result with no call. `statelab.diagnose` calls
# this one `unanswered-tool-call`.
#
# So **finish the current turn before you start another**. While `.interrupts` is not empty, either keep her message
# for later and tell her that the refund is waiting, or resume with a refusal, which gives the call its result:

# %%
from langgraph.types import Command

agent = paused_agent()
if agent.get_state(chat).interrupts:
    agent.invoke(Command(resume=False), chat)
[message.text or "(tool call)" for message in agent.invoke({"messages": "Any news?"}, chat)["messages"]]

# %% [markdown]
# ## A crash is a pause that nobody planned
#
# You choose where a graph pauses. A crash can come between any two instructions. From here on the refund is for
# 40, which needs no approval. This is the code that pays it; for now `protection` is `"none"` and there is no key.
# Each `reached` is a point at which we can kill the worker. By `"inside pay"`, the money has already moved.

# %%
source("refund_worker.py", "refund", "pay")

# %% [markdown]
# `crash(point)` starts a worker that announces that point and blocks there. Once its saves have reached the
# database it is killed with `Popen.kill()`: no exception is raised in it, and no `finally` runs. Then a second
# worker recovers the thread.
#
# **Before you run it:** the kill comes after `pay` has returned, on the node's last line. How many payments will
# the bank make? (The figure leaves out `approve`, which has nothing to do here.)

# %%
from aids.crashes import crash, plot_replay

unprotected = crash("after pay returns")
plot_replay(unprotected)

# %%
payments(unprotected["thread_id"][0])

# %% [markdown]
# The bank paid twice, for the same reason that the manager got two emails. The last checkpoint said "`refund` is
# next", and nothing in it could tell the second worker whether the first had died before paying or after. Saving
# first and paying afterwards would only give the opposite fault: a crash between the two would leave Alice unpaid.
# A step that must not be lost has to run **at least once**, and so may run twice.
#
# ### Who recovers a thread?
#
# Your own code must recover it. The LangGraph library does not watch for dead workers, so something of yours,
# usually a job queue, has to keep the request and deliver it again. The worker that receives it looks at
# `graph.get_state(config)`.
#
# | What it finds | How it can tell | What to do |
# |---|---|---|
# | Nothing was saved | `.created_at` is `None` | Send the request again |
# | A question for a person | `.interrupts` is not empty | Leave it for that person |
# | Work in progress, or finished | Neither of those | `graph.invoke(None, config)` |
#
# An input of `None` means "continue from the last checkpoint". It does nothing to a finished thread, and on a
# paused thread it asks the question again. Any other input starts a new run from the first node, and leaves
# unanswered any tool call that the crash stopped.
#
# ### Exercise 2: the worker that takes over
#
# Write `take_over(graph, config, request)` for a worker that may find its thread in any of those states. `request`
# is the graph's input, and each request has a thread of its own. You need not return anything. No node that has
# finished may run again, and no manager may be asked again.


# %% exercise="take-over-thread"
def take_over(graph, config, request):
    raise NotImplementedError


# %% solution="take-over-thread"
def take_over(graph, config, request):
    snapshot = graph.get_state(config)
    if snapshot.created_at is None:
        graph.invoke(request, config)
    elif not snapshot.interrupts:
        graph.invoke(None, config)


# %%
statelab.exercise("take-over-thread").check(take_over)

# %% [markdown]
# ## Three things that might help
#
# **Durability** says when checkpoints are written. Pass it with the call: `graph.invoke(..., durability="sync")`.
#
# | Mode | A step's checkpoint is written | A kill loses |
# |---|---|---|
# | `"sync"` | before the next step starts | the step that was running |
# | `"async"`, the default | while the next step runs | that step, and any whose save had not finished |
# | `"exit"` | only when the call ends, pauses or raises | everything since the call began |
#
# **A task** is a safe point inside a node. Decorate a function with `@task`, from `langgraph.func`, or wrap it as
# `refund` does, and its result is saved when it returns. On replay the node still runs from its top, but the call
# gives back the saved result and the function does not run.
#
# **An idempotency key** is a name for the payment, sent with it. The bank pays once for each name, however often it
# is asked: that is the `on conflict ... do nothing` in `pay`, and payment APIs offer the same. (Our bank compares
# names only within a thread, to keep the experiments apart. A real bank compares all of them.) Two names are
# available: the id of the model's tool call and the id of the order.
#
# Try every combination. One worker runs them all side by side, each on its own thread and blocked at its own point,
# so one kill and one recovery are enough. The table shows only the kills that come just after the money has moved.
# For the two keys, that is inside `pay`. **Before you run it:** does `"sync"` alone prevent the second payment?
# Which protection pays once in every mode?

# %%
from aids.crashes import DURABILITIES, POINTS, PROTECTIONS, payments_table

crashes = crash(POINTS, PROTECTIONS, DURABILITIES)
print(f"{len(crashes)} threads killed and recovered. Payments made:")
payments_table(crashes)

# %% [markdown]
# `"sync"` alone still pays twice. Only the key on the order pays once in every mode.
#
# - **No protection** pays twice in every mode. Durability decides which safe points survive; it adds none.
# - **A task** helps once it has returned and its result is saved. Killed inside, with the money gone and the result
#   not yet recorded, it pays twice. A task makes the dangerous time shorter, but cannot remove it.
# - **A key on `tool_call_id`** works if the model's reply was saved. With `"exit"` it was not, so the model was
#   called again and the same refund came back under a new id.
# - **A key on the order** pays once everywhere. It depends on nothing that the crash could destroy.
#
# Each choice below draws one of the recoveries that you have just run. Find a crash that `"sync"` survives with no
# protection and `"exit"` does not: try the later points. Then choose the order key, and see that the second worker
# still calls the bank.

# %%
from aids.crashes import crash_explorer

crash_explorer(crashes)

# %% [markdown]
# ## The key that passes your tests
#
# The `tool_call_id` key paid once in the default mode, and it is a tempting choice: every tool call has one. But we
# let the saves finish before each kill, and a real crash does not wait. Now delay every save by half a second, as a
# busy database might, and kill the worker as soon as it has paid.
#
# **Before you run it:** the mode is `"async"`, so the graph does not wait for its saves. What will worker 2 find?

# %%
slow = crash("inside pay", "tool_call_id key", "async", save_delay=0.5)
plot_replay(slow)

# %%
payments(slow["thread_id"][0])

# %% [markdown]
# Worker 2 found no saved reply from the model, so the bank paid twice, under two keys. The first worker had run
# ahead of its checkpoints, and the id was lost with it. The second worker called the model again and got a new one.
# On a laptop the gap is so short that tests rarely hit it. It is longest when the database is overloaded, which is
# also when workers are often killed.
#
# There are two fixes. Wait for the save before acting on it, or use a key that never needed saving.

# %%
waits = crash("inside pay", "tool_call_id key", "sync", save_delay=0.5)
by_order = crash("inside pay", "order key", "async", save_delay=0.5)
print("payments with the tool_call_id key, sync:", waits["payments"][0])
print("payments with the order key, async:      ", by_order["payments"][0])

# %% [markdown]
# Both fixes pay once, but prefer the key on the order. `"sync"` makes every step wait for the database, and still
# does nothing about a model that asks for the same refund again in a later turn. A good key names **the thing that
# must happen once**, in the business's own terms: the same on every attempt, and different for every payment that
# is really owed.
#
# ### Exercise 3: name the payment
#
# The shop now refunds items one at a time, each item of an order at most once, so the order id alone is not enough.
# Write `refund_key(call)`, which returns a string. `call` is a dict of `tool_call_id`, `thread_id`, `order_id`,
# `item_id` (a catalogue number, such as `"kettle"`), `amount` and `reason` (in the model's words). The model
# chooses the amount and the reason each time it asks. Alice may open a second chat and ask again, and this bank
# compares keys across all chats.


# %% exercise="refund-idempotency-key"
def refund_key(call):
    raise NotImplementedError


# %% solution="refund-idempotency-key"
def refund_key(call):
    return f"refund:{call['order_id']}:{call['item_id']}"


# %%
statelab.exercise("refund-idempotency-key").check(refund_key)

# %% [markdown]
# ## The same drill on a whole agent
#
# All of this is true of a whole agent too. In an agent, tools run inside a node, and are replayed like one
# (`statelab.diagnose` calls it `replayed-tool`). A **drill** is a test that forces such a failure. `statelab.drill`
# kills a complete support-desk worker during a refund and recovers in another. Here it tries two: one written the
# obvious way, and one **hardened**, that is, protected against failures. It takes about 20 seconds.

# %%
drills = statelab.drill(["langgraph", "langgraph-hardened"], drills=["crash"])
for row in drills.itertuples():
    print(f"{row.worker}: {'passed' if row.passed else 'FAILED'}. {row.evidence}")

# %% tags=["varies"]
statelab.plot_drill(drills["run"].iloc[0])

# %% [markdown]
# The figure shows the obvious worker, with a column for each process. This desk asks for approval of every refund.
# After that come the same replay and the same second payment. One argument protects the hardened worker:
# `idempotency_key=f"refund:{order_id}"`. Compare [desk/langgraph_plain.py](desk/langgraph_plain.py) with
# [desk/langgraph_hardened.py](desk/langgraph_hardened.py).
#
# ## What to remember
#
# - A pause is saved state, not a waiting process. Any worker with the graph and the `thread_id` can resume it.
# - Replay starts from a safe point, not from a line. What comes before `interrupt` in its node runs again, and so
#   does a node that a crash stopped.
# - Finish a paused or crashed turn before you take a new message, or its tool call is left with no result.
# - Durability chooses which safe points survive, and `@task` adds more. Neither makes a payment happen only once.
# - "Exactly once" is at least once, plus a receiver that recognises a repeat. Build the key from the business's
#   ids, never from something that the model or the worker created during the run.
#
# **Next:** [09 · Stateless workers, shared state](09_stateless_workers.ipynb), where several workers are alive
# at once.
#
# ## Going deeper
#
# **An exception is not a crash.** When a node raises, LangGraph saves before the call ends, even with `"exit"`. A test
# that raises an exception to imitate a crash will pass where a kill would fail.
#
# **A pause is saved in every mode.** So a tool call that waited for approval keeps its id, even with `"exit"`.
# That protects the calls that pause, and no others.
#
# **When the receiver takes no key.** If the effect is a row in your own database, put a unique constraint on it,
# as our table of payments does. Otherwise record "about to pay" durably first. A worker that finds that record with no
# outcome must ask the receiver what happened, or give the case to a person. For an email, you may decide that
# a rare duplicate is cheaper. Check, too, how long a provider remembers keys: an approval can take longer than that.
#
# **Do not look first and then pay.** Two workers can both look, both find nothing, and both pay. The check and the
# payment have to be one operation at the receiver, which is what a key gives you.
#
# **Time travel is replay too.** Running from an old checkpoint, as in
# [lesson 04](04_threads_checkpoints_store.ipynb), runs the later nodes again, payments included.
#
# **Read on.** LangGraph's guides to [interrupts](https://docs.langchain.com/oss/python/langgraph/interrupts) and
# [durable execution](https://docs.langchain.com/oss/python/langgraph/durable-execution), and Stripe's page on
# [idempotent requests](https://docs.stripe.com/api/idempotent_requests).
