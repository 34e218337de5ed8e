# %% [markdown]
# # 09 · Stateless workers, shared state
#
# The support desk is busy, so you run a second copy of it behind a load balancer. That afternoon Alice gives her
# order number, and one message later the desk has never heard of it. Every test still passes: tests run one copy.
#
# In the next 30 minutes you will reproduce that with real processes, and move the state to Postgres. Then you will
# meet the failure that sharing brings, two turns at once on one thread, and fix it with a lock.
#
# ## Two servers and two workers
#
# This lesson needs **Postgres** and **Redis**. The next cell starts a private copy of each, which stops with the
# kernel. The workers, the drills and exercises 1 and 2 need Postgres. Only the section on leases uses Redis, and
# there is no Redis to download for Windows. Without Redis, the lesson leaves out that section's two races, and says
# so. The text after each race tells you what happens with Redis.
#
# statelab uses the servers that `STATELAB_POSTGRES_URL` and `STATELAB_REDIS_URL` name, if you set them. Otherwise
# it looks for the programs on your `PATH`. If they are not there, it installs them from conda-forge, which needs
# the network once. If it cannot, its error says how to get them. In a database of your own it works in a new
# schema, which it drops at the end. Do not print the URLs, which hold passwords.

# %%
import statelab

postgres_url = statelab.postgres().url
try:
    redis_url = statelab.redis().url
except statelab.StatelabError as error:
    redis_url = ""
    print(error, "Left out: the two races in the section on leases.", sep="\n")

# %% [markdown]
# LangGraph's tables must exist before a worker uses them, and `setup()` makes them. Run it once for each release,
# as you would any migration. Note the `with`: `from_conn_string` gives a context manager, not a saver.

# %%
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.store.postgres import PostgresStore

for kind in (PostgresSaver, PostgresStore):
    with kind.from_conn_string(postgres_url) as tables:
        tables.setup()

# %% [markdown]
# A **worker** is a process that takes a request, runs one turn and replies. Ours is `desk/chat_worker.py`, beside
# this notebook. It holds a `create_agent` agent, and reads requests from a pipe. A real worker would use HTTP.
# Start two, A and B. They take a few seconds to import LangChain, and they too stop with the kernel. (To free their
# memory sooner, import `stop_workers` from `aids.workers` and call it. They start again when needed.)

# %%
from uuid import uuid4

from aids.listing import source
from aids.workers import plot_turn_times, start_workers


def fresh(name):
    return f"{name}-{uuid4().hex}"  # a new id each time, so that any cell can run again


a, b = start_workers("AB", statelab.endpoint(), postgres_url, redis_url)

# %% [markdown]
# ## Memory in a worker
#
# A **round-robin** balancer gives each request to the next worker: A, B, A, B. With `saver="memory"`, a worker keeps
# its threads in its own `InMemorySaver`. **Before you run it:** Alice gives her order number and asks for it three
# times, always on the same thread. Which replies know it?

# %%
from itertools import cycle

TELL, ASK = "My order number is ORD-9001.", "What is my order number?"

balancer, chat = cycle([a, b]), fresh("alice")
for text in [TELL, ASK, ASK, ASK]:
    print(next(balancer).ask(chat, text, saver="memory"))

# %% [markdown]
# Only worker A's reply knows the order number. One thread id now names two conversations, one in each process. The
# fault comes and goes with the routing, and nothing raises an error.
#
# The tempting fix is **sticky routing**: choose the worker from the thread id, so that a thread always goes to the
# same one.

# %%
from zlib import crc32


def sticky(thread_id):
    return [a, b][crc32(thread_id.encode()) % 2]


for text in [TELL, ASK, ASK]:
    print(sticky("ticket-1").ask("ticket-1", text, saver="memory"))

# %% [markdown]
# Sticky routing works, until the next release. `restart` kills Alice's worker and starts a new one, as a deployment
# would.

