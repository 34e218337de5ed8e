# %% [markdown]
# # 06 · Summarization effects
#
# Alice's ticket had grown expensive, so someone gave the desk a shorter memory. The bill fell, no error was raised,
# and every reply still looked good. Then the desk asked her, politely, for something she had already told it.
#
# Every way of shortening a history forgets something. In this lesson you play one conversation through a real
# agent five times, and measure what each way saves and what it loses. By the end you can choose among them, set
# up `SummarizationMiddleware`, and avoid the defaults that lose more than they need to.

# %% [markdown]
# ## One conversation, five times
#
# The sample is Alice's ticket about order ORD-9001. To study a conversation of your own, put the path of a JSON file
# of OpenAI-format messages in the `load` line, and run the whole lesson again. Where the text says "in the sample",
# it means this ticket and the offline model, and your numbers will differ.

# %%
import statelab

conversation = statelab.load("long-ticket")[0]
BUDGET = 3000  # tokens of history; lower it if your conversation is too short to reach it
conversation

# %% [markdown]
# A **probe** is a fact that is given at one turn and needed at a later one. We will come back to them.
#
# A fair comparison needs the same conversation each time, so `statelab.playback` supplies a model and tools that
# repeat the transcript, whatever they are sent. The agent and its middleware are real. To keep the runs quick there
# is no checkpointer: the loop passes each turn's messages to the next, as a checkpointer would.

# %%
from langchain.agents import create_agent

play = statelab.playback(conversation)


def play_with(name, *middleware):
    agent = create_agent(play.model, play.tools, system_prompt=play.system_prompt, middleware=middleware)
    agent, messages = statelab.record(agent, name=name), []
    for turn in play.turns():
        messages = agent.invoke({"messages": messages + turn["messages"]})["messages"]
    return messages


# %% [markdown]
# The first run has no limit. It grows as in [lesson 05](05_state_growth.ipynb), and we compare the others with it.

# %%
from aids.summaries import what_was_played

unlimited = play_with("no limit")
print(what_was_played(conversation, unlimited))

# %% [markdown]
# With no limit, every message that was played stays in state. The system prompt is sent with each request, but is
# never kept in state. Playback stops at the transcript's last reply. If your transcript ends on a user's message, the
# cell says so, and no result below includes that message.
#
# ## Three ways to leave things out
#
# **Trim** sends only the newest messages that fit the budget. `trim_messages` picks them, and a `wrap_model_call`
# hook puts them in the request. (The next section shows why the code needs `start_on` and the final `or messages`.)

# %%
from langchain.agents.middleware import before_model, wrap_model_call
from langchain_core.messages import RemoveMessage, trim_messages


def newest(messages):
    return (
        trim_messages(messages, max_tokens=BUDGET, token_counter="approximate", start_on="human") or messages
    )


@wrap_model_call
def trim(request, handler):
    return handler(request.override(messages=newest(request.messages)))


# %% [markdown]
# **Delete** picks the same messages, but from a `before_model` hook, which returns an update to state. A
# `RemoveMessage` tells the reducer to drop the message that has its id.


# %%
@before_model
def delete(state, runtime):
    staying = {message.id for message in newest(state["messages"])}
    return {"messages": [RemoveMessage(id=m.id) for m in state["messages"] if m.id not in staying]}


# %% [markdown]
# **Clear** removes old tool results, which are usually the largest messages. Once the history is over `trigger`
# tokens, all but the last `keep` results are replaced by the word `[cleared]`. What the user and the assistant said
# is not changed.

# %%
from langchain.agents.middleware import ClearToolUsesEdit, ContextEditingMiddleware

clear = ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=BUDGET, keep=3)])

# %% [markdown]
# **Before you run them:** `trim`, `delete` and `clear` all make requests smaller. Which of them make *state* smaller?

# %%
from aids.summaries import what_shrank

