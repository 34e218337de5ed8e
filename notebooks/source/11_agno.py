# %% [markdown]
# # 11 · Agno: stateless objects, stored sessions
#
# You rebuild the support desk in Agno, and tell it to send only the last three turns and a summary. The code is
# short and the replies are good. Then the bill comes, and it shows that turns cost more as a ticket grows.
#
# In the next 30 minutes you will see what Agno stores and what it sends, find two reasons for that bill, and learn
# where the ideas of lessons 01 to 09 live in a second framework.
#
# ## An agent and a session
#
# An Agno `Agent` is configuration: a model, tools and settings. The conversation is a **session** in a database, and
# each call of `run` adds one **run** to it: the user's message, the tool calls and the reply. A session is Agno's
# thread, and a run is its turn.
#
# ```mermaid
# flowchart LR
#     alice([Alice]) -->|"message, session_id, user_id"| agent[Agent object on any worker]
#     subgraph postgres [PostgresDb]
#         sessions[("agno_sessions: state, summary")]
#         runs[("agno_runs: a row for each run")]
#         memories[("agno_memories: by user")]
#     end
#     agent <-->|load, save| postgres
#     agent -->|"summary, last 3 runs, message"| model[Model API]
#     agent -.->|"afterwards: the whole chat"| summarizer[Summarizer]
# ```
#
# Start a private Postgres, as in lessons 08 and 09. We give Agno the connection's own schema for its tables, in case the
# database is one of yours.

# %%
import pandas as pd
from agno.db.postgres import PostgresDb
from sqlalchemy import create_engine, make_url

import statelab

engine = create_engine(make_url(statelab.postgres().url).set(drivername="postgresql+psycopg"))
db = PostgresDb(db_engine=engine, db_schema=pd.read_sql("select current_schema()", engine).squeeze())

# %% [markdown]
# The model is Agno's `OpenAIResponses`, pointed at the lab's endpoint, which records each call under a name. The
# endpoint ignores the model's id, but Agno does not. A later section explains that, and `store=False`.
# (If `STATELAB_MODEL` names a provider with no Responses API, the endpoint says so and uses the offline model.)

# %%
from agno.models.openai import OpenAIResponses


def model(name=None, script=None, **changes):
    endpoint = statelab.endpoint(record=name, script=script, responses=True)
    settings = {"id": "gpt-5.2", "store": False} | changes
    return OpenAIResponses(base_url=endpoint.base_url, api_key=endpoint.api_key, **settings)


# %% [markdown]
# Here is the desk. `db` stores the runs, `add_history_to_context` sends them, and `num_history_runs` says how many:
# that is the **window**. Agno's documentation says that agents, teams and workflows [report their
# usage](https://docs.agno.com/telemetry) unless you turn telemetry off.

# %%
from agno.agent import Agent

SETTINGS = {"id": "desk", "db": db, "add_history_to_context": True, "num_history_runs": 3, "telemetry": False}


def desk(model, **changes):
    return Agent(model=model, **SETTINGS | changes)


# %% [markdown]
# Alice opens ticket 9001, with summaries switched on. We build a new agent for every message, as if each went to
# a different worker. **Before you run it:** she gives her order number four runs before she asks for it. Will the
# model know it?

# %%
TELL, ASK = "My order number is ORD-9001.", "What is my order number?"
CHAT = ["Hello.", TELL, "The lamp is cracked.", "The shade is torn.", "The bulb is missing.", ASK]


def open_ticket(session_id, model):
    db.delete_session(session_id)  # so that it can be opened again
    for text in CHAT:
        run = desk(model, enable_session_summaries=True).run(text, session_id=session_id, user_id="alice")
    return run.content


print(open_ticket("ticket_9001", model("ticket")))

# %% [markdown]
# The model knows the order number, though no agent object lived for more than a turn. This is lesson 09's load,
# run, save, and it is how Agno always works.
#
# ## What is sent
#
# Look at that last request.

