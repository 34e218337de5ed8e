# %% [markdown]
# # 00 · Start here
#
# Bob opens a support chat and gives his name. One message later, the assistant does not know who he is.
# Nothing crashed, and the model is working as designed.
#
# In the next 15 minutes you will reproduce that, fix it in four lines, and measure what the fix costs.
# By the end you can name the three different things that people call "state", and say where each lives.
#
# Run each cell with **Shift+Enter**. You need no API key and no network.
#
# You can go back and run any cell again. Later lessons have **widgets**, such as sliders. A widget stops working when
# the **kernel**, the Python process that runs the cells, restarts or is closed. Run the cells above it, and then its
# own cell again.

# %% [markdown]
# ## A model to talk to
#
# `statelab.endpoint()` starts a small server on your own machine that has the same API as OpenAI's. The client is the
# ordinary `openai` package, used as you would use it anywhere.

# %%
from openai import OpenAI

import statelab

endpoint = statelab.endpoint()
client = OpenAI(base_url=endpoint.base_url, api_key=endpoint.api_key)
endpoint.model

# %% [markdown]
# Behind it is the course's **offline model**. It is not a language model. It is a short program that answers a
# question by quoting the best-matching sentence in the request, and says so when there is none. That makes it good
# for experiments: if it knows something, the request contained it.
#
# A request is a list of messages. These two helpers make a user's message, and send a list through a client.


# %%
def user(text):
    return {"role": "user", "content": text}


def send(messages, client=client):
    response = client.chat.completions.create(model=endpoint.model, messages=messages)
    return response.choices[0].message.content


# %% [markdown]
# ## The model knows only what it is sent
#
# Bob introduces himself.

# %%
send([user("Hi, I am Bob.")])

# %% [markdown]
# Now he asks for his name back: same client, same server, a moment later. **Before you run the cell:** does the
# model know?

# %%
send([user("What's my name?")])

# %% [markdown]
# The model does not know his name. The two calls share only an API key. A model is a function
# from one request to one reply, and the second request held three words, none of them "Bob".
#
# So put the first exchange into the second request.

# %%
history = [user("Hi, I am Bob.")]
history.append({"role": "assistant", "content": send(history)})
history.append(user("What's my name?"))
send(history)

# %% [markdown]
# Now the model knows his name. A chatbot's memory is no more than this. The model did not change and remembered
# nothing. *Your program* kept a list, and sent all of it again.
#
# ### Exercise 1: a chat that remembers
#
# Write `chat(history, text, send)`. It adds the user's text to `history`, calls `send(history)` to get the reply's
# text, adds the reply to `history` as an `"assistant"` message, and returns the reply's text.
#
# Replace the `raise` line, run the cell, then run the check below it. Every exercise in the course works like
# this, and you can continue the lesson without doing it.


# %% exercise="chat"
def chat(history, text, send):
    raise NotImplementedError


# %% solution="chat"
def chat(history, text, send):
    history.append({"role": "user", "content": text})
    reply = send(history)
    history.append({"role": "assistant", "content": reply})
    return reply


# %%
statelab.exercise("chat").check(chat)

# %% [markdown]
# ## What remembering costs
#
# The examples in this course come from a shop's support desk. Alice has a problem with order ORD-9001, and her
# **ticket**, the support conversation about it, is long. (A language model wrote it; Alice and the shop are
# fictional.) Take her first 30 messages.

# %%
ticket = statelab.load("long-ticket")[0]
alice_says = [m["content"] for m in ticket.messages if m["role"] == "user"][:30]
alice_says[:2]

# %% [markdown]
# Give an endpoint a name with `record=`, and it logs every request that passes through it. We will run the
# conversation twice. First, we send each message alone:

# %%
first = statelab.endpoint(record="each message alone")
forgetful = OpenAI(base_url=first.base_url, api_key=first.api_key)
for text in alice_says:
    send([user(text)], forgetful)

# %% [markdown]
# Next, we send the whole history with each message. A **turn** is one user message and everything that happens in
# reply. **Before you run it:** how will the size of the request change over 30 turns?

# %%
second = statelab.endpoint(record="whole history")
remembering = OpenAI(base_url=second.base_url, api_key=second.api_key)
alices_chat = []
for text in alice_says:
    alices_chat.append(user(text))
    alices_chat.append({"role": "assistant", "content": send(alices_chat, remembering)})

# %%
statelab.plot_growth("each message alone", "whole history", show=["sent", "total"])

