# %% [markdown]
# # 07 · The strategy lab
#
# The desk's team made its requests much smaller, and expected a smaller bill. The bill went up. They had counted
# tokens, but their provider charges less for the tokens that it has just seen.
#
# In [lesson 06](06_summarization.ipynb) each experiment needed an agent and a full run. Here you try many at once on
# a transcript, with no agent and no model. By the end you can see when a score is misleading, choose a strategy for
# your own conversations, write a new one, and know what it will send in an agent.
#
# ## Bring a transcript
#
# To use your own, put its path in the `load` line and run the whole lesson again. `load` recognises OpenAI,
# Anthropic, LangChain, Agno and AI SDK messages, ChatGPT and Claude exports, ShareGPT and CSV, as well as
# checkpointers and recorded runs. It returns a list, and we take the first. "In the sample" means Alice's ticket
# about order ORD-9001; your numbers will differ.
#
# A **probe** is a fact that a later model call needs. The sample has 12 marked ones, and `data/README.md`
# shows how to mark yours. In a file with none, `compare` finds its own: the values that later tool calls use or, if there
# are no tool calls, the names, numbers and ids that come up again.

# %%
import statelab

conversation = statelab.load("long-ticket")[0]  # or statelab.load("my-chat.json")[0]
conversation

# %% [markdown]
# ## Cost against facts kept
#
# A **strategy** chooses what to send, given the history. It changes the request, and does not change the messages in
# state. Each built-in one is named by a short string, a *spec*. The limit T is its *budget*.
#
# | Spec | Sends |
# |---|---|
# | `full` | everything |
# | `mask:N` | everything, with all but the last N tool results cleared (lesson 06's *clear*) |
# | `trim:T` | the newest messages, within T tokens |
# | `summary:T` | a summary of the older messages, and the newest, within T tokens |
# | `ledger:T` | sentences and records quoted from the older messages, and the newest, within T tokens |
# | `compact:T` | everything until T is passed, then the first user message, a short note and the newest messages, which grow again |
#
# Each assistant message in a transcript was one model call. `compare` stops at every one, asks the strategy what it
# would have sent, counts the tokens, and looks for the facts that were needed there. The system prompt is always
# sent, and is outside the budget. A last user message with no reply had no model call, so it is not scored.
#
# A strategy can look good at one budget only, so we try three. If your chat fits them all, every row is the same: then
# change `sizes` to 100, 200 and 400.
#
# **Before you run it:** given 1,000 tokens each, which of `trim`, `summary`, `ledger` and `compact` keeps the most
# facts?

# %%
small, medium, large = sizes = [1000, 2000, 4000]
sweep = [f"{name}:{size}" for name in ["trim", "summary", "ledger", "compact"] for size in sizes]
table = statelab.compare(conversation, ["full", "mask:3", *sweep], name="sweep")
scores = table.set_index("strategy")
scores[["kept", "probes", "tokens_sent", "tokens_overhead", "no_request", "invalid"]]

# %% [markdown]
# `probes` counts the facts that are needed later, and `kept` those that were in the request that needed them.
# `tokens_overhead` counts what the summarizer read and wrote; as in lesson 06, it is the offline summarizer. The last
# two columns must be 0. `no_request` counts model calls that lack the user's request, which is their latest message, and `invalid` those that a
# provider would refuse, such as one with an orphaned tool result.
#
# In the figure, up and to the left is better. A ring marks a point where no other strategy is both cheaper and as
# good.

# %%
statelab.plot_tradeoff(table)

# %% [markdown]
# In the sample the ledger keeps the most: *what* you send matters more than how much. With 1,000 tokens trim keeps 2 facts
# of 12. The ledger keeps all 12, for a tenth of the tokens of `full`.
#
# Your conversations may give another ranking. Twelve facts are few, and we used this sample while we developed the
# ledger. Also, you have not yet tested the score itself.
#
# ## Try to win with junk
#
# The simplest score asks whether each needed value is somewhere in the request. Before you trust any score, try it on
# **junk**: something that you know is useless. This strategy sends only the words that have a digit in them, sorted,
# and the user's last message.