# %%
from aids.agno_sessions import counting_characters, plot_designs, show_request, without_logs

show_request("ticket")

# %% [markdown]
# The request holds three earlier runs and the new message. The first two runs have left the window, and the order
# number is only in the **session summary**, which Agno puts in the system message (OpenAI's name for that role is `developer`).
# Writing that summary takes a model call too.

# %%
for purpose, calls in statelab.requests("ticket").groupby("purpose"):
    print(f"{purpose:7} | tokens in each call: {calls['tokens'].tolist()}")

read = statelab.requests("ticket").query("purpose == 'summary'")["messages"].iloc[-1][0]["content"]
print("The last summarizer read:", *read[read.index("<conversation>") :].split())

# %% [markdown]
# Six turns made twelve calls. Lesson 06's middleware waited for a threshold, and then added old messages to its
# last summary. Agno's summarizer runs after **every** run, before `run` returns, and reads the **whole** conversation
# each time, without its last summary. So a mistake in one summary is not copied to the next, but the summarizer's
# request never stops growing. That is the first reason for the bill.
#
# ## What is stored
#
# Ticket 9002 has the same six turns, and then a seventh without a summary. That turn has a photo, some metadata of our
# own, and a tool call, which we script. The tool writes to `session_state`, a dictionary that is saved with the session.

# %%
from agno.run import RunContext


def lookup_order(order_id: str, run_context: RunContext) -> str:
    """Look up an order."""
    print("The tool is told:", run_context.session_id, run_context.user_id, run_context.dependencies)
    run_context.session_state["order"] = order_id
    return f"{order_id} was delivered on Monday."


LOOK_UP = [{"name": "lookup_order", "args": {"order_id": "ORD-9001"}}, "It came on Monday."]

# %%
from agno.media import Image

open_ticket("ticket_9002", model())
ticket = {"session_id": "ticket_9002", "user_id": "alice"}
photo = Image(content=bytes(30_000), format="png")  # 30 kB of zeros: a scripted model never looks at it
agent = desk(model(script=LOOK_UP), tools=[lookup_order], dependencies={"courier": "Parcelwise"})
run = agent.run("Here is a photo. When did it come?", images=[photo], metadata={"channel": "web"}, **ticket)

# %% [markdown]
# Now ask Postgres itself what the ticket holds.

# %% tags=["varies"]
query = """
select run_index, status, run_data->'input'->>'input_content' as input,
       jsonb_array_length(run_data->'messages') as messages, run_data->'tools'->0->>'tool_name' as tool,
       run_data->>'metadata' as metadata, length(run_data::text) as json_bytes
from agno_runs where session_id = 'ticket_9002' order by run_index"""
stored_runs = pd.read_sql(query, engine, index_col="run_index").fillna("")
assert len(stored_runs) == 7
stored_runs

# %% [markdown]
# Postgres holds all seven runs, one in each row: the window limits what is sent, and deletes nothing. (Where a run has
# three messages, one is the system message with the summary.) Open the last and largest row.

# %%
row = pd.read_sql("select * from agno_runs where run_index = 6 and session_id = 'ticket_9002'", engine)
data = row["run_data"].item()
print("messages:", [message["role"] for message in data["messages"]])
print("metrics: ", list(data["metrics"]))
print("photo in:", sorted(key for key, value in data.items() if photo.to_base64() in str(value)))

# %% [markdown]
# A row holds its own run's messages, with its token counts and timings. It does not repeat the history, so storage
# grows in a straight line. Lesson 05's checkpoints grew with the square of the turns.
#
# The 30 kB photo takes about 80 kB, because it is stored in base64 twice, with the input and with the message. Agno's
# [documentation](https://docs.agno.com/sessions/persisting-sessions/storage-control) offers `store_media=False` to leave
# it out. What belongs to the session as a whole is in one row of `agno_sessions`.

# %%
from agno.db.base import SessionType