# %%
print(sticky("ticket-2").ask("ticket-2", TELL, saver="memory"))
sticky("ticket-2").restart()
print(sticky("ticket-2").ask("ticket-2", ASK, saver="memory"))

# %% [markdown]
# The question reached the right worker, but its memory was empty. Adding a worker does similar harm, since `% 3`
# sends most threads somewhere new. Sticky routing is a good way to reuse a worker's cache, but it cannot protect
# the only copy of anything.
#
# ## Load, run, save
#
# So let no worker own a conversation. Each turn **loads** the thread from a shared database, **runs**, and
# **saves**. Between turns a worker holds nothing that must not be lost. That is what **stateless** means.
#
# ```mermaid
# flowchart LR
#     alice([Alice]) --> balancer[Load balancer]
#     subgraph workers [Stateless workers]
#         A[Worker A]
#         B[Worker B]
#     end
#     balancer -->|any turn| A
#     balancer -->|any turn| B
#     workers <-->|load, save| threads[("Postgres checkpointer: threads")]
#     workers <-->|search, put| notes[("Postgres store: customer notes")]
#     workers <-->|one turn at a time| locks[("Postgres or Redis: locks")]
#     workers <-->|run| model[Model API]
# ```
#
# You write no loading or saving. Give `create_agent` a `PostgresSaver` as its `checkpointer`, and `invoke` does both.
# This is the worker's whole turn. (`lock_for` does nothing yet.)

# %%
source("chat_worker.py", "turn")

# %% [markdown]
# Postgres is our worker's default, so remove `saver="memory"` and go back to the balancer that failed.

# %%
balancer, shared_chat = cycle([a, b]), fresh("alice")
for text in [TELL, ASK, ASK, ASK]:
    print(next(balancer).ask(shared_chat, text))

# %% [markdown]
# Both workers now know the order number. So does any process that can reach the database, this notebook included.
# We will use this function to see what a thread really holds.


# %%
def user_messages(thread_id):
    with PostgresSaver.from_conn_string(postgres_url) as saver:
        checkpoint = saver.get({"configurable": {"thread_id": thread_id}})
    return [m.text for m in checkpoint["channel_values"]["messages"] if m.type == "human"]


user_messages(shared_chat)

# %% [markdown]
# ### Exercise 1: a turn that keeps nothing
#
# Write `stateless_turn(url, model, thread_id, text)`. It builds an agent with no tools on `model`, a chat model
# object. The agent keeps its threads in the Postgres at `url`, where the tables exist already. Run one turn, and
# return the reply's text. The checker acts as a second worker on the same thread.

# %% exercise="stateless-turn"
from langchain.agents import create_agent


def stateless_turn(url, model, thread_id, text):
    raise NotImplementedError


# %% solution="stateless-turn"
from langchain.agents import create_agent


def stateless_turn(url, model, thread_id, text):
    with PostgresSaver.from_conn_string(url) as saver:
        agent = create_agent(model, checkpointer=saver)
        thread = {"configurable": {"thread_id": thread_id}}
        state = agent.invoke({"messages": [{"role": "user", "content": text}]}, thread)
    return state["messages"][-1].text


# %%
statelab.exercise("stateless-turn").check(stateless_turn)

# %% [markdown]
# ## What loading and saving cost
#
# A stateless worker spends time on loading and saving in every turn. The worker times its checkpointer, so send the
# first 40 messages of Alice's long ticket through the balancer, and for comparison to a thread in A's memory.
# **Before you run it:** which takes longer, loading or saving?

# %% tags=["varies"]
import pandas as pd
from IPython.display import display

ticket = statelab.load("long-ticket")[0]
alice_says = [m["content"] for m in ticket.messages if m["role"] == "user"][:40]
chat, timings = fresh("alice"), []
for worker, text in zip(cycle([a, b]), alice_says):
    worker.ask(chat, text)
    shared = worker.last["ms"]
    a.ask(chat, text, saver="memory")
    timings.append({**shared, "in memory": a.last["ms"]["total"]})