states = {
    name: play_with(name, way) for name, way in {"trim": trim, "delete": delete, "clear": clear}.items()
}
print(what_shrank(unlimited, states))

# %%
statelab.plot_growth("no limit", "trim", "delete", "clear", show=["peak", "state"])

# %% [markdown]
# `delete` makes state smaller once the history passes `BUDGET`; `trim` and `clear` never do. In the sample's upper
# panel, `trim` and `delete` are one line, because they send the same requests. In its lower panel, `trim` and `clear`
# have the same line as "no limit": they edit a copy on its way to the model, and the thread keeps everything.
#
# That is the first thing to ask of any strategy. **Change only the request**, and you can choose another strategy
# tomorrow, or show Alice her whole chat, but checkpoints grow as before. **Change state**, and each new checkpoint is
# small, but no later turn can have those messages back.
#
# Notice too that in the sample the requests of `clear` keep growing, far past its trigger. It slows growth but sets
# no upper limit, because the dialogue is never shortened. Where one result fills most of every later request
# (`statelab.diagnose` calls that `oversized-tool-result`), fix the tool first: have it return only the fields that
# the model needs.
#
# ## A cut in the wrong place
#
# Why `start_on="human"`? Here is a small history, at the moment when a tool has just answered.

# %%
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

lookup = [
    HumanMessage("Where is my order, ORD-9001?"),
    AIMessage("", tool_calls=[{"name": "lookup_order", "args": {"order_id": "ORD-9001"}, "id": "call_1"}]),
    ToolMessage("ORD-9001 left the depot on Monday.", tool_call_id="call_1"),
]

# %% [markdown]
# **Before you run it:** only the last message fits in 30 tokens. What will the provider do with that request?

# %%
from openai import BadRequestError

tail = trim_messages(lookup, max_tokens=30, token_counter="approximate")
try:
    statelab.chat_model(script=["It is on its way."]).invoke(tail)
except BadRequestError as error:
    print(error.body["message"])

# %% [markdown]
# The endpoint refuses the request, as OpenAI's API does. The tool result is an **orphan**: the call that it answers
# was cut off. This bug passes every short test, and appears in production whenever the cut is between a call and its
# result.
#
# The usual fix is `start_on="human"`, which keeps dropping messages until the first is a user's. But what if no user
# message fits?

# %%
trim_messages(lookup, max_tokens=30, token_counter="approximate", start_on="human")

# %% [markdown]
# If no user message fits, `trim_messages` returns an empty list. The model would get its system prompt and no
# question, and one large tool result is enough to cause it. Our `newest` then sends the whole history, which is
# valid, but is the largest request it could have chosen.
#
# ### Exercise 1: trim without breaking a turn
#
# Write `whole_turns(messages, budget)`. It returns the newest whole turns, with no gap, that fit in `budget`
# approximate tokens. The list starts with a user's message. If not even the current turn fits, it returns that turn
# alone and complete: the last user message and all that follows it. A user's message has `message.type == "human"`.
# You can build on `trim_messages`, or count with `count_tokens_approximately(messages)`, from
# `langchain_core.messages.utils`. Both count in the same way.


# %% exercise="trim-whole-turns"
def whole_turns(messages, budget):
    raise NotImplementedError


# %% solution="trim-whole-turns"
def whole_turns(messages, budget):
    fitting = trim_messages(messages, max_tokens=budget, token_counter="approximate", start_on="human")
    asked = max(at for at, message in enumerate(messages) if message.type == "human")
    return fitting or messages[asked:]


# %%
statelab.exercise("trim-whole-turns").check(whole_turns)

# %% [markdown]
# ## Summarize
#
# The fourth way rewrites the old messages instead of dropping them. Before each model call, `SummarizationMiddleware`
# checks the history against `trigger`. If that is reached, it keeps the newest messages (`keep`), has a model
# summarize the rest, and replaces them *in state* with the summary. It never separates a tool call from its result.
# Both settings can be counted in `"tokens"` or in `"messages"`, and with no `trigger` it never summarizes. The last
# argument lets the summarizer read all that it replaces; a later section shows why.

