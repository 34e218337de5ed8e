# %% [markdown]
# # 15 · Capstone: the broken desk
#
# You are now responsible for a support desk. Its author has left, its tests pass, and since Friday it has run on two workers.
# These complaints arrived on Monday.
#
# > **Alice:** I gave you my order number in my very first message. By the end you had no idea what it was.
# >
# > **Bob:** I asked for my order number and got one. I have never ordered anything.
# >
# > **Chen:** My refund was approved, and your assistant said it had been made. No money has come.
# >
# > **Dara:** "Something went wrong", in the middle of a chat. I tried again and it was fine.
# >
# > **Emeka:** I corrected my address at once, and you answered. The parcel went to the old one.
# >
# > **The finance team:** Why are there two refunds for Farah's one order?
# >
# > **Gita:** You keep telling me that my lamp is in the warehouse. It is in my house.
#
# The team's theory is that the desk needs a better model. In the next hour you will test that theory, and fix the
# desk yourself, by a method that you can then use on an agent of your own.
#
# ```mermaid
# flowchart LR
#     post([Complaints]) --> record[Record]
#     record --> inspect["Inspect: what was the model sent?"]
#     inspect --> diagnose["Diagnose: which rule was broken?"]
#     diagnose --> fix[Fix]
#     fix -->|replay| record
#     fix --> drill["Drill: real processes, killed"]
# ```
#
# This lesson needs **Postgres**, which statelab finds or installs as in lesson 09. The desk always uses the offline model.
#
# ## Make it happen again
#
# Do not read the code yet. Each of its lines looked reasonable to its author, and will look reasonable to you. First record the failures.
#
# `replay` repeats Monday's chats on two workers that share Postgres, with Monday's bad luck: two messages that overlap,
# and a payment service whose reply is lost. Both workers are objects in this kernel, and each one's agent goes through `statelab.record`.
#
# **Before you run it:** write down a likely cause for each complaint. How many different faults do you expect: fewer than seven,
# or more?

# %%
from aids.complaints import replay
from desk.broken_desk import Desk

import statelab

monday = replay(Desk, "monday")
monday.table()

# %% [markdown]
# All seven complaints are true, and you already have a clue: Chen's money went to someone called `guest`. (Zoe is another
# customer, and Farah's row is the finance team's complaint.) Now see what the error
# log would have told you.

# %%
statelab.sql("""
    select thread_id, turn, split_part(error, ':', 1) as error
    from invocations where run = 'monday' and status = 'error' order by thread_id
""")

# %% [markdown]
# The log has only two errors, for Dara and Farah. In the other five chats, the desk gave a wrong answer and raised nothing.
#
# ## Inspect: follow one value
#
# Begin with Alice. When a model "forgets", there are three possible causes. The value was never saved, or it was saved and not
# sent, or it was sent and the model missed it. Only the third is the model's fault.
#
# **Before you run it:** which cause is it? The inspector opens at the step where the model stopped seeing the value.

# %% tags=["varies"]
statelab.inspect("monday", thread_id="chat-1", search="ORD-9001")

# %% [markdown]
# Alice's order number was saved, and not sent. Her first message is in the state, but from turn 5 it is marked as dropped from the request. She
# did not ask for it until turn 30, so the cause came 25 turns before the symptom. By then any model could only guess.
#
# Now inspect the other chats yourself, with the **Thread** menu and the slider. Each answer is on the screen.
#
# | Thread | Look at | Ask |
# |---|---|---|
# | `chat-2`, Bob | **Context**, in turn 1 and then turn 2 | Who is speaking, and whose words are in the request? |
# | `chat-3`, Chen | **Context**, before and after the pause | What did the refund know about him? |
# | `chat-4`, Dara | The request of turn 4 | What comes directly after the system prompt? Where is the call that it answers? |
# | `chat-5`, Emeka | **Find** `Quay Street` | Which turn said it? Is that turn in the last state? |
# | Any | **Config**, and the system prompt of two steps | What is there that nobody has complained about? |
#
# ## Diagnose: name the causes
#
# The inspector answers the questions that you think of. `diagnose` asks a fixed set of questions about every thread of the run.
#
# **Before you run it:** will it find anything that is in nobody's complaint? Will it miss any complaint?