# %% [markdown]
# With the whole history, the request grows in a nearly straight line (upper panel), because each request is the
# previous one plus a little. Its size is in **tokens**, the unit in which models read and providers charge. A token
# is about three quarters of an English word. The lower panel adds the requests up, as your bill does. That line
# curves upward, because the first message is paid for again on every turn.

# %%
alone = statelab.growth("each message alone")["sent_tokens"].sum()
whole = statelab.growth("whole history")["sent_tokens"].sum()
print(
    f"Alice typed {alone:,} tokens. To remember them we sent {whole:,}, or {whole / alone:.0f} times as many."
)

# %% [markdown]
# ### Exercise 2: predict the bill
#
# Suppose that the user's message is always `asked` tokens long, and the reply always `answered` tokens. Write
# `total_sent(turns, asked, answered)`: the tokens sent over the whole conversation when the history is resent
# each turn. The first request holds only the first user message.


# %% exercise="total-sent"
def total_sent(turns, asked, answered):
    raise NotImplementedError


# %% solution="total-sent"
def total_sent(turns, asked, answered):
    return sum(earlier * (asked + answered) + asked for earlier in range(turns))


# %%
statelab.exercise("total-sent").check(total_sent)

# %% [markdown]
# The list cannot grow for ever, either. Every model has a **context limit**, and a provider refuses a request
# that is over it. Set a small limit, and send Alice's whole chat, including the last reply.

# %%
from openai import BadRequestError

small = statelab.endpoint(context_limit=500)
try:
    send(alices_chat, OpenAI(base_url=small.base_url, api_key=small.api_key))
except BadRequestError as error:
    print(error.body["message"])

# %% [markdown]
# Send too little and the agent forgets. Send everything and it becomes expensive, then fails. Much of this
# course is about the choices between the two.
#
# ## Three things called "state"
#
# "Is your agent stateful?" has three answers, because there are three layers that might remember.
#
# | Layer | What it holds | How long it lasts | In this lesson |
# |---|---|---|---|
# | **The model call** | the messages of one request | until the reply comes | the list given to `send` |
# | **The conversation** | what was said, tool results, facts learned | as long as someone keeps it | `history` |
# | **The runtime** | the progress of a task: the next step, an approval that it waits for | until the task ends | our place in the `for` loop |
#
# A layer that remembers is **stateful**, and one that does not is **stateless**. The layers are independent. In our
# chat, the model call was stateless and the conversation was stateful. The runtime layer was only in this kernel's
# memory: if the kernel had stopped at turn 17, nothing could have continued the loop from there. (LangGraph's
# `Runtime` object, in lesson 02, has a narrower meaning.)
#
# The program that calls the model does not have to keep the state itself. Here the conversation is in a file, and
# the function that handles a message keeps nothing at all. It loads, runs and saves.

# %%
import json
import tempfile
from pathlib import Path


def handle(path, text):
    messages = [*json.loads(path.read_text()), user(text)]  # load
    reply = send(messages)  # run
    path.write_text(json.dumps([*messages, {"role": "assistant", "content": reply}]))  # save
    return reply


# %% [markdown]
# **Before you run it:** `handle` keeps no variable after it returns. Can it know Bob's name?

# %%
with tempfile.TemporaryDirectory() as folder:
    bobs_chat = Path(folder, "bob.json")
    bobs_chat.write_text("[]")
    handle(bobs_chat, "Hi, I am Bob.")
    answer = handle(bobs_chat, "What's my name?")
answer

