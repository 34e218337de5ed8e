# %% [markdown]
# # 16 · What does a long agent run really cost?
#
# A team gives its coding agent one task, and the agent makes a hundred tool calls. Every request holds all the
# earlier results, so the team trims the history to save money. The requests get smaller, and the bill gets larger.
#
# [Lesson 07](07_strategy_lab.ipynb) compared totals for a chat. Here you look at a long run one request at a time. By the
# end you can see where a run misses the cache, choose between clearing, offloading and compacting, write a strategy that
# keeps the cache, and price a Claude Code or Codex log of your own. This lesson needs nothing from lessons 08 to 15.
#
# ## One task, a hundred tool calls
#
# In the sample, an agent fixes the rounding of refunds in a small Python project. It searches, reads, edits and runs
# tests. **The sample is model-written, and its prices are modelled:** no provider billed this run. Later you will see
# the same comparison on real runs. Here is the task. Notice the two rules at its end.

# %%
import pandas as pd

import statelab

run = statelab.load("one-long-task")[0]
print(run.messages[1]["content"])

# %% [markdown]
# The user says nothing more, so the whole run is one turn. Lesson 06's advice, to cut between turns, cannot help here.
# Most of the history is tool results, and their sizes are very uneven.

# %%
tools = [call["function"]["name"] for m in run.messages for call in m.get("tool_calls", [])]
sizes = pd.Series([len(m["content"]) for m in run.messages if m["role"] == "tool"], index=tools)
sizes.groupby(level=0).agg(calls="count", median_characters="median", largest="max").astype(int)

# %% [markdown]
# ## Does trimming save money?
#
# We use typical prices, in dollars for a million tokens. A token costs 0.20 to read from the prefix cache. A token that
# is not cached costs 2.50: the plain price of 2, and a **write charge** of 0.50 for storing it. Replies cost 10.
#
# `trim:8000` sends the task and the newest messages, within 8,000 tokens. The system prompt, of 358 tokens, is sent on top of that budget.
#
# **Before you run it:** trimming sends less than half as many tokens as `full`. What share of the bill does it save?

# %%
trimmed = statelab.compare(run, ["full", "trim:8000"], name="long run, trimmed").set_index("strategy")
trimmed[["calls", "tokens_peak", "tokens_sent", "tokens_cached", "bill"]].round(2)

# %% [markdown]
# Trimming saves nothing: it raises the sample's bill from \$0.45 to \$0.80.
#
# Look also at `full`. Its largest request has 27,716 tokens, but it sends 1.6 million in all, because each of the 101
# model calls sends the history again. Nearly all of those tokens are cached.
#
# ## Where each request misses the cache
#
# In this figure each bar is one request. Its pale part is the beginning that it shares with the request before. Its dark part
# costs 12.5 times as much for each token. A triangle marks a *changed* request: one that drops or alters a message
# that the request before had sent.

# %%
from aids.cache_figure import plot_cache

plot_cache(run, "full", "trim:8000")

# %% [markdown]
# Under `full`, only the newest call and its result are dark. Each token is paid for once at the high price.
#
# Trim is the same until the history passes its budget. After that, making room means dropping the oldest message after the
# task. The cache matches only up to the first difference, so everything after the task is paid for again. Between the dark
# bars are calls at which the new messages still fitted, because the last drop had freed enough room.
#
# **Every token after a change is paid for again.** Trim's bars are shorter, but its dark area is eight times as large.
#
# ### Exercise 1: find the first difference
#
# Write `shared_start(previous, request)`. Both are lists of messages, which are dicts. Return how many messages of
# `request` the cache can serve, if it holds only `previous`. Either list may be the longer one, and `previous` may be empty.


# %% exercise="shared-start"
def shared_start(previous, request):
    raise NotImplementedError


# %% solution="shared-start"
def shared_start(previous, request):
    count = 0
    while count < min(len(previous), len(request)) and previous[count] == request[count]:
        count += 1
    return count


# %%
statelab.exercise("shared-start").check(shared_start)

# %% [markdown]
# ## Clear, offload or compact
#
# There are three other common ways to shorten a history. They differ in *when* they change a message.
#
# | Way | Spec | What it does | When it changes a message |
# |---|---|---|---|
# | Clear | `mask:N` | Replaces all but the newest N results with `[cleared]` | N results after it arrived |
# | Offload | `offload:500` | Replaces each result of over 500 tokens with a preview | Before it is first sent |
# | Compact | `compact:8000` | Replaces the older messages with a note of quotes from them | When the history passes 8,000 tokens |
#
# This is the end of a preview. The model also gets a `read_result` tool, with which it can read the rest.

# %%
offloaded, _ = statelab.apply("offload:500", run.messages)
print("…", next(m["content"] for m in offloaded if "read_result" in (m["content"] or ""))[-220:])