# %%
from aids.evidence import plot_evidence

findings = statelab.diagnose("monday")
plot_evidence("monday", findings)

# %% [markdown]
# The diagnosis finds faults that nobody complained about, and it misses one complaint. Read the grid in three ways.
#
# - **A full row is a fault of the whole desk.** The shop's payment key is saved in every thread. No customer could have
#   noticed, and it may be the most serious fault here.
# - **One complaint can hide two faults.** The finance team saw that Farah's refund ran twice. Her thread also has Chen's
#   `missing-context`, so neither payment went to her.
# - **Gita's column has no finding that explains her complaint.** We will come back to her.
#
# The system prompt changes in every chat, but `unstable-prefix` marks only three. Its rule needs three turns with a cache miss,
# and the other chats are too short.
#
# Each finding is on a card, which says where, why and what to do. Findings with the same fix share a card.

# %%
findings

# %% [markdown]
# A finding can be wrong, so check the serious ones in the original data. These are the names in the metadata of a checkpoint that
# the replay read back from Postgres.

# %%
sorted(monday.metadata["chat-3"])

# %% [markdown]
# The checkpoint does hold `api_key`. The inspector showed `[redacted]` because statelab hides secrets in its own records.
# The desk's database does not hide them.
#
# ## What the diagnosis cannot see
#
# Gita asked about her order, it was delivered, and she asked again. **Before you run it:** did the model repeat its old
# answer without looking, or did it look and get told the wrong thing?

# %% tags=["varies"]
statelab.inspect("monday", thread_id="chat-7")

# %% [markdown]
# The model did look the order up again. There are two calls to `lookup_order`, and the model reported the second result
# correctly. The tool's answer was out of date. The conversation itself has no fault, and no rule could find the problem
# without knowing where the lamp is.
#
# The recorder sees what passes through the framework: state, config, context, the store and the requests. State that
# **your own code** keeps, in a global, a cache or an attribute, is outside all of that. An empty diagnosis means that no
# rule was broken in what you recorded. It does not mean that the customer is wrong.
#
# ## Now read the code
#
# You know what to look for. `Wiring`, in [desk/wiring.py](desk/wiring.py), has no faults: it gives these methods to
# `create_agent`, and its `run` calls `invoke`. A `request` has a `user`, the customer who has logged in, a `thread`, which is the name
# that the browser gave the chat, and an `op`: `"turn"`, `"approve"`, or `"recover"` after a failure.
#
# Find the line that causes each complaint before you go on.

# %%
from aids.listing import source

source("broken_desk.py", "Desk")

# %% [markdown]
# Take one more measurement before you change the desk. The replay was written for Monday's complaints, but the six drills know nothing of
# this desk. `drill_desk` writes a class out as a program, and hands that to `statelab.drill`, which runs it as real processes.
#
# **Before you run it** (it takes about 20 seconds): the desk has a Postgres checkpointer, a lock, an idempotency key, an
# approval step and a limit on its history. How many of the six does it pass?

# %%
from aids.evidence import drill_table
from aids.shipping import drill_desk

drill_table(drill_desk(Desk))

# %% [markdown]
# The desk passes only one drill, because its checkpointer works. The lock, the key, the approval and the limit are all there,
# and each fails exactly when it is needed.
#
# ## Fix it
#
# Work in three stages, each a subclass of the one before. Copy into it the methods that have a fault, and change them. Every
# check repeats the complaints with other customers, and records its latest replay as `"my desk"`, for you to inspect and
# diagnose. You can also try one customer yourself, as in `replay(PrivateDesk, "trial", "bob").table()`.
#
# If you change an earlier class, run the later classes' cells again, or they will still inherit from the old one.
#
# ### Exercise 1: whose is it?
#
# Leaks and lost money come first. Fix the problems of **Bob** and **Chen**, and keep the shop's API key out of the checkpoints. `shop.pay` still
# needs that key. (`Caller` has an unused `api_key` field, if you want it.) One customer's two chats must stay apart, and
# the name of a user or a chat may hold any character.