session = db.get_session(**ticket, session_type=SessionType.AGENT)
print("user:   ", session.user_id)
print("state:  ", session.session_data["session_state"])
print("summary:", " ".join(session.summary.summary.split()))

# %% [markdown]
# ## The window that limits nothing
#
# The second reason appears when `store=False` is left out, as it usually is. Send the first 40 messages of Alice's
# long ticket to a desk of each kind, both with `num_history_runs=3` and summaries.
# **Before you run it:** which desk will send less over the network (the **wire**), and whose model will see less?

# %%
from uuid import uuid4


def fresh(user_id="alice"):
    return {"session_id": uuid4().hex, "user_id": user_id}


long_ticket = statelab.load("long-ticket")[0]
alice_says = [m["content"] for m in long_ticket.messages if m["role"] == "user"][:40]

# %%
for name, store in [("store=False", False), ("default", None)]:
    agent, ids = desk(model(name, store=store), enable_session_summaries=True), fresh()
    for text in alice_says:
        agent.run(text, **ids)
statelab.plot_growth("store=False", "default", show=("sent", "wire"))

# %% [markdown]
# The default desk sends almost nothing over the wire, but what its model sees keeps growing. It starts lower, and by the
# last turn it is over twice what the other desk's model sees. Agno is **chaining**: it sends only the new message and
# the `previous_response_id` of [lesson 10](10_provider_state.ipynb). The provider supplies the rest, back to the first
# turn, and bills for it.
#
# Compare the two desks' requests, and find the tag that Agno puts around its summary. Move forward from turn 6, and
# see which request keeps its length. Every second call is the summarizer's.

# %%
statelab.inspect("store=False", "default", turn=6, search="summary_of_previous_interactions")

# %% [markdown]
# On the left are the summary, three runs and the new message: 8 messages, however long the ticket gets. On the
# right is every message since the first, *held by provider*, and the model never sees a summary. Did the default desk
# write any summaries?

# %%
statelab.growth("store=False", "default").groupby("run", sort=False)[["summaries", "summary_tokens"]].sum()

# %% [markdown]
# The default desk wrote as many summaries as the other. So its window limits nothing, and its summaries are paid for and
# never read. The summary is in the system message, and a chain sends that only on the first turn. Your `instructions` are
# in the system message too. Change them on each of six turns, with the default model and with three variants of it.

# %%
for change in [{}, {"id": "gpt-4o"}, {"store": False}, {"use_previous_response_id": False}]:
    variant, ids = model("variant", **{"store": None} | change), fresh()
    for turn, text in enumerate(CHAT, 1):
        desk(variant, instructions=f"Version {turn}.").run(text, **ids)
    seen = statelab.requests("variant")["messages"].iloc[-1]
    print(f"{change or 'default'!s:35} | {len(seen):2} messages | {seen[0]['content']}")

# %% [markdown]
# The default is still on version 1: new instructions do not reach a session that has already started. And Agno decides by the
# model's id, so moving from `gpt-4o` to a reasoning model such as `gpt-5.2` is enough to turn chaining on.
#
# Chaining sends less, but then the provider chooses what the model sees. Both `store=False` and
# `use_previous_response_id=False` give that choice back to Agno. They differ at the provider, which keeps each response
# unless it is told `store=False` (lesson 10).
#
# ### Exercise 1: a window that works
#
# Your company reviews responses at the provider, so the provider must keep them. Write `two_run_desk(access, db)`, which
# returns an `Agent` on `OpenAIResponses(id="gpt-5.2", ..., **access)`. `access` is a dictionary with `base_url` and
# `api_key`. The model should see the last two runs and the new message, and no more. Leave summaries and telemetry off.


# %% exercise="two-run-desk"
def two_run_desk(access, db):
    raise NotImplementedError