# %% [markdown]
# **Before you run it:** which of the three ways never changes a message that it has already sent? And does `mask:10`,
# which clears less than `mask:3`, cost more or less than sending everything?

# %%
plot_cache(run, "mask:3", "mask:10", "offload:500", "compact:8000")

# %% [markdown]
# Offloading is the only way that never changes a message after sending it. In the sample, `mask:10` costs \$0.70, which
# is more than the \$0.45 of sending everything.
#
# - **Clearing misses the cache at nearly every call.** The miss starts at the result that was just cleared. So `mask:3`
#   pays the high price for three results each time, and `mask:10` for ten.
# - **Offloading keeps the cache,** but it sets no limit, and the requests go on growing. Each time the model reads a result
#   back, that is one more model call. The bill adds such a call when the agent uses a value that the preview left out.
# - **Compacting misses the cache rarely.** It cuts far below its budget, so many calls fit before the next cut. Our note
#   is free, because no model writes it. A summary by a model would add a call at each cut.
#
# ### Exercise 2: when does a cut pay for itself?
#
# A cut costs money once, and saves a little at every later call. A request has `before` tokens, all cached. You can cut
# it to a smaller number, `after`. At the call that cuts, each of those costs the price `write`. At later calls they are
# cached. A cached token always costs the price `read`. Ignore new messages, which cost the same either way.
#
# Write `calls_to_repay(before, after, read, write)`. Return the smallest number of calls for which cutting costs less in total than not
# cutting. Count the call that cuts. For example, `calls_to_repay(8000, 2000, 0.2, 2.5)` is 4.


# %% exercise="cut-pays-back"
def calls_to_repay(before, after, read, write):
    raise NotImplementedError


# %% solution="cut-pays-back"
def calls_to_repay(before, after, read, write):
    calls = 1
    while after * write + (calls - 1) * after * read >= calls * before * read:
        calls += 1
    return calls


# %%
statelab.exercise("cut-pays-back").check(calls_to_repay)

# %% [markdown]
# ## What each one forgets
#
# As in lesson 07, `kept` counts the values that a tool call needed, such as paths and names, which were still in its request.
# `offloaded` counts those that the model could read back. `rules_kept` counts each rule once in each request,
# so two rules in 101 requests make 202.
#
# We add two strategies.
# `langchain-trim` is LangChain's `trim_messages`. `mask:0` is a junk control: it clears every result before the model
# has read it, so no agent could work with it.
#
# **Before you run it:** what share of the needed values does `mask:0` keep?

# %%
ways = ["full", "trim:8000", "mask:3", "offload:500", "compact:8000"]
scores = statelab.compare(run, [*ways, "langchain-trim:8000", "mask:0"], name="long run")
scores.set_index("strategy")[["bill", "probes", "kept", "offloaded", "rules_kept", "no_request"]].round(2)

# %% [markdown]
# The junk control, `mask:0`, keeps 106 of the sample's 163 values, about two thirds, and it has the smallest bill. Most names also appear in the task, or in the agent's own
# earlier calls. **On a coding run, a high `kept` is weak evidence.** Use it to find losses, and not to prove that a strategy is safe.
#
# One loss is serious. The task is the oldest message, so `trim_messages` drops it first. As `no_request` shows, 76 of its 101 requests have no
# task, and so they have neither of the user's rules. The other strategies always send the task.
#
# A second loss is easy to miss. Near its end, the agent checks an earlier settlement, `stl-0312-m9`. Only early tool
# results gave that name. Which strategies have lost it by then?

# %%
print(*statelab.lost("long run").query("fact == 'stl-0312-m9'")["strategy"], sep=", ")

# %% [markdown]
# Trimming, clearing and compacting have all lost the settlement's name. A live agent would have to look for it again, and no bill here
# includes those calls.
#
# `kept` also never asks whether the agent still knew what a file says. So here is a harder test. An edit has to quote the
# lines that it replaces. For how many of the sample's edits were those lines in the request?

# %%
from aids.long_runs import edits_in_view

in_view = {way: edits_in_view(run, way) for way in [*ways, "mask:0"]}
pd.Series(in_view).to_frame("edits with their lines in view")

