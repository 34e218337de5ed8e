# %% [markdown]
# # 07 · The strategy lab
#
# The desk's team cut its requests to a fraction of their size, and waited for the bill to follow. It went up. They
# had measured tokens, and their provider charges less for the tokens that it has just seen.
#
# In [lesson 06](06_summarization.ipynb) each experiment took an agent and a full run. Here you try a dozen at once
# on a transcript, with no agent and no model. By the end you can tell a good score from a flattering one, choose a
# strategy for your own conversations, write one of your own, and put it into an agent knowing what it will send.
#
# ## Bring a transcript
#
# To use your own, put its path in the `load` line and run the whole lesson again. `load` recognises OpenAI,
# Anthropic, LangChain, Agno and AI SDK messages, ChatGPT and Claude exports, ShareGPT and CSV, as well as
# checkpointers and recorded runs. It returns a list, and we take the first. "In the sample" means Alice's ticket
# about order ORD-9001; your figures will differ, and a chat that fits every budget makes the strategies tie.

# %%
import statelab

conversation = statelab.load("long-ticket")[0]  # or statelab.load("my-chat.json")[0]
conversation

# %% [markdown]
# ## Cost against facts kept
#
# A **strategy** chooses what to send, given the history. It changes the request and leaves the messages in state
# alone. Each built-in one is named by a short string, a *spec*:
#
# | Spec | Sends |
# |---|---|
# | `full` | everything |
# | `mask:N` | everything, with all but the last N tool results cleared (lesson 06's *clear*) |
# | `trim:T` | the newest messages, within T tokens |
# | `summary:T` | a rolling summary and the newest messages, within T tokens |
# | `ledger:T` | sentences and records quoted from the older messages, and the newest, within T tokens |
# | `compact:T` | everything until T is passed, then a short note and the newest messages, which grow again |
#
# Each assistant message in a transcript was one model call. `compare` stops at every one, asks the strategy what it
# would have sent, counts the tokens, and looks for the facts that were needed there. The system prompt is always
# sent, and is outside the budget. One budget can flatter a strategy, so we sweep three.
#
# **Before you run it:** given 1,000 tokens each, which of the last four keeps the most?

# %%
sweep = [f"{name}:{size}" for name in ["trim", "summary", "ledger", "compact"] for size in [1000, 2000, 4000]]
table = statelab.compare(conversation, ["full", "mask:3", *sweep], name="sweep")
scores = table.set_index("strategy")
scores[["kept", "probes", "tokens_sent", "tokens_overhead", "no_request", "invalid"]]

# %% [markdown]
# `kept` is how many of the `probes`, the facts that are needed later, were in the request that needed them.
# `tokens_overhead` is the summarizer's own reading and writing; as in lesson 06, it is the offline one. The last two
# columns must be 0. `no_request` counts requests without the user's latest message, and `invalid` those that a
# provider would refuse, such as one with an orphaned tool result.
#
# In the figure, up and to the left is better. A ring marks a point that nothing else beats on both counts.

# %%
statelab.plot_tradeoff(table)

# %% [markdown]
# In the sample the ledger keeps the most: *what* you send matters more than how much. With 1,000 tokens trim keeps 2 facts
# of 12. The ledger keeps all 12, for a tenth of the tokens of `full`.
#
# Do not take that ranking home. Twelve is a small number, and the ledger was developed with this sample in view.
# Above all, you have not yet tested the score.
#
# ## Try to win with junk
#
# The simplest score asks whether each needed value is somewhere in the request. statelab's `kept` once did just that.
# Before you trust any score, see how well something useless does on it. This strategy sends only the words that have a digit in
# them, sorted, and the user's last message.

# %%
import re


def bare_list(history):
    ids = sorted(set(re.findall(r"[\w-]*\d[\w-]*", str(history))))
    asked = [message for message in history if message["role"] == "user"][-1:]
    return [{"role": "user", "content": " ".join(ids)}, *asked]


print("…", bare_list(conversation.messages)[0]["content"][-600:-400], "…")

# %% [markdown]
# Nobody could refund the right item from that. We score it on the messages alone, without the sample's 12 marked facts, as
# your own file would be scored. The probes are then the values that later tool calls took from the history.
#
# **Before you run it:** will the list beat trim?