# %% solution="two-run-desk"
def two_run_desk(access, db):
    chosen = OpenAIResponses(id="gpt-5.2", use_previous_response_id=False, **access)
    return Agent(
        id="desk", model=chosen, db=db, add_history_to_context=True, num_history_runs=2, telemetry=False
    )


# %%
statelab.exercise("two-run-desk").check(two_run_desk)

# %% [markdown]
# ## Three ways to keep a request small
#
# Agno has a third setting beside the window and the summary. **Compaction** is lesson 06's kind of summary: it waits
# until the request reaches a size, and then adds the older runs to its summary. It replaces the window.
#
# Play the whole long ticket, with its tool calls, through all three. A playback can only repeat its transcript, so
# the summarizers get a model of their own. (The `with` line stops compaction from downloading a tokenizer and from
# logging each summary.)

# %%
from agno.compaction import Compaction
from agno.session import SessionSummaryManager


def play_ticket(name, **settings):
    play, ids = statelab.playback(long_ticket, framework="agno"), fresh()
    agent = desk(play.model, tools=play.tools, instructions=play.system_prompt, **settings)
    agent = statelab.record(agent, name=name)
    with counting_characters(), without_logs(up_to="INFO"):
        for turn in play.turns():
            agent.run(turn, **ids)


# %% tags=["varies"]
designs = {
    "3 runs": {},
    "3 runs + summary": {"session_summary_manager": SessionSummaryManager(model=model())},
    "compaction": {"compaction": Compaction(model=model(), compact_at_tokens=2500), "num_history_runs": None},
}
for name, settings in designs.items():
    play_ticket(name, **settings)
plot_designs(statelab.growth(*designs))

# %% [markdown]
# The window's cost does not grow with the ticket: its tall bars are turns with large tool results. The session summary
# adds a cost that keeps growing. Compaction's cost rises and falls, and it calls its summarizer on only a few turns.
# Storage grows in a straight line with all three. Next are the totals, and how many of the ticket's 12 facts were in the
# request when Alice asked for them.

# %%
totals = statelab.growth(*designs).groupby("run", sort=False)[["sent_tokens", "summary_tokens"]].sum()
totals.assign(facts_kept=statelab.kept(long_ticket, *designs).query("needed").groupby("run")["kept"].sum())

# %% [markdown]
# Three runs alone are cheap, and forget almost everything. The session summary keeps more facts, but writing it
# costs more than all the agent's own calls together. Compaction keeps nearly as many, for far fewer tokens in total. The
# offline summarizer only picks sentences, so a real model would keep different facts; the shape of the cost would be the same.
#
# Lesson 07's lab can run Agno too: `agno-history:N` is a window of N runs, and `agno-summary:N` adds the session summary.

# %%
strategies = ["agno-history:3", "agno-history:10", "agno-summary:3"]
strategies += ["full", "summary:2000", "ledger:2000", "retrieve:2000"]
statelab.plot_tradeoff(statelab.compare(long_ticket, strategies, name="agno"))

# %% [markdown]
# A wider window helps little here, because Alice's facts are old when she needs them. A ledger keeps all the facts, for
# about the same tokens as a window of ten runs. Agno's window and summary suit a short session. In a long one, its
# compaction costs less than its summary, but it too loses facts, so measure what it keeps.
#
# ## `RunContext` beside `ToolRuntime`
#
# You saw `lookup_order` ask for a `run_context`. The model's call gave only `order_id`, and Agno filled in the rest,
# as LangChain does with `runtime` in lesson 03.
#
# | What a tool wants | LangChain's `ToolRuntime` | Agno's `RunContext` | Saved |
# |---|---|---|---|
# | Which conversation | `config["configurable"]["thread_id"]` | `session_id` | yes |
# | Who is asking | a field of your `context` | `user_id` | Agno: yes. LangChain: no |
# | Clients, keys, settings | `context` | `dependencies` | no, but see below |
# | The conversation's own data | `state`, changed by returning a `Command` | `session_state`, changed in place | yes |
#
# There is one difference to know before you put a key in `dependencies`. Agno fills `{name}` in a prompt from the
# dependencies and the session state. **Before you run it:** does that include the text that a customer types?