times = pd.DataFrame(timings)
plot_turn_times(times)

# %% tags=["varies"]
print("Median milliseconds:", times.median().round(1).to_dict())
print("The slower step in this run:", times[["load", "save"]].median().idxmax())
print(f"Postgres adds {(times['total'] - times['in memory']).median():.0f} ms to the median turn.")

# %% [markdown]
# Saving usually takes longer than loading. A turn loads once, but saves a checkpoint at every step, and each save
# goes to the database. The gap between the line and the top of a bar is what sharing costs. It can be less than
# load plus save, since the in-memory saver also has to serialize, and some saving overlaps other work. Both handle
# the whole history, so both get slower on a much longer thread. A single tall bar usually means that the machine
# was busy or the worker was new. That is why we use the median, the middle value.
#
# Read the milliseconds and not the proportions. The offline model answers almost at once, where a real one takes
# a second or so, and these times are small beside that. But this database is on the same machine: across a network,
# add at least one round trip for each load and each save.
#
# ## Two turns at once
#
# Alice sends a message and, before the reply comes, another. The balancer gives one to A and one to B.
#
# In production the overlap happens by chance. Here we force it: `a.paused(...)` holds A's turn just before its
# model call, as a slow model would. Meanwhile B gets the second message, and up to `patience` seconds to finish.


# %%
def race(patience=60, lock=None, lease=30):
    chat = fresh("alice")
    with a.paused(chat, "Please refund ORD-9001.", lock=lock, lease=lease):
        b.send(chat, "Wait, send a replacement instead.", lock=lock)
        print("B overtook A." if b.wait(patience) else "B is waiting.")
    for worker in (a, b):
        print(f"{worker.name}:", worker.result().get("error", "replied"))
    return user_messages(chat)


# %% [markdown]
# **Before you run it:** Postgres has transactions. Will one of the turns fail, or will the thread hold both?

# %%
race()

# %% [markdown]
# Neither turn failed, yet the thread holds only Alice's first message. Her request for a replacement is gone.
#
# Each save is atomic, but a turn is a load and several saves, with a model call in the middle. B loaded the
# checkpoint that held A's message but no reply yet. A and B each added a child to that checkpoint, which made a
# **fork**, like those of lesson 04. The current state is the newest checkpoint, and A saved last. B's turn is still
# in the database, on a branch that no later turn will load. In a recorded run, `statelab.diagnose` reports this as
# `forked-thread`.
#
# ### The fix: one turn at a time
#
# Take a lock on the thread **before loading**, and keep it until **after the last save**. A `threading.Lock` does
# not work, since it lives in one process. The lock has to be shared like the state, and Postgres has one: an
# **advisory lock**, on any 64-bit number you choose. We hash the thread id, so other threads do not wait.

# %%
source("chat_worker.py", "advisory_lock")

# %%
race(patience=1, lock="postgres")

# %% [markdown]
# B waited, and then loaded a thread that held all of A's turn. Two details matter:
#
# - The lock belongs to the **session**, that is, the connection, and a session is always granted a lock that it
#   already holds. So turns that run at the same time each need their own connection.
# - The similar function `pg_advisory_xact_lock` lasts for one transaction. Under `autocommit=True` that is one
#   statement, so it protects nothing.
#
# ### Exercise 2: refuse, rather than queue
#
# A waiting turn keeps a worker busy. Some services prefer to answer "still working on your last message" at once.
# `pg_try_advisory_lock` takes a number, as `pg_advisory_lock` does, but never waits. It returns true or false,
# which `.fetchone()` gives you as a row of one value.
#
# Write `run_if_free(url, thread_id, run)`. If no other turn holds the thread, it calls `run()` under the lock and
# returns the result. Otherwise it returns `"busy"`. A turn that raises must not leave the thread locked. Every
# worker runs your function, each in its own process.

# %% exercise="run-if-free"
import psycopg


def run_if_free(url, thread_id, run):
    raise NotImplementedError