# %% exercise="private-desk"
# These include every name that Desk's methods use, so you can copy any of them, here or in the next exercises.
import json
import threading
from datetime import datetime
from typing import Any
from uuid import uuid4

from desk.shop import PROMPT, Json
from desk.wiring import Caller
from langchain.agents.middleware import wrap_model_call
from langchain.tools import ToolRuntime


class PrivateDesk(Desk):
    """Your methods go here."""


# %% solution="private-desk"
import json
from uuid import uuid4

from desk.wiring import Caller


class PrivateDesk(Desk):
    def config(self, request):
        return {"configurable": {"thread_id": json.dumps([request["user"], request["thread"]])}}

    def context(self, request):
        return Caller(request["user"], self.shop.api_key)

    def refund(self, order_id, runtime):
        caller = runtime.context
        return self.shop.pay(order_id, caller.user_id, caller.api_key, idempotency_key=uuid4().hex)


# %%
statelab.exercise("private-desk").check(PrivateDesk)

# %% [markdown]
# Notice what made Chen's case hard. Without `else "guest"`, the first approval in the first test would have raised an
# error. A default for a missing identity turned a crash into a wrong payment. In a real shop there would be one more step:
# the old key is still in the database and its backups, so it must be replaced.
#
# ### Exercise 2: what is the model told?
#
# Fix the problems of **Alice**, **Dara** and **Gita**. A lookup must always give the current status.
# Make the system prompt the same in every call, so that the provider can
# cache it. Sending everything is not allowed: in a chat of 30 turns, no request's messages, with the system prompt, may be over 700 tokens. The model must still get
# the last few turns, and the desk must pass the growth drill. You may write your own middleware, or use a strategy from
# lesson 07, as in `statelab.middleware("trim:500")`. (That one is not enough. The cards' `compact:1000` does not
# know of this limit, so its budget is too large.)

# %% exercise="attentive-desk"
from desk.shop import PROMPT


class AttentiveDesk(PrivateDesk):
    """Your methods go here."""


# %% solution="attentive-desk"
from desk.shop import PROMPT


class AttentiveDesk(PrivateDesk):
    def prompt(self):
        return PROMPT

    def middleware(self):
        return [statelab.middleware("ledger:500")]

    def look_up(self, order_id):
        return self.shop.status(order_id)


# %%
statelab.exercise("attentive-desk").check(AttentiveDesk)

# %% [markdown]
# One line caused both Alice's and Dara's complaints. A slice of the last seven messages drops old facts, and sometimes
# it separates a tool call from its result. Dara's next message worked because the window had moved past both.
#
# ### Exercise 3: in what order, and how often?
#
# Two complaints remain, from **Emeka** and **the finance team**. An order may be refunded once, even if its owner asks again in another chat. Each
# worker serves one request at a time, and has its own connection to Postgres, `self.saver.conn`, in autocommit mode. That
# connection stays open, so a lock from lesson 09's `pg_advisory_lock(n)` is held until you run `pg_advisory_unlock(n)`.
#
# This check tests everything, and takes about half a minute, during which the widgets do not respond. It repeats the first two checks, replays Monday,
# and allows no `error` in the diagnosis. Then **your three classes** go through the six drills, in other processes. Those
# processes get the imports, functions and plain values that your classes use. They cannot get a lock or a connection
# that you made in another cell.


# %% exercise="mended-desk"
class MendedDesk(AttentiveDesk):
    """Your methods go here."""


# %% solution="mended-desk"
class MendedDesk(AttentiveDesk):
    def handle(self, request):
        thread_id = self.config(request)["configurable"]["thread_id"]
        self.saver.conn.execute("select pg_advisory_lock(hashtextextended(%s, 0))", [thread_id])
        try:
            return self.run(request)
        finally:
            self.saver.conn.execute("select pg_advisory_unlock(hashtextextended(%s, 0))", [thread_id])

    def refund(self, order_id, runtime):
        caller = runtime.context
        return self.shop.pay(order_id, caller.user_id, caller.api_key, idempotency_key=f"refund:{order_id}")