# %%
junk = statelab.compare(conversation.messages, ["full", "trim:2000", "ledger:2000", bare_list], name="junk")
junk.set_index("strategy")[["probes", "visible", "kept", "links", "linked", "rules", "rules_kept"]]

# %% [markdown]
# The list wins easily on `visible`, the simple score. In the sample it has 34 of 37 values, against trim's 18, and it even beats the
# ledger. The other columns ask what a model needs in order to *use* a value.
#
# | Column | Asks | In the sample, the list has |
# |---|---|---|
# | `kept` | Does the request still say what the value is, by its sentence, its record or its key? | 1 of 37 |
# | `linked` | Where the dialogue picked one of several ("the card ending 7447"), does the request say which id that is? | 0 of 6 |
# | `rules_kept` | Are the user's rules and corrections there, word for word? Each counts at every later call. | 6 of 286 |
#
# The ledger is not perfect here either: it keeps 30 of the 37, and links 3 of the 6. **A score that junk can win is no score.**
# When you build an evaluation of your own, put a junk control in it.
#
# ## What was lost, and where
#
# A count treats every fact alike, and Alice does not. `lost` has a row for each fact or rule that a strategy failed to keep,
# with the turn that needed it. Here are three strategies from the first table that come close to one another.

# %%
losses = statelab.lost("sweep").query("kind != 'rule'")
close = losses[losses["strategy"].isin(["mask:3", "summary:4000", "compact:4000"])]
close.groupby(["turn", "fact"])["strategy"].agg(", ".join).to_frame("lost by")

# %% [markdown]
# In the sample all three have lost, by turn 101, the name of the supervisor who must approve the refund. It came
# from a tool, and Alice never repeated it. If that is the fact your desk cannot do without, 10 out of 12 is a
# failure. (An empty table means that nothing was lost.) In a recorded run, `statelab.diagnose` reports such a loss
# as `lost-fact`. The fix is a strategy that carries the fact past the cut, or lesson 06's state field.
#
# ## Prefix caching turns the ranking over
#
# Many providers keep their work on a request for a short time. If the next request *begins* with the same tokens,
# that beginning is charged at a discount. The match ends at the first difference, and all that follows is full
# price, however familiar it is.
#
# | Strategy | One request | The next | Cached |
# |---|---|---|---|
# | full | system, A, B, C | **system, A, B, C**, D, E | all but the new messages |
# | trim | system, A, B, C | **system**, C, D, E | the system prompt |
# | ledger | system, note, C | **system**, new note, E | the system prompt |
# | compact | system, note, C | **system, note, C**, D, E | all but the new messages, except at a cut |
#
# `tokens_cached` counts the leading messages that each request shares with the one before. `tokens_billed` is
# `tokens_sent + tokens_overhead - discount * tokens_cached`, where the discount is 0.9. That is the ideal. A real cache ignores
# short requests, and may charge extra to store a long one. `bill`, in dollars, counts those too, and the replies.

# %%
print(table["assumed"].iloc[0])

# %% [markdown]
# **Before you run it:** in the sample `full` sends ten times as much as `ledger:1000`. Which has the smaller bill?

# %%
rivals = scores.loc[
    ["full", "mask:3", "trim:4000", "summary:4000", "ledger:1000", "ledger:2000", "compact:4000"]
]
rivals[["kept", "tokens_sent", "tokens_cached", "tokens_billed", "bill"]].sort_values("bill").round(2)

# %%
statelab.plot_tradeoff(table, cached=True)