# %%
import re


def bare_list(history):
    ids = sorted(set(re.findall(r"[\w-]*\d[\w-]*", str(history))))
    asked = [message for message in history if message["role"] == "user"][-1:]
    return [{"role": "user", "content": " ".join(ids)}, *asked]


print(bare_list(conversation.messages)[0]["content"][-600:][:200], "…")

# %% [markdown]
# Nobody could refund the right item from a list like that. We score it as your own file would be scored: on the messages
# alone, without the sample's 12 marked facts. In the sample, the probes are then the values that later tool calls
# took from the history.
#
# **Before you run it:** will the list get a better score than trim?

# %%
junk = statelab.compare(
    conversation.messages, ["full", f"trim:{medium}", f"ledger:{medium}", bare_list], name="junk"
)
junk.set_index("strategy")[["probes", "visible", "kept", "links", "linked", "rules", "rules_kept"]]

# %% [markdown]
# In the sample, the list beats trim on `visible`, the simple score. It has 34 of 37 values, trim has 18, and even the
# ledger has only 33. The other columns ask what a model needs in order to *use* a value.
#
# | Column | Asks | In the sample, the list has |
# |---|---|---|
# | `kept` | Is the value still in its sentence or record, or beside its key, so that a model knows what it is? | 1 of 37 |
# | `linked` | If the dialogue chose one of several things ("the card ending 7447"), does the request show which id that is? | 0 of 6 |
# | `rules_kept` | Are the user's rules there, word for word? Patterns find them, by words such as "never" and "must", and can miss some. Each rule is counted again at every later call. | 6 of 286 |
#
# The ledger is not perfect here either: it keeps 30 of the 37, and links 3 of the 6. **A score that junk can win
# tells you nothing.** When you build an evaluation of your own, always score some junk too.
#
# ## What was lost, and where
#
# In a count every fact is equal, but some facts matter more to Alice. `lost` has a row for each fact or rule that a
# strategy failed to keep, with the turn that needed it. Here are three strategies from the first table that have
# similar scores in the sample.

# %%
losses = statelab.lost("sweep").query("kind != 'rule'")
close = losses[losses["strategy"].isin(["mask:3", f"summary:{large}", f"compact:{large}"])]
close.groupby(["turn", "fact"])["strategy"].agg(", ".join).to_frame("lost by")

# %% [markdown]
# In the sample, by turn 101, all three strategies have lost the name of the supervisor who must approve the refund.
# It came from a tool, and Alice never repeated it. If your desk must have that fact, 10 out of 12 is a failure. (An
# empty table means that nothing was lost.) In a recorded run, `statelab.diagnose` reports such a loss as `lost-fact`.
# The fix is a strategy that keeps the fact when it shortens the history, or a state field as in lesson 06.
#
# ## Prefix caching changes the ranking
#
# Many providers keep their work on a request in a cache for a short time. If the next request *begins* with the same
# tokens, that beginning, or **prefix**, is charged at a discount. The match ends at the first difference. All that
# follows is full price, even if the provider has seen it before.
#
# | Strategy | One request | The next | Cached |
# |---|---|---|---|
# | full | system, A, B, C | **system, A, B, C**, D, E | all but the new messages |
# | trim | system, A, B, C | **system**, C, D, E | only the system prompt, each time that it drops a message |
# | ledger | system, note, C | **system**, new note, E | the system prompt |
# | compact | system, note, C | **system, note, C**, D, E | all but the new messages, except at a cut |
#
# `tokens_cached` counts the tokens of the first messages that each request shares with the one before.
# `tokens_billed` is `tokens_sent + tokens_overhead - discount * tokens_cached`, where the discount is 0.9. That
# describes a perfect cache. A real one ignores short requests, and the provider may charge extra to write a long one
# to it. `bill` is in dollars, and includes both effects and the replies. The next cell prints what it assumes, with
# prices in dollars.

# %%
print(table["assumed"].iloc[0])

# %% [markdown]
# **Before you run it:** in the sample `full` sends ten times as much as `ledger:1000`. Which has the smaller bill?

