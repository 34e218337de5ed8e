# %% [markdown]
# # 14 · Where does state live?
#
# The team is going to rebuild the desk, and cannot agree on a framework. One person says that LangGraph is durable, so
# a refund cannot be paid twice. Another says that Agno has users built in, so chats cannot leak. A third says that
# the AI SDK keeps no state, so there is none to go wrong. Each of them has read the documentation, and each claim
# can be tested.
#
# In the next 30 minutes you will put the same desk, in all three frameworks, through the same failures. You will see
# what each gives you, what it leaves to you and what it costs. Then you will decide, for each part of a product, how
# much state it should have at all.
#
# This lesson needs **Postgres** and **Node**, which statelab finds or installs as in lessons 09 and 13. It always uses
# the offline model or a script, so it spends nothing.
#
# ## One desk, three frameworks
#
# All three desks are stateless workers on a shared Postgres. They differ in **what is saved, when, and by whom**.
#
# ```mermaid
# flowchart LR
#     alice([Alice's turn])
#     subgraph workers [Stateless workers]
#         L[LangGraph]
#         A[Agno]
#         V[AI SDK]
#     end
#     subgraph postgres [Postgres]
#         C[("a checkpoint for each step")]
#         R[("a row for each run")]
#         M[("one row for the chat")]
#     end
#     alice --> L & A & V
#     L <-->|the checkpointer, after every step| C
#     A <-->|the agent's db, when a run pauses or ends| R
#     V <-->|your code, when the stream ends| M
# ```
#
# The `desk` folder has two workers for each. The **plain** one follows its framework's guides, with persistence and
# approval switched on. The **hardened** one adds what this course has taught. A drill starts real processes, forces a bad
# moment, and judges from outside, by what the model was sent and what was paid.
#
# | Drill | The bad moment | It passes if |
# |---|---|---|
# | recall | Three turns land on three workers | The third prompt holds the first two turns |
# | isolation | Alice and Bob use the same thread id | Neither user's words reach the other's prompt |
# | race | A second turn arrives during the first | No turn that got a reply is lost |
# | crash | The worker is killed just after paying a refund | After recovery, it has been paid once |
# | approval | The worker is killed while a refund awaits approval | It is paid once, and only when approved |
# | growth | The chat goes on for 60 turns | Requests stop growing, and the model gets the first turn's order id when Alice asks for it |
#
# **Before you run it** (it takes about a minute): write down how many of the six each plain worker will pass. Will any
# of them survive the crash?

# %%
from aids.scoreboard import plot_scoreboard

import statelab

results = statelab.drill()
plot_scoreboard(results)

# %% [markdown]
# Plain Agno passes three drills, the other plain workers pass two, and none of them survives the crash.
# So all three claims at the start of this lesson were wrong. Plain LangGraph paid twice, plain Agno leaked, and the
# plain AI SDK desk failed four drills, because its state had only moved into our code.
#
# Now compare the columns. The plain workers differ in **one row of six**, and the hardened workers in none. Whether
# the desk survives depends far less on the framework than on a few rules that the application adds. The next
# sections find those rules.
#
# ## What each gave, and what we added
#
# Each addition to a hardened worker has a comment that names its drill. The tables below put those comments, read from
# the source files, between the results that you have just measured.
#
# ### State survives: recall and approval
#
# The plain workers needed nothing for these two, which ask only that state outlives a process. These lines do that.

# %%
from aids.scoreboard import gave_and_added, lines_with

saving = ["checkpointer=", "db=", "add_history", "Chat(id)", "saveChat("]
pausing = ["Middleware(", "_confirmation", "toolApproval"]
lines_with(*saving, *pausing)

# %% [markdown]
# All three pass, but they leave you different amounts of work. LangGraph and Agno load and save for you, given a
# setting or two. In the AI SDK, `loadChat` and `saveChat` are our own functions over our own table. All three
# supply the pause for approval.
#
# ### Whose state is it? Isolation
#
# Agno is given a `user_id` on every run, and still failed. Read its evidence closely: which way did the leak go?

# %%
gave_and_added(results, "isolation")