# %% [markdown]
# With everything sent, all 30 edits have their lines in view. `mask:0` has 6, so this test does expose the junk. Offloading has all 30,
# because the sample's files are small. Compacting has only 21, fewer than trimming's 26, because a deep cut drops files that the agent has
# just read. `mask:3` has 16, the fewest of the real strategies: a file is cleared three results after the agent reads it.
# A live agent would read those files again, so clearing and compacting would save less than their bills here suggest.
#
# ## What real runs show
#
# One model-written run can show how the cache works, but it cannot rank strategies. These figures are for 25 real
# coding runs on SWE-bench tasks, with 1,075 model calls. No strategy was tuned on them. They come from
# `docs/strategies.md`, in statelab's repository.
#
# | Strategy | Bill | Kept |
# |---|--:|--:|
# | `full` | \$12.50 | 100.0% |
# | `trim:8000` | \$12.62 | 92.9% |
# | `mask:3` | \$12.18 | 99.1% |
# | `offload:500` | \$11.25 | 99.1% |
# | `compact:8000` | \$8.59 | 96.1% |
# | `mask:0`, the junk control | \$9.59 | 95.5% |
#
# **In the sample, each of these bills is further from that of `full`.** On the real runs, trimming costs about the same as sending everything, clearing saves
# almost nothing, and compacting saves about a third. Those runs are shorter, and the provider's cache sometimes missed when it could have
# matched. The junk control scores almost as well as compacting there. Of the 113 values that only a tool result held,
# `compact:8000` loses 9, `trim:8000` 7 and `mask:3` 22.
#
# **Can you trust a modelled bill?** `docs/comparing.md` checks it on 50 real runs, for which the provider charged \$22.36. Fitted to the provider's token
# counts for half of the runs, it predicts the other half's total within 3%, and the median run within 7%. Without those counts it says \$14.10,
# which is far too low. So without such counts, as in the sample, trust ratios more than dollars. The check covers only the requests that were really sent.
# It cannot show what an agent would have done with a shorter history.
#
# ## When trimming does save money
#
# So far the cache has always been there. Here are three other cases. Some providers have no discount for a cache. Some have no
# write charge. And a cache expires, here after five minutes, while the agent waits for slow tests or for your approval.
# `with_pauses(run, 5)` adds such a wait after every fifth model call.
#
# **Before you run it:** in which of these cases is trimming cheaper than sending everything?

# %%
from aids.long_runs import with_pauses


def priced(conversation, **prices):
    return statelab.compare(conversation, ways, name="long run, priced", **prices).set_index("strategy")


# %%
usual = priced(run)
write_charge = 0.50 * (usual["tokens_sent"] - usual["tokens_cached"]) / 1_000_000
cases = {
    "as before": usual["bill"],
    "no cache": priced(run, cache_discount=0)["bill"],
    "no write charge": usual["bill"] - write_charge,
    "often expires": priced(with_pauses(run, 5))["bill"],
}
pd.DataFrame(cases).round(2)

# %% [markdown]
# In the sample, trimming is cheaper than sending everything when there is no cache, and when the cache often expires.
#
# - **With no cache,** only size matters. `full` costs \$3.40, trimming halves that, and `mask:3` is the cheapest.
# - **With no write charge,** a miss costs less. `mask:3` becomes cheaper than offloading, but trimming still costs more than `full`.
# - **When the cache expires,** the whole request is paid for again, so the largest requests suffer most. `full` rises to \$1.23.
#
# The figure below shows a pause after every 20 calls. Each pause costs more than the one before.

# %%
plot_cache(with_pauses(run, 20), "full")

# %% [markdown]
# Now choose the strategy and the pauses yourself.

# %%
from aids.widgets import explore, slider


def try_it(strategy, every):
    return plot_cache(with_pauses(run, every), "full", strategy)


choices = ["trim:4000", "trim:8000", "trim:16000", "mask:3", "mask:10", "offload:500"]
choices += ["compact:4000", "compact:8000", "compact:16000", "offload:500+compact:8000"]
pauses = slider("calls between pauses", [("no pause", 0), *((str(n), n) for n in [20, 10, 5, 2, 1])], 0)
explore(try_it, strategy=slider("strategy", choices, "trim:8000"), every=pauses)

# %% [markdown]
# 1. With no pause, try all three budgets for trim. Is any of them cheaper than `full`?
# 2. Choose `trim:8000`. How often must the cache expire before trimming saves money?
# 3. Choose `offload:500+compact:8000`. Why does it cut less often than `compact:8000`?
# 4. Put a pause after every call. Why does `full` now cost more than the \$3.40 that it cost with no cache?
#
# <details><summary>Answers</summary>
#
# 1. No. From the smallest budget to the largest, they cost \$0.62, \$0.80 and \$0.96, against \$0.45.
# 2. On this slider, after every 5 calls, or more often. With a pause after every 10, trimming still costs \$0.91, against \$0.86.
# 3. Previews are smaller than the results, so the history takes longer to reach the budget. It cuts 2 times instead of 3.
# 4. Every request pays the write charge, and the cache expires before anything is read from it. So `full` costs \$4.24.
#
# </details>
#
# ### Exercise 3: clear results, and keep the cache
#
# `mask` misses the cache because it clears one result at every call. Write a strategy, `in_batches(history)`, that clears
# several at a time. `history` is a list of dicts, and a tool result has `message["role"] == "tool"`. Return the messages to send.
#
# - Send every message, in order. Change only the `"content"` of tool results.
# - A result is either whole or cleared. A cleared one has a text of under 100 characters, such as `"[cleared]"`.
# - The newest 3 results are always whole, and no request has more than 15 whole results.
# - Over a run, there is at most one changed request for every 8 results.
#
# The checker uses other runs, in which a reply may make several tool calls, and the user may write again.


