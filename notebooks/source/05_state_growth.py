# %% [markdown]
# # 05 · State growth
#
# The support desk passed every test, and no test was longer than five turns. Then Alice opened a ticket that lasted
# more than a hundred turns. Her messages stayed short, but the replies became slower and more expensive, and her one
# thread took many megabytes in the database.
#
# In the next 30 minutes you will record that ticket and find out, with SQL, what grew and why. By the end you can
# forecast what a long conversation will cost, design state that grows more slowly, and delete something so that
# it is really gone.
#
# ## Record a long conversation
#
# One line chooses the conversation. To study your own, give it the path of a JSON file of OpenAI-format messages
# and run the lesson again. Every table and figure is computed again; where the text says "the sample", it means
# Alice's ticket.

# %%
import statelab

conversation = statelab.load("long-ticket")[0]

# %% [markdown]
# `statelab.playback` turns a transcript into a model that repeats its replies and tools that repeat its results. The
# rest is real: `create_agent`, its reducers, and the SQLite checkpointer of
# [lesson 04](04_threads_checkpoints_store.ipynb). So we can play the same conversation through many designs, and
# never pay a provider. Playback stops at the transcript's last reply, so a final user message with no reply is not
# played or counted.

# %%
import sqlite3

from langchain.agents import create_agent
from langgraph.checkpoint.sqlite import SqliteSaver

play = statelab.playback(conversation)
thread = {"configurable": {"thread_id": "ticket"}}


def new_saver():
    return SqliteSaver(sqlite3.connect(":memory:", check_same_thread=False))


# %% [markdown]
# `statelab.record` returns the same agent, now logging each model call, tool call and save under a name. Play the
# whole conversation; the sample takes a few seconds.

# %%
ticket_saver = new_saver()
desk = create_agent(play.model, play.tools, system_prompt=play.system_prompt, checkpointer=ticket_saver)
desk = statelab.record(desk, name="whole ticket")
for turn in play.turns():
    desk.invoke(turn, thread)

# %% [markdown]
# The log is a DuckDB database. Its `growth` view has a row for each turn: the tokens **sent** to the model in that
# turn, the tokens in the thread's **state** at its end, and the bytes **stored** so far. Here are the last three. (If
# the recorder fails, for example on a full disk, it records a **gap**: the turn's numbers are then unknown, never
# zero.)

# %% tags=["varies"]
statelab.sql("""
    select turn, calls, sent_tokens, state_tokens, stored_bytes
    from growth where run = 'whole ticket' order by turn desc limit 3
""")

# %% [markdown]
# ## What grows, and how fast
#
# **Before you run the cell:** think of the state, the running total of tokens sent, and the stored bytes. Which of
# them grow in a straight line, and which curve upward?

# %% tags=["varies"]
statelab.plot_growth("whole ticket", show=["sent", "state", "total", "stored"])

# %% [markdown]
# In the sample, state grows in roughly a straight line: each turn adds its own messages, with a jump where a tool
# returned a lot. What a turn sends stays close to that line, because each request is the system prompt and the whole
# state so far. The peaks are turns that used a tool, and so called the model twice or more.
#
# The sample's total sent and stored bytes, in the two lower panels, curve upward. To see by how much, compare the end
# of the conversation with its halfway point.

