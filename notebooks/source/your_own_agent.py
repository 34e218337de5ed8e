# %% [markdown]
# # Your own agent
#
# A template for measuring something of yours. Change the lines marked `# yours`, and run it all. As it stands it
# runs on a sample, so you can see what to expect.
#
# ## An agent that you have built
#
# `statelab.record` takes anything that `create_agent` or `StateGraph.compile` returns, with any chat model and any
# checkpointer. It gives back the same agent, which now logs to `runs.duckdb` on this machine and nowhere else.

# %%
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver

import statelab

agent = create_agent(statelab.chat_model(), checkpointer=InMemorySaver())  # yours
agent = statelab.record(agent, name="mine")

# %% [markdown]
# Use it as you always do: `invoke`, `stream` and their async forms are all recorded.

# %%
thread = {"configurable": {"thread_id": "trial"}}
for text in ["Hi, I am Bob.", "My order is ORD-9001.", "It has not arrived.", "What's my name?"]:  # yours
    agent.invoke({"messages": [{"role": "user", "content": text}]}, thread)

statelab.plot_growth("mine")

# %% [markdown]
# When an answer surprises you, read what the model was really sent. The inspector steps through every request, with
# the state, config, context and store beside it. Give it a value, and it says where the model first saw it and, if it
# left, what removed it. `statelab.requests("mine")` has the same requests as a table.

# %%
statelab.inspect("mine", search="ORD-9001")  # yours

# %% [markdown]
# The diagnosis looks for the course's faults in the run, and gives a cause, a fix and a lesson for each. The sample has
# none. It sees only what you recorded, so include a long chat, a second user and a resume, and put a `user_id` in your
# context. [Lesson 15](15_capstone.ipynb) works through a case.

# %%
statelab.diagnose("mine")

# %% [markdown]
# ## Agno, and everything else
#
# An Agno `Agent` is recorded by the same call. Its thread is the `session_id`.

# %%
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
# ## A transcript that you have saved
#
# Put a file's path in place of the sample's name. It can hold OpenAI's, Anthropic's or LangChain's messages, a
# ChatGPT or Claude export, or a table with role and text columns. `load` returns a list, because a file may hold many conversations.

# %%
conversation = statelab.load("short-ticket")[0]  # yours
play = statelab.playback(conversation)
conversation

# %% [markdown]
# The playback's model and tools repeat what the transcript says, so a replay costs nothing. Play it as it was,
# and then under the middleware that you are thinking of using.

# %%
from langchain.agents.middleware import SummarizationMiddleware

summarize = SummarizationMiddleware(  # yours
    statelab.chat_model(), trigger=("tokens", 700), keep=("messages", 4), trim_tokens_to_summarize=None
)

# %%
for name, middleware in {"as it was": [], "changed": [summarize]}.items():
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

# %%
statelab.plot_growth("as it was", "changed", show=["peak", "total", "stored"])

# %% [markdown]
# That is what the change saves, or costs. The sample is so short that its summaries cost more than they save.
#
# The map shows what the change forgets. It follows the sample's *probes*, facts marked as needed later. In your file it
# follows the ids, numbers and names that come up again in a later turn. To try many strategies at once, take the file
# to [lesson 07](07_strategy_lab.ipynb).

# %%
statelab.plot_kept(conversation, "as it was", "changed")

# %% [markdown]
# For any other question there is SQL. `statelab.sql("show tables")` lists what you can query.

# %%
statelab.sql("""
    select name, count(*) as calls, max(result_tokens) as largest
    from tool_calls where run = 'as it was'
    group by name order by largest desc
""")

# %% [markdown]
# ## When you have finished
#
# `runs.duckdb` holds these conversations in full. `statelab.export("folder", "mine")` writes a run as Parquet files, and
# `statelab.delete("mine")` removes it from the database. Clear this notebook's outputs too before you share it, since the
# inspector's saved output contains the messages that it shows.
