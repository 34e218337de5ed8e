"""What the tests of diagnose() share: small recorded agents, and their findings as plain lists."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import openai
from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from agno.models.openai import OpenAIChat
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, wrap_model_call
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

import statelab

LOOKUP = {"name": "lookup_order", "args": {"order_id": "ORD-9001"}}
REFUND = {"name": "refund_order", "args": {"order_id": "ORD-9001"}}
APPROVE = Command(resume={"decisions": [{"type": "approve"}]})
FILLER = [f"Parcel {name} came with a torn box and a wet label." for name in "ABCDEFGHIJKLMNOPQRSTUVWXYZ"]


@dataclass
class Caller:
    user_id: str
    locale: str | None = None


def lookup_order(order_id: str) -> str:
    """Look up an order."""
    return f"{order_id} has shipped."


def refund_order(order_id: str) -> str:
    """Refund an order."""
    return "Refunded."


def thread(name="1", **more):
    return {"configurable": {"thread_id": name, **more}}


def approval():
    return HumanInTheLoopMiddleware({"refund_order": True})


def sending(choose):
    """Middleware that sends what `choose` makes of the messages."""
    return wrap_model_call(lambda request, call: call(request.override(messages=choose(request.messages))))


def desk(script=None, *middleware, tools=(lookup_order, refund_order), user_field="user_id", **settings):
    settings = {"checkpointer": InMemorySaver(), "system_prompt": "You run a support desk."} | settings
    agent = create_agent(statelab.chat_model(script), tools, middleware=middleware, **settings)
    return statelab.record(agent, user_field=user_field)


def talk(agent, *texts, config=None, **options):
    return [agent.invoke({"messages": text}, config or thread(), **options) for text in texts][-1]


def agno_model(script=None):
    served = statelab.endpoint(script=script)
    return OpenAIChat(id="offline", base_url=served.base_url, api_key=served.api_key)


def agno_desk(script=None, **settings):
    usual = {
        "model": agno_model(script),
        "db": InMemoryDb(),
        "add_history_to_context": True,
        "session_id": "1",
    }
    return statelab.record(Agent(**usual | settings, telemetry=False))


def outsider(script=None):
    """A function that sends messages to a recording endpoint, and gives the reply."""
    served = statelab.endpoint("run", script=script)
    client = openai.OpenAI(base_url=served.base_url, api_key=served.api_key, max_retries=0)

    def send(messages, thread_id="1", user_id=None):
        headers = {name: id_ for name, id_ in (("X-Thread-Id", thread_id), ("X-User-Id", user_id)) if id_}
        reply = client.chat.completions.create(model="offline", messages=messages, extra_headers=headers)
        return reply.choices[0].message.model_dump(
            include={"role", "content", "tool_calls"}, exclude_none=True
        )

    return send


def user(text):
    return {"role": "user", "content": text}


def meeting(start="Both"):
    """Middleware that holds a model call until another comes, if its last message starts with this."""
    barrier = threading.Barrier(2)

    def meet(messages):
        if messages[-1].text.startswith(start):
            barrier.wait(20)
        return messages

    return sending(meet)


def at_once(work, *arguments):
    with ThreadPoolExecutor(len(arguments)) as pool:
        return list(pool.map(work, arguments))


def found(source="run", code=None):
    """(code, severity, where) of each finding. Without `code`, the note on storage is left out."""
    table = statelab.diagnose(source)
    table = table[table["code"] == code] if code else table[table["code"] != "quadratic-storage"]
    return list(table[["code", "severity", "where"]].itertuples(index=False, name=None))


def why(code, source="run"):
    table = statelab.diagnose(source)
    return table[table["code"] == code]["why"].iloc[0]


class Fix:
    """The advice for the first finding of a code in the newest run, to be tried on the next run."""

    def __init__(self, code, source="run"):
        table = statelab.diagnose(source)
        row = table[table["code"] == code].iloc[0]
        self.why, self.text, self.code = row["why"], row["fix"], row["fix_code"]
        self._others = set(table["code"]) - {code}

    def run(self, **names):
        """Execute the code with only these names of the user's, and give the names as it left them."""
        assert self.code
        exec(self.code, names)
        return names

    def agent(self, **names):
        """The agent that the code leaves, recording a new run."""
        return statelab.record(self.run(**names)["agent"])

    def assert_it_worked(self, source="run"):
        """The finding has gone, and there is no new one."""
        table = statelab.diagnose(source)
        assert table[~table["code"].isin(self._others)].empty, f"{self.code}\n\n{table!r}"