# %% solution="run-if-free"
import psycopg


def run_if_free(url, thread_id, run):
    with psycopg.connect(url, autocommit=True) as connection:
        query = "select pg_try_advisory_lock(hashtextextended(%s, 0))"
        free = connection.execute(query, [thread_id]).fetchone()[0]
        return run() if free else "busy"


# %%
statelab.exercise("run-if-free").check(run_if_free)

# %% [markdown]
# ## A lock in Redis, and its lease
#
# An advisory lock costs a Postgres connection for each turn in progress, and Postgres allows 100 by default. Busy
# services often keep their locks in **Redis** instead. There a lock is a key, set only if it is absent, that holds
# its owner's random token. A dead owner cannot delete its key, so the key is made to expire: the lock is a **lease**.
# Our keys carry a prefix and a fresh thread id, so they disturb nothing else on the server.

# %%
source("chat_worker.py", "redis_lock")

# %%
race(patience=1, lock="redis", lease=30) if redis_url else print("Left out: this race needs Redis.")

# %% [markdown]
# The Redis lock also keeps both turns. But Redis cannot know whether a worker is dead or only slow.
# **Before you run it:** A's lease is half a second, and its turn takes longer. What does B do, and when does A find
# out?

# %%
race(lock="redis", lease=0.5) if redis_url else print("Left out: this race needs Redis.")

# %% [markdown]
# With Redis, the lease ends, so B takes the free lock, and a turn is lost again. Worker A finds out only when it
# releases the lock, **after** it has saved. Make a lease much longer than your slowest turn, or renew it as the turn
# runs, with the lock's `reacquire()`. Either makes this rare. Neither makes it impossible, since a frozen process
# renews nothing.
#
# A long lease has its own price: when its owner dies, the thread stays locked until it expires. Compare the advisory
# lock. We kill and restart A during a turn, while it holds one, and ask B at once.

# %%
chat = fresh("alice")
a.ask(chat, TELL, lock="postgres")
with a.paused(chat, "Please hurry.", lock="postgres"):
    a.restart()
print(b.ask(chat, ASK, lock="postgres"))
user_messages(chat)

# %% [markdown]
# When the process died, its connection closed, and that freed the lock. B continued a conversation whose worker had
# been killed, which sticky routing could not do. "Please hurry." was saved but never answered: finishing a killed
# turn safely is the work of lesson 08, and no lock does it for you.
#
# | | Postgres session advisory lock | Redis lease |
# |---|---|---|
# | The holder is killed | freed at once | freed when the lease ends |
# | The holder is slow | kept, and others wait | lost, and the holder is not told |
# | The holder hangs | kept until its session is ended | freed when the lease ends |
# | A turn in progress costs | one connection | one key |
#
# If your threads are in Postgres, begin with the advisory lock.
#
# ## The store is shared too
#
# A thread is one chat. What should last longer than the chat goes in the store, and an `InMemoryStore` would split
# between workers just as the threads did. Our workers use a `PostgresStore`. This middleware saves a message as a
# note when the request asks, and puts the customer's notes in the system prompt.

# %%
source("chat_worker.py", "customer_notes")

# %% [markdown]
# The desk now serves two shops, Acme and Birch. Each is a **tenant**: a client whose data must never reach another.
# Both have a customer called `alice`. Acme's Alice saves her email address as a note, through B.
# **Before you run it:** each Alice then opens a new chat on A, which has never seen the note. Who gets the address?

# %%
acme, birch = fresh("acme"), fresh("birch")
b.ask(fresh("chat"), "My email address is alice@example.com.", tenant=acme, customer="alice", note="email")
for shop, tenant in [("Acme", acme), ("Birch", birch)]:
    print(f"{shop:5} |", a.ask(fresh("chat"), "What is my email address?", tenant=tenant, customer="alice"))