# %% [markdown]
# `handle` knows his name. To Bob the product is stateful, yet any process that can read the file could have served
# either message, and you could restart that process between the two.
# Most agents in production are built this way: **stateless processes, with the state saved outside them**. The design
# has typical failures: the agent forgets the user, two processes overwrite each other's work, or a repeated step pays
# a refund twice.
#
# ## The course
#
# The course uses four measures, and each has a fixed colour. When a panel compares several runs, as above, each run's
# line has its own colour, and only the axis has the colour of the measure.
#
# | Measure | Meaning | Colour |
# |---|---|---|
# | **sent** | tokens in the request that the model received | blue |
# | **state** | tokens in the conversation as the framework holds it | green |
# | **stored** | bytes written to keep that state | orange |
# | **kept** | which earlier facts the model could still see when it needed them | sky blue |
#
# Each lesson runs alone in a fresh kernel, and should take 15 to 30 minutes. The capstone, which is the final
# project, takes longer.
#
# | Part | Lesson | The question it answers |
# |---|---|---|
# | One invocation | [01 State, Config, Context](01_state_config_context.ipynb) | Which of `invoke`'s three arguments does this value go in? |
# | | [02 The Runtime's lifecycle](02_runtime_lifecycle.ipynb) | What is built for one call, and what remains after it? |
# | | [03 ToolRuntime](03_tool_runtime.ipynb) | How does a tool know who is asking? |
# | One conversation | [04 Threads, checkpoints and the store](04_threads_checkpoints_store.ipynb) | What survives a turn, a restart, a new chat? |
# | | [05 State growth](05_state_growth.ipynb) | What does turn 100 cost, and why? |
# | | [06 Summarization effects](06_summarization.ipynb) | What does a shorter history save, and what does it forget? |
# | | [07 The strategy lab](07_strategy_lab.ipynb) | Which way of managing history is best for your own conversations? |
# | | [16 Long agent runs](16_long_runs.ipynb) | What does a long agent run really cost? |
# | Production | [08 Pauses, crashes and replay](08_crashes_and_replay.ipynb) | A process dies during a refund. How many times is the refund paid? |
# | | [09 Stateless workers, shared state](09_stateless_workers.ipynb) | What breaks when any worker process can get any turn? |
# | | [10 State the provider keeps](10_provider_state.ipynb) | If the provider remembers, what do you still pay, and what if it forgets? |
# | | [11 Agno](11_agno.ipynb) | What does a session store, and how much of it is sent? |
# | | [12 AgentOS](12_agentos.ipynb) | Behind a server, who can read whose state? |
# | | [13 The Vercel AI SDK](13_ai_sdk.ipynb) | When the framework keeps nothing, what must you write? |
# | | [14 Where does state live?](14_where_state_lives.ipynb) | Which framework, and how much state, for each part of a product? |
# | | [15 Capstone: the broken desk](15_capstone.ipynb) | Seven customers have complained. What is wrong, and can you fix it? |
#
# To measure an agent or a transcript of your own, start from [your_own_agent](your_own_agent.ipynb). Beside the
# lessons are a one-page [reference card](reference_card.md) and a [glossary](glossary.md), with the Spanish terms.
#
# ### Where you are
#
# Every check is recorded. Come back to this cell at any time to see what is done and what is next.

# %%
import statelab

statelab.progress()

# %% [markdown]
# To start a lesson again, save it and close its tab. Choose **File > New > Terminal**, and run `statelab reset 04`
# there, with the lesson's number. Your own copy is kept in `backups`, where you can still run it.
#
# ## What to remember
#
# - A model call is stateless. The model knows what is in the request, and nothing else.
# - Memory is a history that something keeps and sends again.
# - With the whole history resent, the request grows linearly, and the bill grows with the square of the number of
#   turns.
# - "Stateful" means little until you name the layer: the call, the conversation or the runtime.
#
# **Next:** [01 · State, Config, Context](01_state_config_context.ipynb), where a framework keeps the list for you.
#
# ## Going deeper
#
# **Try the offline model** with sentences of your own, in English or Spanish. If you correct yourself, it uses the
# correction.

# %%
send([user("Vivo en Quito."), user("Perdón, ahora vivo en Cuenca."), user("¿Dónde vivo?")])

# %% [markdown]
# **Use a real model.** Set `STATELAB_MODEL` before you start JupyterLab, and every lesson talks to that model
# instead. A key alone changes nothing, so you cannot spend money by accident.
#
# ```sh
# export STATELAB_MODEL=gpt-4o-mini OPENAI_API_KEY=...                     # OpenAI
# export STATELAB_MODEL=llama3.2 OPENAI_BASE_URL=http://127.0.0.1:11434/v1  # Ollama, vLLM and others
# ```
#
# In PowerShell, write `$env:STATELAB_MODEL = "gpt-4o-mini"`. The wording of replies will differ, and so will the
# token counts; what is sent, kept and lost follows the same rules. This lesson makes about 70 calls. Cells that
# need an exact sequence of replies pass a `script=`, and those never reach the provider.
#
# **Ollama gives no error for a request that is too long.** It cuts the request to its context window, which is small
# by default, so the model may not see all that was sent. Raise the context length in Ollama before you use long chats.
#
# **Where the measurements are.** Every recorded run is in `runs.duckdb`, beside this notebook. Query it with SQL:

# %%
statelab.sql("select turn, messages, tokens from calls where run = 'whole history' order by turn limit 5")

# %% [markdown]
# **Read on.** OpenAI's guide to [conversation state](https://developers.openai.com/api/docs/guides/conversation-state),
# and LangChain's overview of [memory](https://docs.langchain.com/oss/python/concepts/memory).