# %%
others = [f"{name}:{large}" for name in ["trim", "summary", "compact"]]
rivals = scores.loc[["full", "mask:3", f"ledger:{small}", f"ledger:{medium}", *others]]
rivals[["kept", "tokens_sent", "tokens_cached", "tokens_billed", "bill"]].sort_values("bill").round(4)

# %%
statelab.plot_tradeoff(table, cached=True)

# %% [markdown]
# In the sample, `full` has a smaller bill than `ledger:1000`: about 0.38 dollars against 0.40. Both keep every fact. The
# ledger rewrites its first message on nearly every call, so it gets almost no discount, and pays to cache requests
# that are never read again. By `tokens_billed` alone, it would have seemed to win.
#
# `trim:4000` is what the desk's team tried: a third of the tokens, a larger bill, and 4 facts of 12. `compact:4000`
# has the same budget, but it cuts rarely and removes a lot, so its prefix stays the same between cuts. It keeps 9
# facts for about 0.18 dollars, under half the bill of `full`.
#
# So with a cache, send everything for as long as it fits and you can afford it, and then compact. Use the ledger when
# requests must be small, as for a local model.
#
# **This bill is an estimate.** The sample's messages have no timestamps, so its cache never expires; a real one
# expires while Alice is at lunch. For real prices, give `compare` a model's name, such as `model="gpt-5-mini"`. If
# your transcript has the provider's token counts, they are used to correct the bill.
#
# ### Exercise 1: at which discount does the ranking change?
#
# Discounts differ between providers. Write `break_even(a, b)`, which takes two rows, such as `scores.loc["full"]` and
# `scores.loc["ledger:2000"]`, and returns the *break-even* discount: the one at which the formula for `tokens_billed`
# gives both rows the same result. Return `None` if there is no such discount from 0 to 1, or if every discount gives
# the same result for both. For a break-even of exactly 0 or 1, either answer is accepted.


# %% exercise="cache-break-even"
def break_even(a, b):
    raise NotImplementedError


# %% solution="cache-break-even"
def break_even(a, b):
    extra = a["tokens_sent"] + a["tokens_overhead"] - b["tokens_sent"] - b["tokens_overhead"]
    cached = a["tokens_cached"] - b["tokens_cached"]
    return extra / cached if cached and 0 <= extra / cached <= 1 else None


# %%
statelab.exercise("cache-break-even").check(break_even)

# %% [markdown]
# ## What the ledger really sends
#
# Before you trust a score, read a request. `statelab.middleware` turns any spec into LangChain middleware. We give
# a recorded agent the transcript up to its last user message, and print the first thing that its model was sent
# after the system prompt. (If your chat fits in 500 tokens there is no ledger, and you see its first message.)

# %%
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver

model, thread = statelab.chat_model(script=["Noted."]), {"configurable": {"thread_id": "alice"}}
desk = create_agent(model, middleware=[statelab.middleware("ledger:500")], checkpointer=InMemorySaver())
asked = max(at for at, message in enumerate(conversation.messages) if message["role"] == "user")
statelab.record(desk, name="ledger").invoke({"messages": list(conversation.messages[: asked + 1])}, thread)

request = statelab.requests("ledger")["messages"].iloc[-1]
print(next(message["content"] for message in request if message["role"] not in ("system", "developer")))

# %% [markdown]
# No model wrote this. Patterns choose what to quote, and each line names its source. In the sample:
#
# - **Sentences are whole.** Keeping only the values would change "Do not refund ORD-1111" to "refund: ORD-1111". From
#   a tool's JSON, it keeps a value with its key.
# - **A correction stands beside what it corrects,** as Alice's two addresses do.
# - **A tool's words are marked as the tool's,** so text from a web page does not look like the customer's.
# - **There is noise.** "CHAIRS." and the aunt's cruise use up tokens. Patterns do not know which sentences matter.
#
# **A model may not use a fact that was kept.** `compare` cannot show what a model would have done with the request.
# Use it to reject bad strategies, then try the others on your real model. One small model that we tried,
# SmolLM2-1.7B, did no better from a ledger than from trimming, though the ledger had kept far more: it often read the
# wrong row.
#
# ## Write your own strategy
#
# A strategy is a plain function. It takes the history, a list of OpenAI-format dicts without the system prompt, and
# returns the messages to send. Here is an idea: customers say little, and most of it matters. So keep all of the
# user's words, and the last two turns whole.


