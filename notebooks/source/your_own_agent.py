# %% [markdown]
# # Your own agent
#
# Yesterday your agent forgot something, or cost too much. This template finds out why, from a file that you already
# have. Change the lines marked `# yours`, and run it all. With no changes it runs on a sample, so you can see what to
# expect.
#
# ## Start from a file
#
# | You have | Give |
# |---|---|
# | LangGraph's checkpoints, or Agno's sessions | the SQLite file, or a Postgres URL. It is opened read-only |
# | A trace | the export of Langfuse, LangSmith or OpenTelemetry |
# | A coding agent's log | a `.jsonl` file from `~/.claude/projects` or `~/.codex/sessions` |
# | A transcript | messages as JSON, a ChatGPT or Claude export, or a table with role and text columns |
#
# The sample is the checkpoint file of a support desk whose summaries are too vague. Its conversation is model-written.

# %% tags=["varies"]
from aids.incident import sample_database

import statelab

source = sample_database()  # yours, such as "checkpoints.sqlite"
threads = statelab.threads(source)
threads.head()

# %% [markdown]
# Pick the thread that went wrong. Only that one is read, even in a large database.

# %%
thread_id = threads["thread_id"].iloc[0]  # yours
statelab.plot_growth(source, thread_id=thread_id)

# %% [markdown]
# There is a panel for each measure that your file has: a trace or a transcript has only the first. In the sample, each
# summary shrinks the state, but the stored bytes keep rising, because the older checkpoints stay. That is why
# statelab can still read the messages that the agent has forgotten. If your state has fields other than the messages,
# or you use sub-agents, `statelab.plot_state` shows which of them takes the space.
#
# The diagnosis gives each fault's cause, code that fixes it, and the lesson that explains it. Its last line says
# what your file could not show.

# %%
statelab.diagnose(source, thread_id=thread_id)

# %% [markdown]
# To see the evidence, give the inspector a value. It says where the value first appeared and, if it is gone, what
# removed it.

# %%
statelab.inspect(source, thread_id=thread_id, search="BK7Q4M")  # yours

# %% [markdown]
# The report puts all this on one page that needs no Python and no network, and adds what cost the most and which
# history strategy to use. Download it from the file browser and send it to your team. Secrets are removed from it,
# but the conversation is in it.

# %%
statelab.report(source, "report.html", thread_id=thread_id).name

# %% [markdown]
# ## Try a change on the same conversation
#
# A playback's model and tools repeat what the conversation says, so it costs nothing. Play it with the whole history,
# and then under the middleware that you are thinking of using.

# %%
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver

[conversation] = statelab.load(source, thread_id=thread_id)
play = statelab.playback(conversation)
change = statelab.middleware("compact:400")  # yours, or any of LangChain's

# %%
thread = {"configurable": {"thread_id": "trial"}}
for name, middleware in {"whole history": [], "changed": [change]}.items():
    agent = create_agent(
        play.model,
        play.tools,
        system_prompt=play.system_prompt,
        middleware=middleware,
        checkpointer=InMemorySaver(),
    )
    agent = statelab.record(agent, name=name)
    for turn in play.turns():
        agent.invoke(turn, thread)

# %% tags=["varies"]
statelab.plot_growth("whole history", "changed", show=["peak", "total", "stored"])

# %% [markdown]
# The figure above shows what the change saves, or costs. The map below shows what it forgets: it follows the ids,
# numbers and names that are used again in a later turn. To try many strategies at once, take the file to
# [lesson 07](07_strategy_lab.ipynb).

# %%
statelab.plot_kept(conversation, "whole history", "changed")

# %% [markdown]
# ## Record an agent, to see more
#
# A checkpoint file does not hold the real requests, and a trace does not hold the state. A recording has both.
# `statelab.record` takes anything that `create_agent` or `StateGraph.compile` returns, with any chat model and any
# checkpointer. It returns the same agent, which now logs to `runs.duckdb` on this machine and nowhere else.

# %%
agent = create_agent(statelab.chat_model(), checkpointer=InMemorySaver())  # yours
agent = statelab.record(agent, name="mine")
for text in ["Hi, I am Bob.", "My order is ORD-9001.", "It has not arrived.", "What's my name?"]:  # yours
    agent.invoke({"messages": [{"role": "user", "content": text}]}, thread)

statelab.diagnose("mine")

# %% [markdown]
# `invoke`, `stream` and their async forms are all recorded, and the name `"mine"` works wherever `source` did above.
# The diagnosis sees only what you recorded, so include a long chat, a second user and a resume, and put a `user_id`
# in your context. [Lesson 15](15_capstone.ipynb) shows a full example.
#
# An Agno `Agent` is recorded by the same call. Its thread is the `session_id`.

# %% tags=["varies"]
from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from agno.models.openai import OpenAIChat

lab = statelab.endpoint()
model = OpenAIChat(id=lab.model, base_url=lab.base_url, api_key=lab.api_key)  # yours
agent = Agent(model=model, db=InMemoryDb(), add_history_to_context=True, telemetry=False)  # yours
agent = statelab.record(agent, name="my agno")
for text in ["My order is ORD-9001.", "What is my order?"]:  # yours
    agent.run(text, session_id="trial", user_id="bob")

statelab.growth("my agno")[["turn", "sent_tokens", "state_tokens", "stored_bytes"]]

# %% [markdown]
# Any other client of OpenAI's API is recorded at the endpoint, which forwards to a real model if `STATELAB_MODEL` names
# one. From there statelab sees the requests, but no state or storage. Two headers tell it whose they are. For a program
# outside Python, `statelab serve --record NAME` prints the address and key to use.

# %%
from openai import OpenAI

lab = statelab.endpoint(record="my client")
whose = {"X-Thread-Id": "trial", "X-User-Id": "bob"}
client = OpenAI(base_url=lab.base_url, api_key=lab.api_key, default_headers=whose)  # yours
client.chat.completions.create(model=lab.model, messages=[{"role": "user", "content": "Hi, I am Bob."}])

statelab.growth("my client")[["thread_id", "turn", "sent_tokens"]]

# %% [markdown]
# For any other question about a recording there is SQL. `statelab.sql("show tables")` lists what you can query.

# %%
statelab.sql("""
    select name, count(*) as calls, max(result_tokens) as largest
    from tool_calls where run = 'whole history'
    group by name order by largest desc
""")

# %% [markdown]
# ## When you have finished
#
# `runs.duckdb` holds the recorded conversations in full. `statelab.export("folder", "mine")` writes a run as Parquet files, and
# `statelab.delete("mine")` removes it from the database. Clear this notebook's outputs too before you share it, since the
# inspector's saved output contains the messages that it shows.