# %%
statelab.exercise("mended-desk").check(MendedDesk)

# %% [markdown]
# When that passes, you have fixed eight faults: six that caused the seven complaints, the saved API key and the changing prompt.
# The model is the one that you started with.
#
# ## A warning that stays
#
# The diagnosis of a fixed desk is still not empty. To see why, take the broken desk and build its idempotency key from the
# order id. (This shows half of the answer to exercise 3. To keep the code short, it always pays Farah.)
# **Before you run it:** Farah's refund will now be paid once. Will the `replayed-tool` warning disappear?


# %%
class KeyedDesk(Desk):
    def refund(self, order_id, runtime):
        return self.shop.pay(order_id, "farah", self.shop.api_key, idempotency_key=f"refund:{order_id}")


for name, kind in {"random key": Desk, "order key": KeyedDesk}.items():
    payments = len(replay(kind, name, "farah").payments)
    warned = "replayed-tool" in statelab.diagnose(name)["code"].tolist()
    print(f"{name:10} | payments: {payments} | replayed-tool: {warned}")

# %% [markdown]
# The `replayed-tool` warning stays, and it is right: the tool did run twice. It had to, since the worker never heard whether the first try had paid.
# The key makes the second run harmless, but that happens in the payment service, where the recorder cannot look. You could silence
# the warning by never recovering a turn, and then some refunds would never be paid.
#
# So an `error` is something to fix, and a `warning` is a question to answer. For Alice's `lost-fact`, the question was "did she need that
# fact?", and she did. Here it is "is this tool safe to repeat?", and the crash drill answers it by counting the payments. Each instrument finds something that the others miss.
#
# | Instrument | Tells you | Cannot tell you |
# |---|---|---|
# | The inspector | What the model was sent at one step, and why | Which step to look at, until you have a value or a turn |
# | The diagnosis | Which known faults occurred, in every thread | Whether a tool's answer was true, or what a tool did |
# | The drills | Whether real processes survive six bad moments | Anything else: none of them looks for a saved key or a stale lookup |
# | A complaint | That something is wrong | Why |
#
# ## Your own agent
#
# The steps are the same. Change the lines marked `# yours`; as they stand, they run a small agent with a fault of its own.
#
# **1. Record.** Wrap the agent. If its context names the user in a field other than `user_id`, pass `user_field=`, or the
# rules about owners cannot tell who the user is. [your_own_agent](your_own_agent.ipynb) shows how to record Agno, and any other client.

# %%
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver


def recorded_agent(name):
    window = statelab.middleware("last:3")  # yours
    agent = create_agent(statelab.chat_model(), middleware=[window], checkpointer=InMemorySaver())  # yours
    return statelab.record(agent, name=name)


# %% [markdown]
# **2. Try the hard cases.** The diagnosis finds only what happened, so make things happen: a long chat that asks for an early
# fact, two users with one chat id, a pause and its resume, two messages at once. Call the agent through the code that builds your config
# and context, since that is where most of the desk's errors were. Use test accounts, because your tools will really run.


# %%
def try_hard_cases(name):
    agent = recorded_agent(name)
    for text in ["My locker is B-417.", "I am upstairs.", "It is raining.", "What is my locker?"]:  # yours
        agent.invoke({"messages": text}, {"configurable": {"thread_id": "trial"}})


try_hard_cases("bad day")

# %% [markdown]
# **3. Diagnose, and inspect.** For each finding, open `statelab.inspect("bad day", thread_id=..., turn=...)` and see it for yourself.

# %%
statelab.diagnose("bad day")