# %% [markdown]
# Sending everything is the cheaper of the two. In the sample `full` costs \$0.38 and `ledger:1000` \$0.40, and both keep every
# fact. The ledger rewrites its first message on nearly every call, so it gets almost no discount, and pays to store
# requests that are never read again. By `tokens_billed` alone, it would have seemed to win.
#
# `trim:4000` is the opening story: a third of the tokens, a larger bill, and 4 facts of 12. `compact:4000` has the same budget,
# but it cuts rarely and deeply, so its requests hold still in between. It keeps 9 facts for \$0.18, under half the bill of `full`.
#
# So with a cache, send everything for as long as it fits and you can afford it, and then compact. The ledger is for a
# hard, small limit, as a local model has.
#
# **This bill is an estimate.** The sample has no times, so its cache never expires; a real one does, while Alice is at lunch. Pass
# `model="gpt-5-mini"` or another name for real prices. If your transcript has the provider's token counts, the bill is calibrated on them.
#
# ### Exercise 1: where does the ranking turn?
#
# Discounts differ between providers. Write `break_even(a, b)`, which takes two rows, such as `scores.loc["full"]`
# and `scores.loc["ledger:2000"]`, and returns the discount at which their `tokens_billed` are equal. Return `None` if no
# single discount between 0 and 1 does that.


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
# - **Sentences are whole.** Cutting one down to its values would turn "Do not refund ORD-1111" into "refund: ORD-1111".
# - **A correction stands beside what it corrects,** as Alice's two addresses do.
# - **A tool's words are marked as the tool's,** so a web page cannot pass for the customer.
# - **There is noise.** "CHAIRS." and the aunt's cruise take up room. Patterns cannot tell a fact from a remark.
#
# **Kept still does not mean used.** A replay cannot show what a model would have done with the request. Use it
# to rule strategies out, then try the survivors on your real model. One small model that we tried, SmolLM2-1.7B, did no
# better from a ledger than from trimming, though the ledger had kept far more: it often read the wrong row.
#
# ## Write a strategy in ten lines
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
# **Before you run it:** which facts must it lose? And will the cache like it?

# %%
mine = statelab.compare(conversation, [customer_first], name="mine").set_index("strategy")
print("Lost:", ", ".join(statelab.lost("mine")["fact"]) or "nothing")
mine[["kept", "probes", "tokens_sent", "tokens_cached", "bill", "invalid"]].round(2)

# %% [markdown]
# In the sample it keeps 8 of 12, and loses the four that Alice did not type herself. Its older part only ever grows
# at the end, so most of it is cached, and the bill is well under that of `full`. It has no
# ceiling, though, and a customer who pastes a log will be paid for on every later call.
#
# ### One line that defeats the cache
#
# You need no strategy to lose the discount. Many system prompts end by telling the model the time. Here are two
# ways to send the whole history and a clock, which moves on a minute with each message.
#
# **Before you run it:** both send exactly the same tokens. How far apart are their bills?


# %%
def clock(history):
    return {"role": "system", "content": f"The time is {9 + len(history) // 60}:{len(history) % 60:02}."}


def time_first(history):
    return [clock(history), *history]


def time_last(history):
    return [*history, clock(history)]


clocks = statelab.compare(conversation, [time_first, time_last], name="clocks").set_index("strategy")
clocks[["tokens_sent", "tokens_cached", "bill"]].round(2)

# %% [markdown]
# In the sample, one bill is nearly ten times the other. With the time at the top, each request differs from the last before the history
# has begun, so all of the history is full price. **Put what changes last**, or make it change rarely: the date is
# often enough. In a recorded run, `statelab.diagnose` reports a beginning that keeps moving as `unstable-prefix`.
#
# ## Put it into a real agent
#
# So far `customer_first`'s score is a prediction. Now the very same function goes into `create_agent`, which plays
# the conversation turn by turn, with tools and a checkpointer. The recorder counts what really reaches the model.
#
# **Before you run it:** how far off will the prediction be?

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
# In the sample, not by one token: the function that you measured is the function that you ship. (Your own file may
# differ a little, for instance if LangChain spaces a tool call's JSON differently.) Neither figure includes the tool
# definitions, which are the same under every strategy.
#
# The match holds because the replies were played back. A live model that has lost a fact would ask for it again,
# or repeat a lookup, and the conversation would take another path. No replay can price that.
#
# ### Exercise 2: a trim that the cache likes
#
# Trim loses its discount whenever its first message moves. Make it move in jumps. Write `in_steps(history)`,
# which sends whole turns and drops the oldest ones four at a time, as soon as that leaves at least four. So turns
# 1 to 7 send everything, turns 8 to 11 start from turn 5, turns 12 to 15 start from turn 9, and so on. A turn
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
# Here is all of it in one place, with `customer_first` among the choices. Give it a file of your own with
# **Upload**, or type the path of a large one. Nothing here makes a paid call. Where a turn has several model calls, the
# **call** slider shows each.