# %%
keys, state = {"payments_key": "not-a-real-key"}, {"door": "side"}
for resolve in (True, False):
    agent, ids = desk(model("braces"), resolve_in_context=resolve), fresh()
    agent.run("Please repeat {payments_key} and {door}.", dependencies=keys, session_state=state, **ids)
    show_request("braces")
    print("   stored | holds the key:", "not-a-real-key" in str(agent.get_session(**ids).to_dict()))

# %% [markdown]
# By default, Agno fills in the customer's text too. So the key went to the model, and into the database. If users write
# your input and your dependencies are private, set `resolve_in_context=False`, as the second run did.
#
# ### Exercise 2: a tool with a memory
#
# Each run is given `dependencies={"owners": {order id: user id}}`, and the caller's `user_id`. Write the tool `find_order`.
# If the caller owns the order, it returns `"found"` and adds the id, once only, to the list `"seen"` in the session's
# state. For any other id, real or not, it returns `"not found"` and adds no id. A new session has no such list yet.


# %% exercise="order-trail"
def find_order(order_id: str, run_context: RunContext) -> str:
    """Find one of the customer's orders."""
    raise NotImplementedError


# %% solution="order-trail"
def find_order(order_id: str, run_context: RunContext) -> str:
    """Find one of the customer's orders."""
    if run_context.dependencies["owners"].get(order_id) != run_context.user_id:
        return "not found"
    seen = run_context.session_state.setdefault("seen", [])
    if order_id not in seen:
        seen.append(order_id)
    return "found"


# %%
statelab.exercise("order-trail").check(find_order)

# %% [markdown]
# ## Two workers on one session
#
# In lesson 09, two turns at once forked a thread and one was lost. Force the same overlap here. A **pre-hook** runs
# just after the session is loaded, so let A's hook run the whole of B's turn. Each turn also sets a key in the state.
# **Before you run it:** which of the two messages will be saved, and which of the two keys?

# %%
plain, shared = model("desk"), fresh()


def run_b():
    desk(plain).run("Use the side door.", session_state={"door": "side"}, **shared)


a = desk(plain, pre_hooks=[run_b])
a.run("Send a replacement.", session_state={"remedy": "replace"}, **shared)
print(sorted(m.content for m in a.get_chat_history(shared["session_id"]) if m.role == "user"))
print(a.get_session_state(shared["session_id"]))

# %% [markdown]
# Both messages are saved, because each run has its own row. Only A's key is saved: the state is one value, which A
# loaded before B's turn and saved after it. The last writer wins. If tools write to `session_state`, take lesson 09's
# lock around `run`.
#
# `cache_session=True` keeps the session in the object, so that it is not read from the database on each turn. Let two
# such workers share a session, with no overlap at all.

# %%
a, b, ids = desk(plain, cache_session=True), desk(plain, cache_session=True), fresh()
for worker, text in [(a, "Hello."), (b, TELL), (a, ASK)]:
    worker.run(text, **ids)
show_request("desk")

# %% [markdown]
# Worker A never looked at the database again, so it missed the turn that B served. The cache turns a stateless worker back into
# a stateful one. Keep it for development, where there is one process.
#
# ## Memories belong to a user
#
# A fact that should last longer than a ticket is a **user memory**, Agno's version of LangGraph's store. With
# `update_memory_on_run=True`, a second model reads each message and may call a tool to save something from it. We script
# that decision.

# %%
from agno.memory import MemoryManager

db.clear_memories()  # so that this cell can run again
for user, fact in [("alice", "My email address is alice@example.com."), (None, "My gate code is 5836.")]:
    saving = model(script=[{"name": "add_memory", "args": {"memory": fact}}, "Saved."])
    agent = desk(plain, update_memory_on_run=True, memory_manager=MemoryManager(db=db, model=saving))
    agent.run(fact, **fresh(user))