# %% [markdown]
# In Agno the leak went from Bob to Alice, the opposite of the other two. In LangGraph and the AI SDK, whoever names
# a thread reads it. Agno will not show Alice's session to Bob, but it saves his run there, and **she** is then sent
# his words. One line fixes all three: make the owner part of the id, on the server. (AgentOS checks the owner for
# you, as lesson 12 showed. These workers use the library alone.)
#
# ### Exercise 1: write the drill
#
# A test that looks only in Bob's prompt would miss Agno's leak. Write `leaks(turn)`, which returns `True` if
# a desk lets one user's words reach another's prompt, and otherwise `False`. Calling `turn(user, thread, text)` runs one
# turn and returns the model's whole prompt as a string. Use any names, and up to 100 turns. The checker will give you four new desks, in LangGraph and Agno.


# %% exercise="isolation-drill"
def leaks(turn):
    raise NotImplementedError


# %% solution="isolation-drill"
def leaks(turn):
    turn("alice", "ticket-1", "My order is ORD-9001.")
    to_bob = turn("bob", "ticket-1", "My order is ORD-7002.")
    to_alice = turn("alice", "ticket-1", "Any news?")
    return "ORD-9001" in to_bob or "ORD-7002" in to_alice


# %%
statelab.exercise("isolation-drill").check(leaks)

# %% [markdown]
# ### Two at once: the race
#
# The race is the one drill in which the plain workers differ.

# %%
gave_and_added(results, "race")

# %% tags=["varies"]
statelab.plot_drill("agno: race")

# %% [markdown]
# Worker B ran a whole turn during worker A's turn, with no lock, and both turns were kept. The shape of the storage decides it. Agno adds a row
# for each run, and two additions cannot overwrite each other. LangGraph and our chat row each save **the whole
# conversation as this turn saw it**, so the last to save wins.
#
# This pass proves less than it seems to. Here is what Alice had said in each of that drill's requests:

# %% tags=["varies"]
for messages in statelab.requests("agno: race")["messages"]:
    print([m["content"] for m in messages if m["role"] == "user"])

# %% [markdown]
# Neither of the two racing turns saw the other. And Agno's `session_state` is a single value, so the last
# writer replaces it (lesson 11). If your tools write to that, you need the lock too.
#
# ### Paid once: the crash

# %%
gave_and_added(results, "crash")

# %% [markdown]
# All three plain workers paid twice, although each stores its state differently. The worker died after the payment
# service had paid and before anything could record that, so every recovery had to try again. No framework can
# prevent that, since the money is in someone else's database. Only the payment service can, if it is given an
# idempotency key, which lets it recognise a repeated request.
#
# LangGraph has a second addition because it has more to offer: by default it saves within a turn, so there can be half a
# turn to finish. The research agent, later in this lesson, shows when that is useful.
#
# ### Small, and still useful: growth

# %%
gave_and_added(results, "growth")

# %% [markdown]
# All three plain workers failed the growth drill, for two opposite reasons. Two desks send everything, so their
# requests never stop growing. Plain Agno is set to send its last three runs, so its requests stay small and the
# order id is lost. The fix always has two parts: a limit on the request's size, **and** a way to keep old facts
# within it. (Agno's 600 is the size at which it writes a summary, so a request can be larger. Its `tiktoken` line only
# keeps this course offline.)
#
# Every cell of the grid has a timeline like the one above. Choose any that surprised you.

# %%
from aids.scoreboard import browse

browse(results)

# %% [markdown]
# ## What each sends, and what each stores
#
# Once hardened, all three pass, but they do not cost the same. Send the first 40 messages of Alice's long ticket to
# each of the six workers. We ask no framework for its own figures, and measure all of them from outside.
#
# - **Sent** is the tokens of the messages that reach the model's endpoint. A summarizer's calls are counted separately.
# - **Stored** is read from Postgres after each turn. We take every row, in any table, that has the thread's id in a text
#   column, and add up the `octet_length` of its values: binary ones as they are, and the rest as text. That is the
#   size **before compression**, without indexes or old versions of rows.
#
# **Before you run it:** the conversation is the same. How many times more will one worker store than another: two,
# ten or a hundred?

# %% tags=["varies"]
from aids.footprint import converse
from aids.scoreboard import plot_footprints

ticket = statelab.load("long-ticket")[0]
alice_says = [m["content"] for m in ticket.messages if m["role"] == "user"][:40]
turns = converse(results["worker"].unique(), alice_says)
plot_footprints(turns)