# %%
from langchain.agents.middleware import SummarizationMiddleware


def summarizing(trigger, keep):
    return SummarizationMiddleware(
        statelab.chat_model(),
        trigger=("tokens", trigger),
        keep=("messages", keep),
        trim_tokens_to_summarize=None,
    )


# %% [markdown]
# The summaries are not played back: `chat_model()` writes them now. **The offline summarizer only copies.** It takes
# whole sentences, up to about 250 tokens, and prefers the user's sentences with names and numbers. A language model
# would paraphrase, keep other things and sometimes invent. So below, LangChain decides when to summarize, but what
# survives depends on this summarizer. With `STATELAB_MODEL` set, that model writes the summaries, and each is a paid
# call.
#
# **Before you run it:** what shape will the request size make?

# %%
play_with("summarize", summarizing(BUDGET, keep=6))
statelab.plot_summaries("summarize")

# %% [markdown]
# In the sample, the request size makes a **sawtooth**, like the teeth of a saw: it rises, drops after a summary, and
# rises again. (A large new tool result can hide a drop. In a conversation that never reaches the trigger, the size
# only rises.) Most of the sample's peaks are below `BUDGET`, because the trigger also counts the tool definitions,
# which this plot leaves out.
#
# The bars show a cost that is easy to forget. Each summary is a model call that reads all it replaces, and Alice
# waits for it before the model starts her answer.
#
# Here are the requests just before and after a summary from the middle of the run. The lines that it dropped from the
# previous summary are marked, and so are those it added. To see the first summary, use
# `before_and_after("summarize", 0)`.

# %%
from aids.summaries import before_and_after

before_and_after("summarize")

# %% [markdown]
# A summary arrives as a *user* message, ahead of the messages that were kept. The previous summary is among the
# things that it replaces, so each later summary is a summary of a summary. An early fact has to be chosen again every
# time, and once it is left out, no later summary can bring it back. In the sample, this is where the desk loses the
# name of Alice's electrician. To follow one fact through the whole run, try
# `statelab.inspect("summarize", search="ORD-9001")`.
#
# ## What each one saves
#
# Add up the five runs, with the summarizer's reading and writing included.

# %%
runs = ["no limit", "trim", "delete", "clear", "summarize"]
bill = (
    statelab.growth(*runs)
    .groupby("run", sort=False)
    .agg(
        sent=("sent_tokens", "sum"),
        summarizer=("summary_tokens", "sum"),
        largest_request=("sent_peak", "max"),
        final_state=("state_tokens", "last"),
    )
)
bill["% of no limit"] = (100 * (bill["sent"] + bill["summarizer"]) / bill["sent"].iloc[0]).round().astype(int)
bill

# %% [markdown]
# All but the last column are in tokens. In the sample summarizing is the cheapest, even with the summarizer's tokens
# included: `trim` stays close to its budget on every call, while the sawtooth is usually far below it.
#
# The largest request of `trim` can be over `BUDGET`, in the sample by about a fifth. It does not count the system
# prompt, and it estimates tokens from characters, which is too low for JSON full of ids. So set the budget well below
# your real limit.
#
# ## What each one forgets
#
# Cost alone is not enough to judge by: sending nothing would be the cheapest. So follow each probe from the turn that
# gives it. It is **kept** while the request has its value, with words that say what the value is. (If your file has
# no probes, statelab follows the ids, names and numbers that it uses again in a later turn.)
#
# **Before you run it:** in the sample, Alice typed most of the facts. A few, such as the invoice number and the
# supervisor, appeared only in a tool result. Which kind does each strategy lose?

# %%
statelab.plot_kept(conversation, "trim", "clear", "summarize")