# %%
def customer_first(history):
    """All that the user said, and the last two turns in full."""
    turns = [at for at, message in enumerate(history) if message["role"] == "user"]
    if len(turns) <= 2:
        return history
    older, recent = history[: turns[-2]], history[turns[-2] :]
    return [message for message in older if message["role"] == "user"] + recent


# %% [markdown]
# It cuts only where a turn begins, so no tool result loses its call.
#
# **Before you run it:** which facts must it lose? And will much of each request be cached?

# %%
mine = statelab.compare(conversation, [customer_first], name="mine").set_index("strategy")
print("Lost:", ", ".join(statelab.lost("mine")["fact"]) or "nothing")
mine[["kept", "probes", "tokens_sent", "tokens_cached", "bill", "invalid"]].round(4)

# %% [markdown]
# In the sample, `customer_first` keeps 8 facts of 12, and loses the four that Alice did not type herself. Its older
# part only ever grows at the end, so most of it is cached, and the bill is much lower than that of `full`. But it has
# no size limit: if a customer pastes a long log, you pay for it on every later call.
#
# ### One line that loses the discount
#
# You can lose the discount even when you send everything. Many agents put the current time in the system prompt,
# before the history. Here are two ways to send the whole history and a clock, which advances by a minute with each
# message.
#
# **Before you run it:** both send exactly the same tokens. How different are their bills?


# %%
def clock(history):
    return {"role": "system", "content": f"The time is {9 + len(history) // 60}:{len(history) % 60:02}."}


def time_first(history):
    return [clock(history), *history]


def time_last(history):
    return [*history, clock(history)]


clocks = statelab.compare(conversation, [time_first, time_last], name="clocks").set_index("strategy")
clocks[["tokens_sent", "tokens_cached", "bill"]].round(4)

# %% [markdown]
# In the sample, `time_first` costs nearly ten times as much as `time_last`. With the time at the top, each request
# differs from the last before the history has begun, so none of the history gets the discount, and every call pays
# extra to write it to the cache. **Put what changes last**, or make it change rarely: the date is often enough. In a
# recorded run, `statelab.diagnose` reports a prefix that changes often as `unstable-prefix`.
#
# ## Put it into a real agent
#
# So far `customer_first`'s score is a prediction. Now the same function goes into `create_agent`, which plays the
# conversation turn by turn, with tools and a checkpointer. The recorder counts what really reaches the model.
#
# **Before you run it:** by how many tokens will the prediction be wrong?

# %%
play = statelab.playback(conversation)
agent = create_agent(
    play.model,
    play.tools,
    system_prompt=play.system_prompt,
    middleware=[statelab.middleware(customer_first)],
    checkpointer=InMemorySaver(),
)
agent = statelab.record(agent, name="customer first")
for turn in play.turns():
    agent.invoke(turn, thread, durability="exit")

# %%
print(f"predicted {mine['tokens_sent'].iloc[0]:9,}")
print(f"recorded  {statelab.growth('customer first')['sent_tokens'].sum():9,}")

# %% [markdown]
# In the sample, the predicted and the recorded tokens are equal, because `compare` and the agent run the same
# function. (On your own file they may differ a little, for example if LangChain puts other spaces in a tool call's
# JSON.) Neither number includes the tool definitions, which are the same under every strategy.
#
# The prediction also depends on the replies being played back. A live model that has lost a fact would ask for it
# again, or repeat a lookup, and the conversation would take another path. A transcript cannot show that cost.
#
# ### Exercise 2: a trim that keeps the discount
#
# Trim loses its discount whenever its first message changes. Make that happen less often. Write `in_steps(history)`,
# which sends whole turns. Whenever it would send eight turns, it drops the oldest four. So in turns 1 to 7 it sends
# everything, in turns 8 to 11 it starts from turn 5, in turns 12 to 15 it starts from turn 9, and so on. A turn
# begins at a user message, and may hold several model calls.