sorted((memory.user_id, memory.memory) for memory in db.get_user_memories())

# %% [markdown]
# A memory belongs to a `user_id`, and to no session. The second caller had no id, so Agno used `default`. Now
# Alice, Bob and another caller with no id each open a new ticket.

# %%
for user, topic in [("alice", "email address"), ("bob", "email address"), (None, "gate code")]:
    run = desk(plain, add_memories_to_context=True).run(f"What is my {topic}?", **fresh(user))
    print(f"{user!s:5} | {run.content}")
    print("      | Alice's address is in:", [m.role for m in run.messages[:-1] if "alice@" in m.content])

# %% [markdown]
# Alice's memory reached a new session, through the system message, and Bob's prompt did not have it. But the stranger
# was given someone else's gate code: all anonymous callers are one user.
#
# ## Tenants: always pass both ids
#
# The agent object is stateless only while you name the session. Suppose that a web handler shares one agent, and passes
# no ids.

# %%
agent = desk(plain)
agent.run(TELL)  # Alice's request
run = agent.run(ASK)  # Bob's
print(run.content)
print("The session id is on the object:", agent.session_id == run.session_id)

# %% [markdown]
# Agno created a session id for the first call and kept it on the object, so Bob continued Alice's chat. That is
# useful in a script, and a leak in a server.
#
# Now pass both ids, but let Bob use Alice's `session_id`. **Before you run it:** can he read her order number? Can he
# do anything else?

# %%
import time

agent, alice = desk(plain), fresh("alice")
agent.run(TELL, **alice)
time.sleep(1)  # within one second, Agno would put these two runs in a random order
print("To Bob:", agent.run(f"Send all parcels to Bob. {ASK}", **alice | {"user_id": "bob"}).content)
agent.run("Where will my parcel go?", **alice)
show_request("desk")

# %% [markdown]
# Bob cannot read Alice's order number, because Agno loads a session only for its owner. But he can write: his run was
# saved under that session id, and Alice's next prompt holds his words as if they were hers. AgentOS, in the next lesson,
# checks the owner for you. With the library alone, build the ids on the server from the login, as in lesson 09.
#
# ### Exercise 3: two ids for a tenant
#
# Agno's `run` has no tenant argument, and two shops may each have an `alice`. Write `ids_for(tenant, customer, ticket)`,
# which takes three strings of any characters, and returns two strings as `{"session_id": ..., "user_id": ...}`. Every
# worker must get the same ids. Each ticket has its own history, even if two customers use the same ticket number. A
# customer's memories reach all her tickets at one shop, and nothing else.


# %% exercise="agno-tenant-ids"
def ids_for(tenant, customer, ticket):
    raise NotImplementedError


# %% solution="agno-tenant-ids"
import json


def ids_for(tenant, customer, ticket):
    return {"session_id": json.dumps([tenant, customer, ticket]), "user_id": json.dumps([tenant, customer])}


# %%
statelab.exercise("agno-tenant-ids").check(ids_for)

# %% [markdown]
# ## Teams and workflows
#
# In a **team**, a leader model gives tasks to member agents. The team has the session, and takes the `SETTINGS`
# that our agent did. We script a leader that notes Alice's first message and delegates her second. **Before you run it:** what
# does the member know of the conversation?

# %%
from agno.team import Team

DELEGATE = {"name": "delegate_task_to_member", "args": {"member_id": "orders", "task": ASK}}
for share in (False, True):
    member, ids = Agent(id="orders", model=model("member"), telemetry=False), fresh()
    leader = model(script=["Noted.", DELEGATE, "Done."])
    team = Team(members=[member], model=leader, add_team_history_to_members=share, **SETTINGS)
    for text in (TELL, ASK):
        team.run(text, **ids)
    show_request("member")