# %% [markdown]
# In the sample, `trim` loses both kinds of fact, `clear` loses only those from tools, and `summarize` loses some of
# each. ("No limit" would lose none, and `delete` is the same as `trim`.) Each forgets in its own way:
#
# - **Trim forgets by age.** Every fact is lost some turns after it was last mentioned, even an important one.
# - **Clear forgets by source.** It keeps all that the user said, and loses what only a tool said, such as the
#   sample's invoice number. That is often acceptable, since an agent can call a lookup tool again.
# - **Summarize forgets by judgement.** It keeps some facts to the end and drops others, and you cannot tell
#   in advance which.
#
# Where a row turns blue again, nothing was remembered. The transcript is a recording, and it mentions the fact
# again even where a live model could not have known it.
#
# **The map does not show whether a model answers correctly.** It says only that a value and its name were in the
# request. A model can miss a fact in a long request, or use an old one: the sample's summary above holds both of
# Alice's addresses. It can also answer correctly from a summary in other words, which the map counts as lost.
#
# To see the loss as Alice would, ask the model a question after the last request of each run.

# %%
question = "What is the best time for deliveries?"  # for your own conversation, ask your own
for run in ["trim", "clear", "summarize"]:
    last_request = statelab.requests(run)["messages"].iloc[-1]
    print(f"{run:9}", statelab.chat_model().invoke([*last_request, HumanMessage(question)]).text)

# %% [markdown]
# In the sample, the model can still answer only after `clear`, which costs more than `trim` or `summarize`.
#
# ### Exercise 2: keep a fact safe from summaries
#
# Some facts must never be lost. All four strategies touch only `messages`, so a fact in another state field is
# safe from them, but the model does not see that field until you put it in the request.
#
# Suppose that a tool keeps `state["notes"]`, a dict such as `{"gate code": "5836"}`, which is absent until the first
# note. Write the hook `with_notes`, which adds a `name: value` line for each note after the system prompt. A heading
# and any order are fine. Like `trim`, it returns `handler(...)`. You need `request.state`, `request.system_prompt`
# (`None` if there is none) and `request.override(system_message=SystemMessage(text))`. The checker wraps it in
# `wrap_model_call`, and runs it beside a summarizer that forgets everything.

# %%
from langchain_core.messages import SystemMessage


# %% exercise="notes-outlive-summary"
def with_notes(request, handler):
    raise NotImplementedError


# %% solution="notes-outlive-summary"
def with_notes(request, handler):
    notes = [f"{name}: {value}" for name, value in request.state.get("notes", {}).items()]
    text = "\n".join([request.system_prompt or "", *notes])
    return handler(request.override(system_message=SystemMessage(text)))


# %%
statelab.exercise("notes-outlive-summary").check(with_notes)

# %% [markdown]
# ## Try other settings
#
# The sliders start at the run you have just seen. Each new setting plays the whole conversation through
# `SummarizationMiddleware`, which takes a few seconds; a setting that you have tried comes back from a cache. **With
# a real model, each move to a new setting makes paid calls**, one for each summary, and a low trigger can mean more
# than a hundred.

# %%
from functools import cache

from aids.summaries import plot_setting
from aids.widgets import explore, slider


@cache
def try_setting(trigger, keep):
    name = "summarize"
    if (trigger, keep) != (BUDGET, 6):
        play_with(name := f"trigger {trigger}, keep {keep}", summarizing(trigger, keep))
    return plot_setting(conversation, name)


# %%
triggers = slider("trigger (tokens)", sorted({250, 500, 1000, 2000, 4000, 8000, 16000, BUDGET}), BUDGET)
explore(try_setting, trigger=triggers, keep=slider("keep (messages)", [2, 6, 12, 20, 40], 6))