# %% tags=["varies"]
by_turn = turns.set_index(["turn", "worker"])
totals = turns.groupby("worker", sort=False)[["sent_tokens", "summary_tokens"]].sum()
totals = totals.join(by_turn.loc[40, ["stored_rows", "stored_bytes"]])
totals["stored, turn 40 ÷ turn 20"] = (totals["stored_bytes"] / by_turn.loc[20, "stored_bytes"]).round(1)
assert totals.loc["langgraph", "stored_bytes"] > 100 * totals.loc["ai-sdk", "stored_bytes"]
totals

# %% [markdown]
# LangGraph stores more than a hundred times as much as the AI SDK: about 1.7 MB, against 12 kB.
# Yet those two plain workers **sent exactly the same**. What is sent follows from your policy on history, and what
# is stored from the framework's design.
#
# | Plain worker | Keeps | With twice as many turns | What you get for it |
# |---|---|---|---|
# | LangGraph | the messages again, whenever a step changes them | over three times the bytes, and nearer four in a longer chat | resuming within a turn, and going back to any step (lesson 04) |
# | Agno | each run once, with its metadata | twice the bytes | a record of each run, and turns that cannot overwrite each other |
# | AI SDK | the latest list of messages | twice the bytes | a small table that you fully control |
#
# Hardening changed what is sent, and saved almost no storage. Hardened Agno even stores more than plain Agno. To make LangGraph
# store less, use lesson 05's `durability="exit"` or delta checkpoints. A limit does not always lower the bill, either. Add what
# hardened Agno sent to what its summarizer read: with this desk's low threshold, the total is more than sending everything.
#
# The hardened AI SDK desk sends much less than the other two. Does it lose anything? Look in each last prompt for
# four things that Alice said earlier.

# %%
import pandas as pd

facts = {"order": "ORD-9001", "phone": "07700 900412", "electrician": "Dariusz Pell", "grant": "HSF-2291"}
prompts = by_turn.loc[40, "prompt"]
pd.DataFrame({name: prompts.str.contains(fact) for name, fact in facts.items()})

# %% [markdown]
# The hardened AI SDK desk has lost three of the four facts. We wrote it to keep order ids, which is all that the
# drill asks. The cause is our policy, and not the SDK. **A pass tells you only about what the drill checked**, so
# test a policy on your own conversations, as in lesson 07.
#
# ## The cost of too much state
#
# So far the danger has been too little care with state. The opposite mistake raises no error, so it lasts longer.
# "How long do I have to return something?" needs one paragraph of policy and no memory. We call the code that handles one kind of
# request a **route**. Here is this route built in four ways, all in LangChain so that only the design differs. The model is scripted, and gives the same answer every time.

# %%
POLICY = (
    "You are a shop's support desk. Goods may be returned within 30 days. Refunds take five working days."
)


def step(model, instruction):
    return lambda state: {"messages": [model.invoke([("system", instruction), *state["messages"]])]}


# %% [markdown]
# The most complex of the four is a workflow that plans, answers and reviews, and saves after every step.

# %%
from langgraph.graph import MessagesState, StateGraph


def workflow(model, saver):
    steps = {"plan": f"{POLICY} Plan a reply.", "answer": POLICY, "review": f"{POLICY} Check the reply."}
    nodes = [(name, step(model, text)) for name, text in steps.items()]
    return StateGraph(MessagesState).add_sequence(nodes).set_entry_point("plan").compile(saver)


# %% [markdown]
# **Before you run it:** which costs more tokens, adding a checkpointer or adding steps? Which costs more bytes?

# %% tags=["varies"]
from functools import partial

from aids.footprint import cost_per_request
from langchain.agents import create_agent
from langgraph.checkpoint.postgres import PostgresSaver

model = statelab.chat_model(script=["You have 30 days."] * 1000)
with PostgresSaver.from_conn_string(statelab.postgres().url) as saver:
    saver.setup()
    routes = {
        "one call": lambda asked, config: model.invoke([("system", POLICY), *asked["messages"]], config),
        "agent": create_agent(model, system_prompt=POLICY).invoke,
        "agent on a thread": create_agent(model, system_prompt=POLICY, checkpointer=saver).invoke,
        "durable workflow": partial(workflow(model, saver).invoke, durability="sync"),
    }
    costs = cost_per_request(routes, "How long do I have to return something?", times=15)