# %% [markdown]
# **4. Fix one thing, and record again** with `try_hard_cases("fixed")`. `statelab.inspect("bad day", "fixed")` shows the two runs side by side.
#
# **5. Drill it.** Write a program that reads a line of JSON, calls your agent and prints a line of JSON, and call
# `statelab.drill("my_worker.py")`. [desk/langgraph_plain.py](desk/langgraph_plain.py) is a short one to start from. Then keep
# both checks in your tests: no `error` in the diagnosis, and `passed` for each drill that applies.
#
# **6. Keep what you need, and delete the rest.** A recording is one more place where state lives, and it holds every word
# that your users said. `export` writes a run's tables as Parquet, or with `format="csv"`, and `delete` removes the run from
# `runs.duckdb`. Here we delete a second recording of the same chat, so that the cells above still work.

# %%
from tempfile import TemporaryDirectory

with TemporaryDirectory() as folder:  # yours: a folder that you keep
    print("Exported:", ", ".join(sorted(path.stem for path in statelab.export(folder, "bad day"))))

# %%
import warnings

try_hard_cases("second copy")
with warnings.catch_warnings(record=True) as cautions:
    statelab.delete("second copy")
print("Still in the database:", "second copy" in statelab.runs()["name"].tolist())
for caution in cautions:
    print(caution.message)

# %% [markdown]
# The database keeps each distinct message once, so one that another run also holds has to stay. When that happens,
# `delete` warns, quotes the text and names the other run. To remove this chat, also run `statelab.delete("bad day")`.
#
# `delete` does not change an export, your agent's own database, or this notebook's outputs. The inspector's saved output
# holds the messages that it shows, so clear the outputs before you share a notebook about real customers.
#
# ## What to remember
#
# - Reproduce and record before you read the code. Most faults of state raise no error, and the cause comes before the symptom.
# - Before you blame the model, look at what it was sent.
# - Fix the errors, answer the warnings, and believe a complaint that has no finding.
# - Having a lock, a key or a limit proves nothing. A drill shows whether it works.
#
# ## The end of the course
#
# Lesson 00 began with a model that knows only what it is sent. That never changed. Everything since, from a checkpoint to
# a summary to a provider's stored response, has been some program deciding what to keep and what to send.
#
# The frameworks will change their names and their defaults. These questions will work for the next framework too.
#
# | Ask of any value | Lessons | On Monday |
# |---|---|---|
# | Where does it live, and for how long? | 01 to 04, 10, 13 | An API key that was saved, a user id that was lost, and a cache that never expired |
# | Whose is it? | 03, 09, 11, 12 | Bob |
# | Does the model see it, and at what cost? | 05 to 07, 16 | Alice and Dara |
# | What if two turns change it at once? | 09, 11 | Emeka |
# | What if the step runs again? | 08 | Farah |
# | Does it need to be kept at all? | 14 | Gita |
#
# You do not have to trust anyone's answers, not even this course's. You can record the agent, and look.
#
# **Next:** [your_own_agent](your_own_agent.ipynb), a template to keep. If you skipped [lesson 16](16_long_runs.ipynb), which
# follows lesson 07, read it before you run an agent that makes many tool calls.
#
# ## Going deeper
#
# **An eighth complaint.** Six passes are not a proof. Suppose that Farah writes again after the payment service's reply is lost, and
# before the `recover` arrives. Her thread ends in a tool call with no result, and her message goes in after it, so the provider
# refuses the request. The solutions here do not handle that. [desk/langgraph_hardened.py](desk/langgraph_hardened.py) finishes
# an unfinished turn before it takes a new one. Add that to your `handle`.
#
# **The other findings that stay.** `quadratic-storage` remains after your fixes, because a strategy shortens the request and not the thread; lesson 05
# shows how to fix it. `unstable-prefix` may remain too: the `ledger` strategy rewrites the start of a long chat's history, which is the price that
# lesson 07 measured. Neither loses a customer's words. If a model does need the time, put it after the history, or give it a tool.
#
# **Read more.** `docs/diagnosis.md` and `docs/drills.md`, in statelab's repository, give every rule and the protocol. See also
# LangGraph's [persistence](https://docs.langchain.com/oss/python/langgraph/persistence) and
# [durable execution](https://docs.langchain.com/oss/python/langgraph/durable-execution), and Postgres's
# [advisory locks](https://www.postgresql.org/docs/current/explicit-locking.html#ADVISORY-LOCKS).