# %% exercise="trim-in-steps"
def in_steps(history):
    raise NotImplementedError


# %% solution="trim-in-steps"
def in_steps(history):
    turns = [at for at, message in enumerate(history) if message["role"] == "user"]
    dropped = (len(turns) - 4) // 4 * 4
    return history[turns[dropped] :] if dropped > 0 else history


# %%
statelab.exercise("trim-in-steps").check(in_steps)

# %% [markdown]
# ## The lab
#
# The lab shows these comparisons in one widget, with `customer_first` among the choices. Give it a file of your own
# with **Upload**, or type the path of a large one. Nothing here makes a paid call. Where a turn has several model
# calls, the **call** slider shows each.

# %%
statelab.strategy_lab(conversation, strategies=["full", "trim", "compact", customer_first])

# %% [markdown]
# 1. Select **with prefix caching**, and watch which points move furthest to the left. A point that moves to the right
#    pays more for writing to the cache than it saves by reading.
# 2. Add `ledger` and `retrieve` (hold Ctrl or ⌘). Look inside `retrieve`, and drag the turn. How much of the start of
#    the request stays the same? Only that part can be cached.
# 3. Add `in_steps` to the list in the cell, once you have written it. How much does the cache save it, and does it
#    keep more facts than trim?
#
# ## A strategy holds no state of its own
#
# Some strategies must remember their work: nobody wants to pay for the same summary on every call. They take three
# arguments, `(history, memo, tools)`. They return the messages, a memo, and the tokens that they spent themselves in
# this call. `tools.summarize(messages, budget)` returns a summary's text and its cost in tokens. In this form
# `history` is read-only. A slice of it, such as `history[:]`, is an ordinary list.
#
# This strategy starts every request with a *brief*: a short summary of how the ticket began. It ignores the memo, and
# saves the brief in a global variable.

# %%
saved = {}


def leaky(history, memo, tools):
    cost = 0
    if "brief" not in saved:
        saved["brief"], cost = tools.summarize(history[:1], 50)
    return [{"role": "user", "content": saved["brief"]}, *history], memo, cost


# %% [markdown]
# **Before you run it:** Alice writes, then Bob, each on a thread of their own. What is Bob's model sent?


# %%
def two_customers(strategy):
    model = statelab.chat_model(script=["Noted."] * 2)
    agent = create_agent(model, middleware=[statelab.middleware(strategy)], checkpointer=InMemorySaver())
    agent = statelab.record(agent, name="two customers")
    for name, text in {"alice": "Please refund order ORD-9001.", "bob": "My order is ORD-4417."}.items():
        agent.invoke({"messages": [("user", text)]}, {"configurable": {"thread_id": name}})
    print("Sent for Bob:", [m["content"] for m in statelab.requests("two customers")["messages"].iloc[-1]])
    return agent


# %%
agent = two_customers(leaky)

# %% [markdown]
# Bob's model is sent Alice's order number. One function serves every thread, so what it remembers, it remembers for
# everyone. A dict keyed by thread would stop the leak, but would be empty after a restart and on any other worker.
#
# The **memo** is the right place. It is a dict of plain JSON, empty at first. Whatever the strategy returns is kept
# in the thread's state, checkpointed with the messages, and passed to the strategy at that thread's next call.


# %%
def briefed(history, memo, tools):
    cost = 0
    if "brief" not in memo:
        memo["brief"], cost = tools.summarize(history[:1], 50)
    return [{"role": "user", "content": memo["brief"]}, *history], memo, cost


agent = two_customers(briefed)
print("Alice's state:", agent.get_state(thread).values["statelab_memo"])