# %% [markdown]
# Three things to try on the sample:
#
# 1. Raise the trigger to 8000. There are fewer summaries and a larger bill. Are more facts kept?
# 2. Set the trigger to 2000, and `keep` to its default of 20. The large drops disappear: what is kept nearly fills
#    the trigger by itself, so the summarizer runs before most calls. **Keep far less than the trigger.** Messages
#    vary in size, so `keep=("tokens", n)` is the safer way to do that.
# 3. Try to keep as many facts as `clear` does, for a smaller bill. It is harder than you might expect, which is a
#    reason to measure before you choose.
#
# ## What the summarizer is never shown
#
# This section explains `trim_tokens_to_summarize`. Take a chat of 100 numbered facts. The middleware's
# `summarizer=` takes a function that writes the summary in place of the model, and ours just reports what it was
# given.

# %%
facts = [HumanMessage(f"Fact {n}: " + "and so on, " * 40) for n in range(1, 101)]


def report(messages):
    return f"I read {len(messages)} messages, starting with: {messages[0].text[:40]}"


def summary_of(messages, **settings):
    model = statelab.chat_model(script=["Noted."])
    middleware = SummarizationMiddleware(
        model, summarizer=report, trigger=("tokens", 8000), keep=("messages", 2), **settings
    )
    state = create_agent(model, middleware=[middleware]).invoke({"messages": messages})
    return state["messages"][0].text.splitlines()[-1]


# %% [markdown]
# **Before you run it:** two messages are kept, so the summary replaces facts 1 to 98. Which of them does the
# summarizer read?

# %%
summary_of(facts)

# %% [markdown]
# The summarizer reads only the newest of those 98 facts. By default the middleware **trims the summarizer's input
# to its last 4,000 tokens**, and deletes the rest unread, with no warning. The oldest message goes first, and in a
# long chat that is the previous summary. The higher your trigger, the more you lose. In a recorded run,
# `statelab.diagnose` reports it as `unread-history`.
#
# That trim uses `start_on="human"`, so it can return nothing, as you saw above. Here one request is followed by many
# tool calls, with no user message in the last 4,000 tokens.

# %%
loop = [HumanMessage("Refund every damaged item of ORD-9001.")]
for n in range(20):
    loop.append(AIMessage("", tool_calls=[{"name": "lookup_item", "args": {"line": n}, "id": f"call_{n}"}]))
    loop.append(ToolMessage("in good order, " * 120, tool_call_id=f"call_{n}"))
summary_of(loop)

# %% [markdown]
# The summarizer was not called at all. The placeholder above has replaced Alice's request. With
# `trim_tokens_to_summarize=None`, the summarizer reads both the 98 facts and the tool calls from the start:

# %%
print(summary_of(facts, trim_tokens_to_summarize=None))
print(summary_of(loop, trim_tokens_to_summarize=None))

# %% [markdown]
# The default does protect the summarizer's own context limit and your bill. With `None`, choose a summarizer that
# can read as many tokens as your trigger. Check this yourself on Ollama: it cuts a prompt to its context window,
# which is small by default, and gives no error. Set `OLLAMA_CONTEXT_LENGTH` on its server to raise that.
#
# ### Exercise 3: a summarizer for production
#
# Write `desk_summarizer(model)`, which returns a `SummarizationMiddleware` that summarizes with `model`. The checker
# runs a chat of 30 turns. Each message and each reply is about 250 tokens, except for one pasted log of 5,000 near
# the end. The summaries are very short, and the middleware always keeps the newest message. The checker requires
# that:
#
# - no request to the agent's model is over 8,000 approximate tokens;
# - no message leaves state without the summarizer having read it;
# - there are at most 6 summaries.


# %% exercise="desk-summarizer"
def desk_summarizer(model):
    raise NotImplementedError


# %% solution="desk-summarizer"
def desk_summarizer(model):
    return SummarizationMiddleware(
        model, trigger=("tokens", 7000), keep=("tokens", 1500), trim_tokens_to_summarize=None
    )


# %%
statelab.exercise("desk-summarizer").check(desk_summarizer)

