"""Running the code of a finding's advice, and checking that the finding goes."""

from contextlib import suppress

import openai
from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from agno.models.openai import OpenAIChat
from diagnosed import Fix
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState, StateGraph

import statelab
from statelab.run.builder import RunBuilder
from statelab.run.model import Contents


def finding(code, source="run"):
    [row] = statelab.diagnose(source).query("code == @code").itertuples()
    return row


def codes(source="run"):
    """The codes of the findings. The note on storage, which any long thread has, is left out."""
    return sorted(set(statelab.diagnose(source)["code"]) - {"quadratic-storage"})


def ran(row, **names):
    """The user's names, after the finding's code has run."""
    assert row.fix_code
    exec(row.fix_code, names)
    return names


def fixed(code, build, converse, **names):
    """Have the conversation, run the code of its finding on a new agent, and have it again. Gives the finding.

    `build` gives an agent that is not recorded, and the model that it was built from.
    """
    converse(statelab.record(build()[0]))
    row, fix = finding(code), Fix(code)
    agent, model = build()
    converse(fix.agent(agent=agent, model=model, **{"tools": [], **names}))
    fix.assert_it_worked()
    return row


def langchain(script=None, middleware=lambda: (), tools=(), model=None, **settings):
    """A `build` for a LangChain agent. `middleware` and `model` are functions that make them."""

    def build():
        made = model() if model else statelab.chat_model(script)
        return create_agent(
            made, tools, middleware=middleware(), checkpointer=InMemorySaver(), **settings
        ), made

    return build


def agno(script=None, context_limit=None, **settings):
    """A `build` for an Agno agent."""

    def build():
        served = statelab.endpoint(script=script, context_limit=context_limit)
        model = OpenAIChat(id="offline", base_url=served.base_url, api_key=served.api_key)
        usual = {"db": InMemoryDb(), "add_history_to_context": True, "session_id": "1", "telemetry": False}
        return Agent(model=model, **usual | settings), model

    return build


def graph(reply, state=MessagesState):
    """A recorded graph of the user's own, whose one node adds what `reply` makes of the state."""
    built = StateGraph(state).add_node("chat", lambda state: {"messages": reply(state)})
    return statelab.record(built.set_entry_point("chat").compile(InMemorySaver()))


def saying(*inputs):
    """A `converse` that goes on after a provider's error, as a server would."""

    def converse(agent):
        for each in inputs:
            with suppress(openai.APIError):
                if isinstance(agent, Agent):
                    agent.run(each)
                else:
                    agent.invoke({"messages": each}, {"configurable": {"thread_id": "1"}})

    return converse


def read_log(page: int) -> str:
    """Read a log."""
    return " ".join(f"page {page} line {n} steady" for n in range(40))


def reading(pages):
    return [{"name": "read_log", "args": {"page": page}} for page in range(pages)]


def calling(call_id="c1", name="track", arguments='{"parcel": "PK-2041"}'):
    call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def result(call_id="c1", text="In the north depot."):
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def said(role, text):
    return {"role": role, "content": text}


def trace(*requests):
    """A run with real requests. Each is its messages, and the details of its call."""
    builder = RunBuilder("trace", Contents(requests=True))
    builder.start_thread("1")
    for messages, details in requests:
        builder.start_invocation()
        reply = None if details.get("error") else builder.message_id(said("assistant", "Noted."))
        builder.add_call([*map(builder.message_id, messages)], reply_id=reply, **details)
    return builder.run()