# %% [markdown]
# Only Acme's Alice gets the address. The note crossed workers and threads, and stopped at the tenant, because the
# tenant is the first part of its namespace.
#
# ## Tenant boundaries live in ids
#
# Threads have no such namespace. Each shop numbers its own tickets, and it seems natural to use the ticket's number
# as the thread id. One day both shops will reach the same number.

# %%
number = fresh("ticket")
a.ask(number, TELL, tenant=acme, customer="alice")
print(b.ask(number, ASK, tenant=birch, customer="bob"))

# %% [markdown]
# Birch's Bob has been told the order number of Acme's Alice. The checkpointer knows nothing of tenants or of context:
# whoever names a thread gets it. So build the id on the server, from **who the login says is asking** and the ticket
# they asked for. Never accept a whole thread id, or a tenant, from the request's body.

# %%
a.ask(f"{acme}:alice:{number}", TELL)
print(b.ask(f"{birch}:bob:{number}", ASK))

# %% [markdown]
# ### Exercise 3: an id that cannot collide
#
# That f-string is safe only while no part can contain a colon. Customer `"a:b"` with ticket `"c"` gets the same id
# as customer `"a"` with ticket `"b:c"`. Write `thread_id_for(tenant, customer, ticket)` for any three strings. The
# same arguments must give the same string on every worker. Different arguments must give different strings.


# %% exercise="tenant-thread-id"
def thread_id_for(tenant, customer, ticket):
    raise NotImplementedError


# %% solution="tenant-thread-id"
import json


def thread_id_for(tenant, customer, ticket):
    return json.dumps([tenant, customer, ticket])


# %%
statelab.exercise("tenant-thread-id").check(thread_id_for)

# %% [markdown]
# ## On many machines
#
# A and B shared nothing but the addresses of their servers, so the design moves to fifty machines as it is, with
# no sticky routing. But some things that were easy on one machine now need care.
#
# | On one machine | On many | What to do |
# |---|---|---|
# | A round trip is almost free | Each load and save crosses a network | Keep workers near the database, and histories short |
# | Connections are plentiful | Every worker wants several | Share them through a pool. If the pool lends a connection for one transaction only, session locks break, so take those on a direct connection |
# | A killed process closes its connections | A machine that loses power closes nothing, and its lock stays | Set TCP keepalives (checks that a client is alive) on the server, and a `lock_timeout` for those who wait |
# | A lock's connection does not drop | It can, while its worker continues to save | Keep lesson 08's idempotency keys, whichever lock you use |
# | There is one database | A replica (a copy) runs behind, and a switch to it can lose a lock | Load threads from the main database |
# | There is one clock | Checkpoints are ordered by ids made from each worker's clock | Keep the clocks synchronised |
# | There is one version of the code | Old and new workers share threads during a release | Add state fields with defaults; do not rename a node that a thread is paused at |
#
# ## The drills
#
# You have now broken workers by hand in most of the ways that production will. `statelab.drill` does it for you: it
# starts real processes on Postgres, forces each bad moment, and judges from outside, by what the model was sent and
# what was paid. The desk folder has two full workers, with tools and refunds. `langgraph_plain.py` has a
# `PostgresSaver` and an approval step, and nothing more. `langgraph_hardened.py` adds the fixes that this course
# teaches.
#
# **Before you run it** (it takes about half a minute): which of these six drills does a shared checkpointer pass
# with no further help?
#
# | Drill | The bad moment |
# |---|---|
# | recall | Three turns land on three workers |
# | isolation | Two users have the same thread id |
# | race | A second turn arrives during the first |
# | crash | The worker is killed just after paying |
# | approval | The worker is killed while a refund awaits approval |
# | growth | The chat lasts for 60 turns |

# %%
results = statelab.drill(["langgraph", "langgraph-hardened"])
with pd.option_context("display.max_colwidth", None):
    display(results.set_index(["worker", "drill"])[["passed", "evidence"]])

# %% [markdown]
# A shared checkpointer alone passes recall and approval, which need only that state survives. The other four drills
# need rules about how it is used. Each drill is recorded, so here is the race on both workers, with a column for
# each process.