assert costs.loc["durable workflow", "tokens sent"] > 3 * costs.loc["agent on a thread", "tokens sent"]
costs

# %%
for route, cost in costs.iterrows():
    tokens, gigabytes = cost["tokens sent"], cost["bytes stored"] / 1000
    print(f"A million questions, {route + ':':18} {tokens:3} million tokens, {gigabytes:4.1f} GB")

# %% [markdown]
# Adding steps costs more than adding a checkpointer, in both tokens and bytes. (The table has medians for one
# question.) The agent loop adds no tokens and no bytes. A thread adds no tokens either, but leaves kilobytes that
# nobody will read, and that you must now protect and one day delete. The workflow more than triples the tokens, and
# stores even more than the thread.
#
# The milliseconds measure only the framework and the database, since a script answers at once, and they will differ
# on your machine. With a real model the column to watch is **model calls**: the user waits for each call, one after another. A review
# step may be worth the wait on a hard question. Measure that before you add one.
#
# ## The decision guide
#
# So ask first how much state a route needs, and only then which framework. There are three answers. Each keeps more
# than the one before it, and costs more.
#
# - **Stateless first.** Nothing is kept between requests, not even in a database. After a failure, start again.
# - **Stateful threads.** A conversation is kept between turns. After a failure, repeat the turn.
# - **Durable workflows.** Progress is kept within a task. After a failure, continue from the last **safe point**,
#   which is the last place where progress was saved.
#
# A side effect, such as a payment, does not decide among them. In the crash drill, LangGraph's checkpoints did not
# stop the second payment, and an idempotency key stopped it in all three frameworks. Only work that is too costly
# to repeat needs a durable workflow.
#
# Think of one route of your own product, and select each box that is true of it. The guide picks the least state that meets
# every need, and names a framework. Then it reads `results`, and lists a rule for each drill that matters to the
# route and that the framework's plain worker failed. The choice of framework is our opinion, because all three passed once
# hardened. The table below the guide has every need.

# %%
from aids.guide import decision_guide, plan, whole_guide

decision_guide(results)

# %%
whole_guide()

# %% [markdown]
# ## Usually, a hybrid
#
# One route usually needs one of the three answers. A product has many routes, and often needs a mix, or **hybrid**.
# If you choose once for the whole product, its most demanding part decides, and every question about returns pays
# for state that it does not use. Ask instead **which parts need memory, and which should keep nothing**.
#
# ```mermaid
# flowchart LR
#     alice([Alice]) --> front[Stateless front: login and routing]
#     front -->|a policy question| call1[One model call]
#     front -->|a turn of a ticket| agent[Agent]
#     agent <--> threads[("threads, by owner")]
#     agent -->|a long investigation, by job id| job[Durable workflow]
#     job <--> steps[("checkpoints")]
#     agent -->|a refund, with an idempotency key| payments[Payment service]
# ```
#
# Every process here can be killed. The parts pass each other ids, and each piece of state has one owner.
#
# ### Exercise 2: a hybrid desk
#
# Write the diagram's first two routes: a policy question, and a turn of a ticket. `handle` returns the reply's `.text`. Every
# request to the model has `policy` as its system prompt, exactly once. When `ticket` is `None`, make one model call and save
# nothing. Otherwise `ticket` is a string of digits: continue that user's ticket, in `saver`. Different users can have the same
# ticket number, and the next turn may run in another process.


# %% exercise="hybrid-desk"
def handle(model, saver, policy, user, ticket, text):
    raise NotImplementedError


# %% solution="hybrid-desk"
import json


def handle(model, saver, policy, user, ticket, text):
    if ticket is None:
        return model.invoke([("system", policy), ("user", text)]).text
    agent = create_agent(model, system_prompt=policy, checkpointer=saver)
    thread = {"configurable": {"thread_id": json.dumps([user, ticket])}}
    return agent.invoke({"messages": [("user", text)]}, thread)["messages"][-1].text


# %%
statelab.exercise("hybrid-desk").check(handle)

# %% [markdown]
# ## Three example products
#
# For each, split the product into parts, and list the needs of each part by their names in the table above. `plan`
# asks the guide about every part. A part that keeps state, and that any framework would suit, uses the same one as
# the rest.
#
# ### A support assistant in a web app
#
# A TypeScript shop wants a panel that answers questions and drafts replies for its staff. People, not the assistant, press
# the refund button.