# %% [markdown]
# Each thread has its own memo, saved with the strategy's name, and any worker that can load the thread can continue
# it. The built-in strategies work the same way: the summary's memo holds its text and which messages it covers, and
# compact's holds its note.
#
# ### Exercise 3: a rolling summary
#
# Write `rolling(history, memo, tools)`. On the first turn it sends the history as it is. After that it sends one
# user message, holding a summary of all the earlier turns, and then the current turn whole.
#
# Summarize once for each turn, with a budget of 100 tokens. A call that writes no summary costs 0. Never pay to read
# a message twice: give `tools.summarize` the previous summary, as a user message, and only the messages that it does
# not yet cover. The checker switches between two customers, whose turns include tool calls, and builds a new agent
# for every turn.


# %% exercise="rolling-memo"
def rolling(history, memo, tools):
    raise NotImplementedError


# %% solution="rolling-memo"
def rolling(history, memo, tools):
    start = max((at for at, message in enumerate(history) if message["role"] == "user"), default=0)
    upto, note, cost = memo.get("upto", 0), memo.get("note", []), 0
    if start > upto:
        text, cost = tools.summarize(note + history[upto:start], 100)
        note = [{"role": "user", "content": text}]
    return note + history[start:], {"upto": start, "note": note}, cost


# %%
statelab.exercise("rolling-memo").check(rolling)

# %% [markdown]
# ## What to remember
#
# - Compare strategies on your own transcripts, over several budgets, and read what each lost as well as how much.
# - A prefix cache rewards a request whose beginning stays the same, and can make `full` cheaper than a strategy that
#   sends a tenth as much. `compact` saves money because it cuts rarely.
# - A value can be in the request and still be unusable. Try junk on a score, and read a request, before you trust it.
# - A strategy is a function, and the same one serves `compare` and `middleware`.
# - What a strategy must remember goes in the memo, which belongs to the thread.
#
# **Next:** [16 · What does a long agent run really cost?](16_long_runs.ipynb), where one task takes a hundred tool
# calls. After it comes [lesson 08](08_crashes_and_replay.ipynb). To measure an agent that you wrote, start from
# [your_own_agent](your_own_agent.ipynb).
#
# ## Going deeper
#
# **More than one conversation.** `compare` takes a whole list, so give it `statelab.load(path)`, without the `[0]`,
# to add up every chat in a file. For public data, `statelab.load("tau-bench")` fetches runs of tool-using support
# agents. `docs/strategies.md`, in statelab's repository, describes the strategies in full.
#
# **More strategies.** `retrieve:T` sends the older messages that are related to the latest request. `offload:T`
# replaces each large tool result with a preview, and gives the model a tool to read the rest. `"mask:3+compact:8000"`
# runs one after the other.
#
# **With no framework.** `messages, memo = statelab.apply("compact:8000", messages, memo)` works with any client.
#
# **From a shell.** `statelab compare long-ticket -s full -s ledger:1000` makes a comparison in JupyterLab's terminal.
# Put your file's path in place of `long-ticket`. If you save your function in `mine.py`, add
# `-s mine.py:customer_first`.
#
# **Whole messages.** `tokens_cached` stops at the first message that differs. A provider that matches token by token
# could also reuse the unchanged start of that message.
#
# **The third form.** A function of `(history, query)` is also given the text of the latest request, which is what
# a retriever needs.
#
# **LangChain's own.** The specs `langchain-trim:T`, `langchain-summary:T` and `langchain-clear:T` run the tools of
# lesson 06 with their defaults, so you can put them in the same table. Watch their `invalid` column. `compare` also takes
# any middleware object.
#
# **Real models, and money.** `compare` takes a chat model as `summarizer=`, an embedding model for retrieval as
# `embeddings=`, and as `ask=` a model that must fill a blank in the next tool call, which tests whether a kept fact is usable.
# It makes no more than `max_calls` calls. `docs/comparing.md` has the results for a small real model, and checks `bill` against real charges.
#
# **Read on.** Prompt caching at [OpenAI](https://developers.openai.com/api/docs/guides/prompt-caching) and at
# [Anthropic](https://platform.claude.com/docs/en/build-with-claude/prompt-caching), and LangChain's guide to
# [custom middleware](https://docs.langchain.com/oss/python/langchain/middleware/custom).