# %% tags=["varies"]
races = results[results["drill"] == "race"].set_index("worker")["run"]
statelab.plot_drill(races["langgraph"])

# %% tags=["varies"]
statelab.plot_drill(races["langgraph-hardened"])

# %% [markdown]
# In the first figure, B runs a whole turn during A's turn. In the second, B does not call the model until A has
# finished.
#
# What did that do to the conversation? In the drill, Alice tells A about a lamp and B about a chair, and then
# thanks the desk. Given two runs, the inspector shows their requests side by side. Step back from her thanks with
# **Previous call**, and see what each worker had loaded. (A drill watches from outside, so there are requests but
# no state to show.)

# %%
statelab.inspect(races["langgraph"], races["langgraph-hardened"], turn=4, search="chair order")

# %% [markdown]
# On the left, B's request has the lamp message but no reply to it, because A had not finished. In the last request
# the chair's turn is marked *dropped*: it is on the branch that nobody loads. On the right, each request holds all
# that came before it.
#
# The hardened worker adds only a few lines, and you have seen them all.
#
# | Drill | What the hardened worker adds | Lesson |
# |---|---|---|
# | isolation | `thread_id = json.dumps([request["user"], request["thread"]])` | this one |
# | race | `with locked(thread_id):`, an advisory lock around the turn | this one |
# | crash | `idempotency_key=f"refund:{order_id}"`, `durability="sync"`, and `run(None)` to finish a dead worker's turn | 08 |
# | growth | `statelab.middleware("ledger:600")`, a strategy that shortens the history | 07 |
#
# The idempotency key is in its refund tool, and the middleware is in its `create_agent`. It serves one request at a
# time, so its lock can use the saver's own connection. The rest is here:

# %%
source("langgraph_hardened.py", "handle")

# %% [markdown]
# Your own worker can take the same drills, in any framework or language, if it reads and writes lines of JSON. In a
# terminal, run `statelab drill` followed by the command that starts your worker, in quotes.
# `docs/drills.md`, in statelab's repository, gives the protocol.
#
# ## What to remember
#
# - State in a worker fails behind a balancer. Sticky routing hides that until the next restart.
# - A stateless worker loads, runs and saves. Share the store as well as the checkpointer.
# - A shared database does not put turns in order. Two at once fork the thread, and one is lost without an error.
# - Lock the thread from before the load until after the save. A session lock ends with its connection; a lease ends
#   at a fixed time, even if the turn is still running.
# - The tenant belongs in every thread id and namespace, and comes from the login.
#
# **Next:** [10 · State the provider keeps](10_provider_state.ipynb), where the model's provider does the loading
# and saving.
#
# ## Going deeper
#
# **Fencing.** The full answer to a lost lock is for the database to refuse the late write. Each holder gets a
# number higher than the last, and a save with an old number is rejected. `PostgresSaver` makes no such check.
# Martin Kleppmann's
# [How to do distributed locking](https://martin.kleppmann.com/2016/02/08/how-to-do-distributed-locking.html)
# explains the idea.
#
# **A lock is not a queue.** Workers that wait for a Redis lock ask for it again and again, so a third message may
# get it before the second. Where order matters, put requests on a queue that is partitioned by thread id.
#
# **What the figure counts.** "Load" is the checkpointer's `get_tuple` and "save" is its `put`, with
# `durability="sync"`. The smaller `put_writes` calls run in the background and are not counted separately. In the
# default mode, saves overlap the next step, at the risk that lesson 08 showed.
#
# **Read on.** LangGraph's [persistence](https://docs.langchain.com/oss/python/langgraph/persistence), Postgres's
# [advisory locks](https://www.postgresql.org/docs/current/explicit-locking.html#ADVISORY-LOCKS), and Redis's
# [distributed locks](https://redis.io/docs/latest/develop/clients/patterns/distributed-locks/).