# %%
statelab.strategy_lab(conversation, strategies=["full", "trim", "compact", customer_first])

# %% [markdown]
# 1. Tick **with prefix caching**, and watch which points travel furthest to the left.
# 2. Add `ledger` and `retrieve` (hold Ctrl or ⌘). Look inside `retrieve`, and drag the turn: why does it cache badly?
# 3. Add `in_steps` to the list in the cell, once you have written it. How far does the cache move it, and
#    does it remember any more than trim?
#
# ## A strategy holds no state of its own
#
# Some strategies have work to save: nobody wants to pay for the same summary on every call. They take the full
# form, `(history, memo, tools)`, and return the messages, a memo, and the tokens that they spent themselves.
# `tools.summarize(messages, budget)` gives a summary and its cost. In this form `history` is a read-only sequence,
# and a slice of it is a list.
#
# This one heads every request with a brief of how the ticket began. It ignores the memo, and saves the brief in the
# obvious place, a variable.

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
# Alice's order. One function serves every thread, so what it remembers, it remembers for everyone. A dict keyed by
# thread would stop the leak, but would be empty after a restart and on any other worker.
#
# The **memo** is the right place. It is a dict of plain JSON, empty at first. Whatever the strategy returns is kept
# in the thread's state, checkpointed with the messages, and handed back at that thread's next call.


# %%
def briefed(history, memo, tools):
    cost = 0
    if "brief" not in memo:
        memo["brief"], cost = tools.summarize(history[:1], 50)
    return [{"role": "user", "content": memo["brief"]}, *history], memo, cost


agent = two_customers(briefed)
print("Alice's state:", agent.get_state(thread).values["statelab_memo"])

# %% [markdown]
# Each thread has its own, and any worker that can load the thread can carry on. The built-in strategies work the
# same way: the summary's memo holds its text and how far it reaches, and compact's holds its note.
#
# ### Exercise 3: a rolling summary
#
# Write `rolling(history, memo, tools)`. On the first turn it sends the history as it is. After that it sends one
# user message, holding a summary of all the earlier turns, and then the current turn whole.
#
# Summarize once for each turn, in 100 tokens, and never pay to read a message twice: give `tools.summarize` the
# previous summary, as a user message, and only the messages that it does not yet cover. The checker interleaves two
# customers, whose turns include tool calls, and builds a new agent for every turn.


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
# - A prefix cache rewards a request whose beginning holds still, and can make `full` cheaper than a strategy that
#   sends a tenth as much. `compact` saves money because it cuts rarely.
# - A visible value is not yet a usable one. Try junk on a score, and read a request, before you trust it.
# - A strategy is a function, and the same one serves `compare` and `middleware`.
# - What a strategy must remember goes in the memo, which belongs to the thread.
#
# **Next:** [08 · Pauses, crashes and replay](08_crashes_and_replay.ipynb), where a worker dies in mid-refund. To
# measure an agent that you wrote, start from [your_own_agent](your_own_agent.ipynb).
#
# ## Going deeper
#
# **More than one conversation.** `compare` takes a whole list, so leave off the `[0]` to total every chat in a file.
# For public data, `statelab.load("tau-bench")` fetches runs of tool-using support agents. `docs/strategies.md`, in
# statelab's repository, describes the strategies in full.
#
# **More strategies.** `retrieve:T` sends the older messages that bear on the latest request. `offload:T` replaces each large tool
# result with a preview, and gives the model a tool to read the rest. `"mask:3+compact:8000"` runs one after the other.
#
# **With no framework.** `messages, memo = statelab.apply("compact:8000", messages, memo)` serves any client.
#
# **From a shell.** `statelab compare long-ticket -s full -s ledger:1000` makes a comparison in a terminal. Put your
# file's path in place of `long-ticket`. If you save your function in `mine.py`, add `-s mine.py:customer_first`.
#
# **Whole messages.** `tokens_cached` stops at the first message that differs. A provider that matches token by token
# could also reuse the unchanged opening of that message.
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