# %% tags=["varies"]
growth = statelab.growth("whole ticket")
growth["total_sent"] = growth["sent_tokens"].cumsum()
measures = growth[["turn", "state_tokens", "total_sent", "stored_bytes"]]
halves = measures.iloc[[(len(growth) - 1) // 2, -1]].set_axis(["halfway", "end"]).T
halves.assign(times=(halves["end"] / halves["halfway"]).round(1))

# %% [markdown]
# In the sample, twice the turns make about twice the state, but 3.5 times the bill and 3.8 times the storage. State
# is **linear** in the turns. The bill and the storage are **quadratic**: in a very long conversation, twice the turns
# cost four times as much. (In a short conversation, the system prompt and a few large messages can hide the pattern.)
#
# You know from lesson 00 why the bill is quadratic: every call sends everything again. To see why the storage is too,
# query the checkpointer's own table.

# %% tags=["varies"]
query = "select count(*), max(length(checkpoint)), sum(length(checkpoint)) from checkpoints"
count, largest, together = ticket_saver.conn.execute(query).fetchone()
assert count >= 3 * len(growth)
print(f"{count} checkpoints for {len(growth)} turns.")
print(f"The largest is {largest / 1000:,.0f} kB. Together they are {together / 1000:,.0f} kB.")

# %% [markdown]
# Storage is quadratic for the same reason as the bill: the whole history is repeated. A plain turn saves three
# checkpoints, and each round of tool calls two more. Each is a **whole copy** of the state, and none is ever removed.
# That is what made time travel possible in lesson 04, and this is its price. Twice the turns make twice as many
# copies, and the average copy is twice as large. `statelab.diagnose` reports it as `quadratic-storage`.
#
# ## What fills the requests
#
# **Before you run it:** in the sample, Alice and the desk write on every turn, and the desk uses a tool on about one
# turn in four. Which takes more of a request, their dialogue or the tools' results?

# %%
statelab.plot_requests("whole ticket")

# %% [markdown]
# The `calls` view has a row for each model call, with the same split. Add it up over the run. Providers also
# charge for the tools' definitions on every call; we count those separately from *sent*.

# %%
statelab.sql("""
    select sum(system_tokens) as system_prompt, sum(dialogue_tokens) as dialogue,
           sum(tool_tokens) as tool_results, round(100 * sum(tool_tokens) / sum(tokens)) as tool_percent
    from calls where run = 'whole ticket'
""")

# %% [markdown]
# In the sample, tool results are 69% of all that was sent. A person writes a sentence; an API returns every field
# it has. The `tool_calls` view names the largest results. (It is empty if your conversation used no tools.)

# %%
statelab.sql("""
    select turn, name, result_tokens
    from tool_calls where run = 'whole ticket' order by result_tokens desc limit 5
""")

# %% [markdown]
# A result's cost depends on its size, and on how often it is sent. The sample's first lookup was read once to
# answer Alice, and was then sent again with every call for the rest of the ticket. So the cheapest fix is in the
# tool: return the fields that the model needs, and an id with which it can ask for more.
#
# ### Exercise 1: which tool cost the most?
#
# Write a query that gives each tool's part of the bill: the tokens of its results, counted once for **every model
# call whose request held them**. The answer is a string of SQL. It returns a row for each tool that was called, with
# the columns `name` and `billed`, largest `billed` first.
#
# Both `tool_calls` and `calls` have the columns `run`, `turn` and `started_at`, the time at which the call began.
# Assume that a run has one thread, and that nothing leaves its history. Write one `?` for the run's name, so that you
# can try your answer with `statelab.sql(tool_bill, ["whole ticket"])`.

# %% exercise="tool-bill-sql"
tool_bill = ...

# %% solution="tool-bill-sql"
tool_bill = """
    select t.name, sum(t.result_tokens) as billed
    from tool_calls t join calls c on c.run = t.run and c.started_at > t.started_at
    where t.run = ?
    group by t.name order by billed desc
"""

# %%
statelab.exercise("tool-bill-sql").check(tool_bill)

# %% [markdown]
# ## What growth does to a turn's time
#
# The playback model answers at once, and the database is in memory. **Before you run it:** is there
# anything left that could make the last turn slower than the tenth?

# %% tags=["varies"]
from aids.latency import plot_latency

plot_latency(growth)

# %% [markdown]
# A longer state makes a turn slower, even with no model to wait for. Each turn loads the whole state, converts all of
# it into a request, and serializes all of it for every checkpoint. Your times will differ from run to run, and they
# include our recorder's own work, so look at how they rise, and not at the values. The first turn also includes the
# time to start up, and a short conversation may show only noise.
#
# In production two more delays grow with the state, and neither is measured here: the checkpoints cross a network,
# and the model must read the request before it writes its first word.
#
# ## Forecast a longer conversation
#
# Suppose that the conversation continued in the same way. `forecast` repeats the measured turns, and adds the history
# so far to each of their requests and checkpoints. The price, in dollars for a million tokens sent, is an example.

# %% tags=["varies"]
from aids.forecast import forecast, forecast_html, measure

measured = measure("whole ticket")
forecast(measured, turns=[10, 100, 1000], price=2.0)

# %% [markdown]
# In the sample, 1,000 turns take over ninety times the money and the storage of 100 turns. Watch the largest request
# too, since the conversation stops when that passes the model's context limit. The dollars leave out replies, tool
# definitions, and the discount that many providers give on a request whose beginning they have seen recently. With
# that discount the bill is lower, but still quadratic.
#
# Now set the sliders to your own product's numbers. Which costs more: 1,000 conversations of 100 turns, or 10,000 of
# 10?

# %%
from functools import partial

from aids.widgets import explore, slider

explore(
    partial(forecast_html, measured),
    turns=slider("Turns in a conversation", [5, 10, 20, 50, 100, 200, 500, 1000], 100),
    conversations=slider("Conversations", [1, 10, 100, 1000, 10_000, 100_000], 1000),
    price=slider("$ per million tokens", [0.1, 0.25, 0.5, 1.0, 2.0, 5.0, 10.0], 2.0),
)

# %% [markdown]
# In the sample, 10,000 conversations of 10 turns cost less than a third as much as 1,000 conversations of 100 turns,
# although the total number of turns is the same. A new thread for each new problem, with the important facts kept in
# the store, is the simplest limit on growth.
#
# ## Designs, side by side
#
# From here on we change one thing at a time, and play at most the first 30 turns. `play_with` builds a new agent with
# any further arguments that you give it. `start` is written to the empty thread with `update_state` before the first
# turn, and `each` is added to every turn's input.

# %%
TURNS = 30


def play_with(name, start=None, each=None, durability="async", turns=TURNS, **design):
    design |= {"system_prompt": play.system_prompt, "checkpointer": new_saver()}
    agent = statelab.record(create_agent(play.model, play.tools, **design), name=name)
    if start:
        agent.update_state(thread, start)
    for turn in play.turns(turns):
        agent.invoke(turn | (each or {}), thread, durability=durability)
    return agent


# %% [markdown]
# `side_by_side` puts runs in a table. Its first row, "unchanged", is the same turns of our first recording.


# %%
def side_by_side(*runs):
    rows = statelab.growth("whole ticket", *runs).replace({"run": {"whole ticket": "unchanged"}})
    by_run = rows[rows["turn"] <= TURNS].groupby("run", sort=False)
    at_the_end = by_run[["state_tokens", "field_tokens", "stored_bytes"]].last()
    return by_run[["sent_tokens"]].sum().join(at_the_end)


# %% [markdown]
# ### Where should a fact live?
#
# The desk has Alice's customer record: an email address that the model needs, and forty invoices that it does not.
# The easy thing is to paste the record into the conversation.

# %%
invoices = [{"id": f"INV-{7000 + n}", "total": 40 + 7 * n, "status": "paid"} for n in range(40)]
customer = {"email": "alice@example.com", "invoices": invoices}

desk = play_with("in messages", start={"messages": [{"role": "user", "content": f"My record: {customer}"}]})

# %% [markdown]
# Or it can go in a field of the state. The model sees no field unless you show it, so the `@dynamic_prompt`
# hook of lesson 02 adds the one line that matters to the system prompt.

# %%
from langchain.agents import AgentState
from langchain.agents.middleware import dynamic_prompt


class WithCustomer(AgentState):
    customer: dict


@dynamic_prompt
def from_field(request):
    return f"{play.system_prompt or ''}\nEmail: {request.state['customer']['email']}"


desk = play_with(
    "in a field", start={"customer": customer}, state_schema=WithCustomer, middleware=[from_field]
)

# %% [markdown]
# Or it can stay outside the thread, in the store.

# %%
from langgraph.store.memory import InMemoryStore

store = InMemoryStore()
store.put(("customers",), "alice", customer)


@dynamic_prompt
def from_store(request):
    found = request.runtime.store.get(("customers",), "alice")
    return f"{play.system_prompt or ''}\nEmail: {found.value['email']}"


desk = play_with("in the store", store=store, middleware=[from_store])

# %% [markdown]
# All three show the model the address on every call. **Before you run it:** which of them add to the bill, and which
# to the checkpoints? The table gives what each design adds to the unchanged run. `state_tokens` counts the messages,
# and `field_tokens` the rest of the state. Stored bytes vary by a few hundred between runs, so read a number that
# small as zero.

# %% tags=["varies"]
table = side_by_side("in messages", "in a field", "in the store")
added = table.drop("unchanged") - table.loc["unchanged"]
assert added.loc["in a field", "stored_bytes"] > added.loc["in the store", "stored_bytes"]
added

# %% [markdown]
# A record in messages is paid for on every call. A record in a field or in the store adds just one line to the
# request. But the field, which the model never saw, was still copied into every checkpoint.
#
# | A fact kept in | is sent | is checkpointed | Use it for |
# |---|---|---|---|
# | **messages** | whole, on every call | at every step | what was said |
# | **a state field** | only the part you choose | at every step in SQLite; by other savers, when it changes | what this thread's work depends on; time travel takes it back too |
# | **the store** | only the part you choose | never: the store has one copy, not counted above | what is large, or outlives the thread |
#
# ### A field that grows, and a reducer that limits it
#
# A field that you never send does not show on the bill, so its growth is easy to miss. Suppose that the shop's site
# sends, with each message, the page that Alice is looking at. `operator.add` keeps every page. A reducer that
# forgets, like the one you wrote in lesson 01, keeps only the last few.

# %%
import operator
from typing import Annotated


def last_three(old, new):
    return (old + new)[-3:]


class AllPages(AgentState):
    pages: Annotated[list, operator.add]


class RecentPages(AgentState):
    pages: Annotated[list, last_three]


# %% [markdown]
# **Before you run it:** which columns will the limit of three pages change?

# %% tags=["varies"]
page = {"pages": [{"url": "/account/invoices", "shown": invoices}]}
play_with("every page", each=page, state_schema=AllPages)
play_with("last three", each=page, state_schema=RecentPages)
side_by_side("every page", "last three")

# %% [markdown]
# The limit changes `field_tokens` and `stored_bytes`. The bill is the same in all three rows. In the sample, keeping
# every page raises the storage from 2.9 MB to 5.1 MB. The limited field stops growing at the third turn, so what it
# adds to the checkpoints is linear.
#
# Do not limit `messages` with a slice like this, which can separate a tool call from its result. Shortening the
# history safely is the subject of [lesson 06](06_summarization.ipynb).
#
# ### Exercise 2: limit the size, not the count
#
# A limit of three pages does not limit the size: one enormous page would still be copied into every checkpoint
# until newer pages replaced it. Write the reducer `within_budget(old, new)` for the same field, with the `size`
# below as its measure.
#
# - The `size` of the whole list is never over 1,000. Drop the oldest pages first, and no more than you must.
# - If a new page's own size is over 500, keep just `{"url": ...}` in its place. Every url is short.
# - Leave `old` and `new` as they are, because the checkpointer may still be saving them.

# %%
import json


def size(value):
    return len(json.dumps(value))


# %% exercise="pages-within-budget"
def within_budget(old, new):
    raise NotImplementedError


# %% solution="pages-within-budget"
def within_budget(old, new):
    pages = old + [page if size(page) <= 500 else {"url": page["url"]} for page in new]
    while size(pages) > 1000:
        pages = pages[1:]
    return pages


# %%
statelab.exercise("pages-within-budget").check(within_budget)

# %% [markdown]
# ### Save less often, or save only what changed
#
# So far we have changed what is in the state. You can also keep the same state, and change how it is saved. The
# `durability` argument of `invoke` says when.
#
# | `durability` | A checkpoint is written | If the process is killed during a turn |
# |---|---|---|
# | `"sync"` | after each step, before the next starts | the finished steps are safe |
# | `"async"`, the default | after each step, while the next runs | the latest steps may be lost too |
# | `"exit"` | once, when the invoke ends, pauses or raises | the whole turn is lost, though its tools may have run |
#
# A `DeltaChannel`, which is still in beta, changes what is written. Checkpoints leave the messages out, and loading
# rebuilds them from what each step added. Its reducer is therefore given a list of updates at once.

# %%
from functools import reduce

from langgraph.channels import DeltaChannel
from langgraph.graph import add_messages


def add_batches(messages, batches):
    return reduce(add_messages, batches, messages)


class DeltaState(AgentState):
    messages: Annotated[list, DeltaChannel(add_batches)]


# %% [markdown]
# **Before you run it:** both `"exit"` and deltas will store less. Will either make storage linear? Will either lower
# the bill?

# %% tags=["varies"]
play_with("sync", durability="sync")
play_with("exit", durability="exit")
play_with("deltas", state_schema=DeltaState)
table = side_by_side("sync", "exit", "deltas")
assert table.loc["exit", "stored_bytes"] < table.loc["sync", "stored_bytes"]
table

# %% tags=["varies"]
statelab.plot_growth("sync", "exit", "deltas", show="stored")

# %% [markdown]
# `"sync"` writes the same checkpoints as the default. `"exit"` writes one checkpoint for each turn, and not three or
# more, so in the sample it stores less than a third as much. But each is still a whole copy, so its lower curve is
# still quadratic. Use it for turns that are safe to run again. A turn that pays a refund is not safe.
#
# Deltas change the shape: over the sample's 30 turns, storage grows in a line. Loading now takes more work. To
# limit that, the channel saves a whole copy at every 100th update (its `snapshot_frequency`). So a very long thread
# still grows quadratically, but far more slowly.
#
# Neither `"exit"` nor deltas lowered the bill. **What is stored and what is sent are separate problems, with
# separate fixes.**
#
# ## What deleting really deletes
#
# In another chat, Alice types her card number, and then asks the desk to remove it. This helper counts the rows that
# hold a piece of text, in both of the checkpointer's tables: `checkpoints` for the state, and `writes` for each
# step's updates.


# %%
def rows_holding(saver, text):
    query = "select checkpoint from checkpoints union all select value from writes"
    return sum(text.encode() in blob for (blob,) in saver.conn.execute(query))


# %% [markdown]
# A `RemoveMessage` tells the `messages` reducer to drop the message with a given id. **Before you run it:** once
# the card has left the state, how many rows will hold it?

# %%
from langchain.messages import RemoveMessage

card = "4242 4242 4242 4242"
card_desk = create_agent(statelab.chat_model(script=["Please keep that private."]), checkpointer=new_saver())
state = card_desk.invoke({"messages": [{"role": "user", "content": f"My card is {card}."}]}, thread)
print("Rows before:", rows_holding(card_desk.checkpointer, card))

card_desk.update_state(thread, {"messages": [RemoveMessage(id=state["messages"][0].id)]})
print("State now:  ", [message.text for message in card_desk.get_state(thread).values["messages"]])
print("Rows after: ", rows_holding(card_desk.checkpointer, card))

# %% [markdown]
# After the removal, as many rows hold the card as before. The model will not be sent the card again, but the removal
# only *added* a checkpoint without it. The earlier ones are unchanged, and anyone who can call `get_state_history`
# can read them. To remove the rows, delete the thread.

# %%
card_desk.checkpointer.delete_thread(thread["configurable"]["thread_id"])
print("Rows:", rows_holding(card_desk.checkpointer, card), "  State:", card_desk.get_state(thread).values)

# %% [markdown]
# The card has gone, and the whole conversation with it. Nothing in these checkpointers expires by itself, so a job
# that deletes closed threads is also what stops the database from growing forever. `delete_thread` changes only the
# checkpointer: the store, your backups, the provider's logs and any traces, such as our `runs.duckdb`, keep their own
# copies. The database's file, too, may hold a deleted row's bytes until you run SQL's `VACUUM`.
#
# ### Exercise 3: erase the card, keep the conversation
#
# Write `erase(agent, thread, text)`, where `thread` is a config like ours. Afterwards no row of the checkpointer may
# hold `text`, but the thread must continue under the same id. Drop each message that contains `text`, and keep all
# the others. Do not change other threads. You may assume that the state has only messages, and that none is a tool
# call or a result. Every call that you need has appeared in this lesson.


# %% exercise="erase-from-thread"
def erase(agent, thread, text):
    raise NotImplementedError


# %% solution="erase-from-thread"
def erase(agent, thread, text):
    messages = agent.get_state(thread).values["messages"]
    clean = [message for message in messages if text not in message.text]
    agent.checkpointer.delete_thread(thread["configurable"]["thread_id"])
    agent.update_state(thread, {"messages": clean})


# %%
statelab.exercise("erase-from-thread").check(erase)

# %% [markdown]
# ## What to remember
#
# - State is linear in the turns. Every request and every checkpoint repeats it, so the bill and the storage are
#   quadratic.
# - Look at tool results first: each is paid for again on every later call.
# - A message is sent and checkpointed. A field is checkpointed, and the store is not; from those two, you choose what
#   to send. Limit any field that grows.
# - `durability="exit"` stores fewer copies, and deltas make storage nearly linear. Neither changes the bill.
# - Removing a message changes what comes next. Only deleting its checkpoints removes it from the database.
#
# **Next:** [06 · Summarization effects](06_summarization.ipynb), where we shorten what is sent, and find out what
# the agent forgets.
#
# ## Going deeper
#
# **Prune old checkpoints with the saver's own method.** To **prune** a thread is to delete all but its latest
# checkpoint. `PostgresSaver`, which you will use in lesson 09, has a method for it:
#
# ```python
# saver.prune(["ticket"], strategy="keep_latest")  # a list of thread ids
# ```
#
# The conversation continues, but you lose time travel. Text that had already left the state, like Alice's card, is
# deleted with the old checkpoints. `prune` refuses a thread that uses a `DeltaChannel`, and raises
# `NotImplementedError`. `SqliteSaver` and `InMemorySaver` raise that for every thread, because they cannot prune.
#
# **Do not prune a delta thread by hand.** To see why `prune` refuses, delete the old checkpoints of each kind of
# thread with SQL.

# %%
for name, schema in {"whole copies": AgentState, "deltas": DeltaState}.items():
    desk = play_with(f"pruned {name}", turns=3, state_schema=schema)
    before = len(desk.get_state(thread).values["messages"])
    desk.checkpointer.conn.execute(
        "delete from checkpoints where checkpoint_id < (select max(checkpoint_id) from checkpoints)"
    )
    print(f"{name}: {before} messages before, {len(desk.get_state(thread).values.get('messages', []))} after")

# %% [markdown]
# With whole copies you lose only time travel. With deltas the old checkpoints *were* the conversation, and the
# thread comes back empty, with no error. Delete such a thread whole, or read its state and write it again, as in
# exercise 3.
#
# **Checkpointers differ.** `SqliteSaver` writes the whole state into every checkpoint. `InMemorySaver`, like
# `PostgresSaver`, writes a list or a dict again only when it has been updated, so the customer record in a field
# costs far less there. Messages are updated at nearly every step, and are quadratic in all three. Our *stored* is
# the serialized bytes, before any compression or indexes in the database.
#
# **Hooks add checkpoints.** A `@before_model` or `@after_model` hook is a node of the graph, so it adds a step, and
# a checkpoint, to every model call, even if it changes nothing. `@wrap_model_call` and `@dynamic_prompt` add none.
#
# **Keep a tool's full result without sending it.** A tool made with `@tool(response_format="content_and_artifact")`
# returns a pair. The model is sent the first part. The second stays on the message as `.artifact`, where it is not
# sent or paid for, but is in every checkpoint.
#
# **Read on.** LangGraph's guide to [persistence](https://docs.langchain.com/oss/python/langgraph/persistence), and
# its reference for [durability](https://reference.langchain.com/python/langgraph/types/Durability),
# [`DeltaChannel`](https://reference.langchain.com/python/langgraph/channels/delta) and
# [checkpointers](https://reference.langchain.com/python/langgraph.checkpoint/base/BaseCheckpointSaver).