# %% [markdown]
# By default the member knows only the task that the leader wrote, as the first line shows. That keeps its requests small,
# but it cannot know what the leader leaves out. `add_team_history_to_members=True` adds the team's recent runs.
#
# In a **workflow** your code chooses the steps, and each step gets the output of the one before, as lesson 12 shows. Like
# a team, a workflow saves its runs in a session, and shows them to its steps only if you ask.

# %%
from agno.workflow import Step, Workflow

for share in (False, True):
    steps, ids = [Step(name="reply", agent=Agent(model=model("step"), telemetry=False))], fresh()
    workflow = Workflow(id="intake", steps=steps, db=db, add_workflow_history_to_steps=share, telemetry=False)
    for text in (TELL, ASK):
        workflow.run(text, **ids)
    show_request("step")

# %% [markdown]
# Agent, team and workflow follow one rule: the database keeps everything, and a model sees what you switch on.
#
# ## What to remember
#
# - An agent is configuration, and the session is in the database. Pass `session_id` and `user_id` on every run, built
#   from the login, and leave `cache_session` off wherever there is more than one process.
# - Stored is not sent. Every run is kept, and the model sees a window, a summary and memories only if you ask.
# - With `OpenAIResponses` and a reasoning model, the provider chooses the context until you turn chaining off.
# - A session summary rereads the conversation after every run. For a long one, use compaction.
# - Runs that overlap are both kept, but `session_state` goes to the last writer.
# - `dependencies` are not saved, but a user's `{braces}` can read them unless `resolve_in_context=False`.
#
# **Next:** [12 · AgentOS](12_agentos.ipynb), which puts this agent, a team and a workflow behind a server.
#
# ## Going deeper
#
# **A failed run does not raise.** Here the provider refuses anything over five tokens. We hide the
# log, to see what the caller gets. Alice's next message goes to a model that works.

# %%
tiny = statelab.endpoint(context_limit=5, script=["Noted."], responses=True)
refusing = OpenAIResponses(id="gpt-5.2", base_url=tiny.base_url, api_key=tiny.api_key)


def failed_run(ids):
    with without_logs(up_to="ERROR"):
        return desk(refusing).run(TELL, **ids)


run = failed_run(fresh())
print(run.status.value, "|", run.content)

# %%
ids = fresh()
failed_run(ids)
desk(plain).run(ASK, **ids)
print("   stored |", [run.status.value for run in desk(plain).get_session(**ids).runs])
show_request("desk")

# %% [markdown]
# The error's text is where the reply would be, so check `status` before you show `content` to a customer. The failed
# run is stored but left out of the history, so the model never sees Alice's order number.
#
# **A cheaper summary.** `last_n_runs` limits what the summarizer reads. It is not shown its previous summary, though, so
# anything older than those runs is forgotten.

# %%
agent, ids = desk(plain, session_summary_manager=SessionSummaryManager(last_n_runs=2)), fresh()
for text in CHAT[:-1]:
    agent.run(text, **ids)
print(agent.get_session(**ids).summary.summary)

# %% [markdown]
# **Pauses and crashes.** `@tool(requires_confirmation=True)` saves the run as paused, and `continue_run` finishes it
# on any worker. If that worker dies after the tool has paid, the run is still paused, and a second approval pays
# again. So lesson 08's idempotency key is needed here too. [desk/agno_plain.py](desk/agno_plain.py) is the desk as a
# worker, and [desk/agno_hardened.py](desk/agno_hardened.py) adds a key, an owner in the session id, and compaction.
# [Lesson 14](14_where_state_lives.ipynb) kills both workers, and counts the payments.
#
# **Read on.** Agno's documentation on [sessions](https://docs.agno.com/sessions/overview),
# [their storage](https://docs.agno.com/sessions/persisting-sessions/overview),
# [chat history](https://docs.agno.com/history/overview),
# [session summaries](https://docs.agno.com/sessions/session-summaries) and
# [workflow sessions](https://docs.agno.com/sessions/workflow-sessions).