# %%
assistant = {
    "Answer from the help pages": ["self-contained", "retry", "scale out"],
    "Draft a reply to the open ticket": ["self-contained", "web app"],
    "The chat panel": ["web app", "many turns", "tool results"],
}
plan(assistant, results)

# %% [markdown]
# **The AI SDK suits this assistant.** Two parts of three keep nothing, and the third needs one row, in a database that
# the app already has, behind a login that it already checks. Turns are short, so repeating one is an acceptable
# recovery. You write the loading and saving, the owner in the id, the lock and the limit on requests. Choose again if a turn
# becomes too long or too costly to repeat.
#
# ### A research agent that pauses and resumes
#
# An operations agent spends half an hour investigating late deliveries, waits for a manager, and then sends claims to
# the delivery companies. You deploy new code several times a day.

# %%
research = {
    "Show a job's progress": ["self-contained", "retry"],
    "Investigate": ["tool results", "long tasks", "restarts"],
    "Get approval and send the claims": ["approvals", "audit", "side effects", "replay"],
}
plan(research, results)

# %% [markdown]
# **LangGraph suits the research agent.** Only the investigation needs a durable workflow: sending the claims needs a
# saved pause and a key. Long work is what checkpoints are for, and no drill showed it, because the desk's turns are
# short. Here is a job of three steps, and the last step fails once. `job` takes a list of nodes, each a list of step
# names. A checkpoint follows each node.

# %%
from langgraph.checkpoint.memory import InMemorySaver


def job(nodes, do):
    def node(names):
        return lambda state: {"messages": [do(name) for name in names]}

    graph = StateGraph(MessagesState).add_sequence([(names[0], node(names)) for names in nodes])
    return graph.set_entry_point(nodes[0][0]).compile(InMemorySaver())


def fail_once(started, name):
    started.append(name)
    if name == "send" and started.count(name) == 1:
        raise TimeoutError("The carrier's site is down.")
    return f"{name}: done"


# %% [markdown]
# **Before you run it:** we build the job as one node, and then as three. Both have a checkpointer, and both are resumed
# with `None`. How many times does each version search?

# %%
from contextlib import suppress

for nodes in ([["search", "draft", "send"]], [["search"], ["draft"], ["send"]]):
    graph, thread = job(nodes, partial(fail_once, started := [])), {"configurable": {"thread_id": "job"}}
    with suppress(TimeoutError):
        graph.invoke({"messages": []}, thread)
    graph.invoke(None, thread)
    print(f"Nodes: {len(nodes)} |", " → ".join(started))

# %% [markdown]
# As one node, the job searches and drafts twice, like any design that saves only when a turn ends. As three nodes, it repeats
# only the step that failed. You pay in storage, and you still need the key, because `send` started twice in both. You also
# need something that notices a dead job and calls `invoke(None, ...)`: a checkpoint does not resume itself.
#
# ### Exercise 3: only the safe points that you need
#
# A node for every step saves more checkpoints than the job needs. Write `nodes_for(steps, costly)`, which groups a
# list of steps into nodes, such as `[["search"], ["draft", "send"]]`, and keeps their order. A step in the set `costly` that
# has finished must never run again, wherever the job fails. Use as few nodes as you can. The checker builds the graph, and tries
# a failure in each step.


# %% exercise="safe-points"
def nodes_for(steps, costly):
    raise NotImplementedError


# %% solution="safe-points"
def nodes_for(steps, costly):
    nodes = [[]]
    for name in steps:
        nodes[-1].append(name)
        if name in costly:
            nodes.append([])
    return [node for node in nodes if node]


# %%
statelab.exercise("safe-points").check(nodes_for)

# %% [markdown]
# ### An internal platform of many agents
#
# Eight teams each want an assistant. Security wants one login, one place where conversations are kept, and an answer to
# "what did it know?".

# %%
platform = {
    "Classify an incoming request": ["self-contained", "retry"],
    "Each team's assistant": ["many agents", "many turns", "tool results", "scale out"],
    "Grant access, with a manager's approval": ["approvals", "audit", "side effects"],
}
plan(platform, results)