# %% [markdown]
# ## When the model's thinking is signed
#
# The offline model accepts any history whose tool calls and results are paired. Anthropic's model, Claude, can be
# stricter. When it thinks before it replies, the reply holds a **thinking block**, with a signature that ties it to
# the messages before it. Your agent sends that block back in later requests. If those earlier messages have changed,
# the API can refuse the request with status 400.
#
# All four ways in this lesson change earlier messages, and still send the thinking blocks of the messages that they
# keep. So an agent can pass every short test, and fail at its first trim or summary. There are two fixes, and with
# both the model no longer sees that earlier thinking:
#
# - Remove the thinking blocks that follow the change. `statelab.middleware`, in lesson 07, does this for you.
# - Ask the API to drop them, with a setting that is in beta:
#
# ```python
# ChatAnthropic(
#     model=...,
#     thinking={"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}},
#     betas=["thinking-binding-controls-2026-08-01"],
# )
# ```
#
# The rule and these names come from the `anthropic` SDK (see `BetaThinkingBlockBindingParam`). We tested what
# LangChain sends against a local mock, and not against Anthropic's API. With any provider, test one conversation
# that is long enough to be shortened.
#
# ## What to remember
#
# | Strategy | Changes | Limits a request's size | Extra calls | Forgets | Good for |
# |---|---|---|---|---|---|
# | trim | the request | yes, if one turn fits | none | whatever is old | chats in which only recent turns matter |
# | delete | state | yes, if one turn fits | none | whatever is old, permanently | the same, when checkpoints must stay small |
# | clear | the request | no | none | old tool results | large results that can be fetched again |
# | summarize | state | yes, if `keep` fits | one for each summary | what the summarizer leaves out, permanently | long chats whose main points matter |
#
# - Judge a strategy by two numbers, on your own conversations: what it costs, summarizer included, and what it keeps.
# - Cut between turns. Never send a tool result without its call, and never send an empty history.
# - Give `SummarizationMiddleware` a `trigger`, a `keep` far below it, and a `trim_tokens_to_summarize` that you chose.
# - If Claude thinks before it replies, drop the thinking blocks that a trim or a summary has made invalid.
# - A fact that must survive belongs in a state field or the store, and not only in the messages.
#
# **Next:** [07 · The strategy lab](07_strategy_lab.ipynb), to compare many strategies at once and write your own.
#
# ## Going deeper
#
# **Gone from state is not erased.** With a checkpointer, the messages that a summary replaced are still in the
# thread's older checkpoints. That helps an audit, and does not satisfy a request to delete someone's data: see
# [lesson 05](05_state_growth.ipynb).
#
# **The trigger has two counters.** A token trigger uses the middleware's estimate of the messages, or the total that
# the provider reported for the last reply, if the summarizer is from the same provider. That total includes the
# system prompt and the tool definitions, so a long prompt brings summaries sooner than you expect.
#
# **Tell the summarizer what matters.** `summary_prompt=` replaces the instructions, and must contain `{messages}`.
# Ask a real model to keep every id, and only the latest value of anything that was corrected; then draw the map
# again. For clear, `exclude_tools=` keeps the results of tools that cannot safely be called twice, such as a refund.
#
# **Tokens are not quite money.** Many providers charge less for the start of a request when it repeats an earlier
# one. A history that only grows gets that discount on nearly everything, and each summary loses it once. Trimming
# changes the start on most turns, so it can save much less than the table suggests.
# [Lesson 07](07_strategy_lab.ipynb) measures this, and finds a case where sending everything is the cheaper choice.
#
# **Read on.** LangChain's guides to [short-term memory](https://docs.langchain.com/oss/python/langchain/short-term-memory)
# and its [built-in middleware](https://docs.langchain.com/oss/python/langchain/middleware/built-in), and OpenAI's to
# [prompt caching](https://developers.openai.com/api/docs/guides/prompt-caching).