# %% exercise="clear-in-batches"
def in_batches(history):
    raise NotImplementedError


# %% solution="clear-in-batches"
def in_batches(history):
    results = [at for at, message in enumerate(history) if message["role"] == "tool"]
    old = results[: max(0, len(results) - 3) // 10 * 10]
    return [{**m, "content": "[cleared]"} if at in old else m for at, m in enumerate(history)]


# %%
statelab.exercise("clear-in-batches").check(in_batches)

# %% [markdown]
# When it passes, run `plot_cache(run, "mask:3", in_batches)` in a new cell, and then `edits_in_view(run, in_batches)`.
# Our solution costs \$0.23, against \$0.32 for `mask:3`. But it too has only 16 of the 30 edits in view, and yours may be similar.
# Clearing several results at a time keeps the cache. It still clears files that the agent needs later.
#
# ## Your own run
#
# Coding agents keep a log of each session on your computer:
#
# | Agent | Its logs |
# |---|---|
# | Claude Code | `~/.claude/projects/PROJECT/SESSION.jsonl` |
# | Codex | `~/.codex/sessions/YEAR/MONTH/DAY/rollout-….jsonl` |
#
# Choose a large one, put its path in `MY_LOG` (with `/`, also on Windows), and run the two cells below. If JupyterLab runs on another computer, upload the
# file first. statelab reads only the file that you name, and sends it nowhere. While `MY_LOG` is `None`, the cells use the sample.
# A warning that reasoning was left out is normal.

# %%
from aids.long_runs import against_full

MY_LOG = None  # for example "~/.claude/projects/my-project/1234.jsonl"
MY_BUDGET = 8000  # tokens; for a session of several hours, try 50000

source = MY_LOG or "one-long-task"
mine = max(statelab.load(source), key=lambda conversation: len(conversation.messages))
specs = ["full", f"trim:{MY_BUDGET}", "mask:3", "offload:500", f"compact:{MY_BUDGET}"]
my_table = statelab.compare(mine, specs, name="my long run")
print(source, against_full(my_table), my_table["assumed"].iloc[0], sep="\n\n")

# %% [markdown]
# The last paragraph of the output says what the bill assumes. Where a log has the model's name, the times and the provider's token counts,
# the bill uses them. These are prices by the token, which a subscription does not charge. If your agent compacted its own
# history, "sending everything" is more than it really sent.
#
# `statelab.report` prices what was really sent. It writes one page, which shows where the money went, the tool results that cost
# most, and any faults that it finds. Open the file from JupyterLab's file browser. **The page holds the text of the run,**
# so read it before you share it.

# %%
statelab.report(source, "long-run.html").name

# %% [markdown]
# The page also recommends a strategy. It takes its budgets from the run's own size, so they differ from ours. For the sample it says
# "Use compact:14000", which saves a third and loses 3 of the 163 values. Smaller budgets lose too much.
# It tries offloading only if a result has over 4,000 tokens, and the sample has none. To compare our
# strategies instead, add `strategies=specs`.
#
# ## What to remember
#
# - A long run sends its history at every call. With a cache, changing a message means paying again for all that follows it.
# - Trimming and clearing change the history a little at many calls, and can cost more than sending everything.
# - Shorten a result before it is first sent, or cut rarely and deeply. Always send the task.
# - With no cache, or one that often expires, smaller requests are cheaper again. Use your provider's prices and your own pauses.
# - On a coding run, junk can score well on `kept`. Try a strategy on your real agent before you rely on it.
#
# **Next:** [08 · Pauses, crashes and replay](08_crashes_and_replay.ipynb), where a worker dies in the middle of a refund.
#
# ## Going deeper
#
# **Money is not the only limit.** A run that outgrows the model's context window must be shortened, whatever that costs.
#
# **A tighter budget is not always cheaper.** On the real runs, `compact:4000` costs \$10.35, and `compact:8000` \$8.59. That provider does not cache
# a request of under 4,096 tokens.
#
# **What the figures leave out.** The bars show messages only. Tool definitions, replies and reads of offloaded results are in the bill, and not in the bars.
#
# **Real runs.** `statelab.load("swe-bench")` downloads the 50 real coding runs.
#
# **Read on.** Prompt caching at [OpenAI](https://developers.openai.com/api/docs/guides/prompt-caching) and at
# [Anthropic](https://platform.claude.com/docs/en/build-with-claude/prompt-caching).