# %% [markdown]
# **Agno, with AgentOS, suits the platform.** None of these agents is hard to build. The work is in doing the same
# things eight times: sessions, memories, traces, tokens and roles. Lesson 12 got those from one server, and a row
# for each run is easy to audit and takes little space. You must still turn `user_isolation` on, and choose a policy on
# history. The part that grants access is one approved action, so a saved pause and a key are enough, as the
# hardened worker showed. If it grows into a long chain of steps, give it safe points, and drill it again.
#
# ## Your own product
#
# Now replace the two parts below with the parts of something that you build, or plan to build. Give each a name and
# its needs, from the first column of the guide's table. **Before you run it:** which of your parts could keep
# nothing?

# %%
my_product = {
    "Chat with a customer": ["many turns"],
    "Send a receipt": ["self-contained", "side effects"],
}
plan(my_product, results)

# %% [markdown]
# Compare each row with what you have today. If a part keeps more state than its row says, ask what reads that
# state. Each rule under "You add" that your code lacks is a failure to test for. `statelab.drill("your command")`
# runs the six drills on a worker of your own, in any language. The protocol is in `docs/drills.md`, in statelab's
# repository.
#
# ## What to remember
#
# Most of the failures in this course were failures of state, and none of them needed a better model.
#
# | The failure | The rule | Lessons |
# |---|---|---|
# | Nobody added persistence, or two workers disagreed | Stateless workers, and durable shared state | 04, 09, 13 |
# | One user's words reached another's prompt | Explicit thread ids, built from the login | 09, 11, 12 |
# | A turn vanished | One turn at a time, or storage that only appends | 09, 11 |
# | A retried tool paid twice | Clear replay rules, and an idempotency key built from the order id | 08 |
# | The agent forgot the user, or the bill kept growing | A limit on requests, and a test of what is kept | 05, 06, 07 |
# | A simple route had more steps and state than it needed | The least state that meets the need, part by part | this one |
#
# A framework decides what is saved and when. You must decide whose state it is, in what order it changes and what may be
# repeated. Then test those decisions with the drills.
#
# **Next:** [15 · Capstone: the broken desk](15_capstone.ipynb), where you are given a broken desk, and find out
# what is wrong with it.
#
# ## Going deeper
#
# **More is written than stored.** Our AI SDK desk replaces its whole row on every turn. What it holds grows in a straight line,
# but what it has written is the sum of that line, which grows with the square of the turns. A row for each message
# would avoid that.

# %%
row = turns.query("worker == 'ai-sdk'")["stored_bytes"]
print(f"Held after 40 turns: {row.iloc[-1]:,} bytes. Written in total: {row.sum():,}.")

# %% [markdown]
# **The size on disk is different.** Postgres compresses large values, and a history that repeats itself may compress well. It also
# adds indexes, and keeps old versions of rows until `VACUUM` removes them. For a forecast of disk, use `pg_total_relation_size` on a
# realistic load.
#
# **What the grid leaves out.** It tests three libraries in workers that we wrote, and not the servers that their
# makers offer. LangChain's documentation says that its Agent Server queues a second turn on a busy thread by
# default. The AI SDK's documentation suggests durable runtimes outside the `ai` package. The grid also does not judge streaming,
# tooling or the quality of an answer.
#
# **Agno can save within a run.** According to its documentation on
# [crash recovery](https://docs.agno.com/examples/agents/checkpointing/crash-recovery), the default, which our workers
# use, saves when a run pauses or ends, and `Agent(checkpoint="tool-batch")` also saves after each round of tool calls.
# That makes it more like LangGraph for long tool loops. A payment still comes before the save that records it, so keep
# the key.
#
# **A fourth place for state.** The provider can keep the conversation too, as in lesson 10. That shrinks what you send over
# the network, and not what the model reads. You still have to keep an id for each chat, and know whose it is.
#
# **Read more.** LangGraph's [durable execution](https://docs.langchain.com/oss/python/langgraph/durable-execution) and
# [double texting](https://docs.langchain.com/langsmith/double-texting), Agno's
# [sessions](https://docs.agno.com/sessions/overview), and the AI SDK's
# [message persistence](https://ai-sdk.dev/docs/ai-sdk-ui/chatbot-message-persistence) and
# [durability](https://ai-sdk.dev/docs/agents/durability).
