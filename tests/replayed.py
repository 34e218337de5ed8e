"""What the tests of strategies share: small conversations, and what a strategy sends for them."""

import json

from statelab.compare.peers import resolve
from statelab.compare.simulate import Case, Simulation
from statelab.strategies.history import Tools
from statelab.strategies.messages import tool_call
from statelab.strategies.summarizers import Summarizer
from statelab.strategies.tokens import chars4


def requests(conversation, spec, count=chars4, function=None, embeddings=None):
    """Each call, and what was sent for it."""
    tools = Tools(count, Summarizer(count, function=function), embeddings)
    return [
        (call, sent[len(call.system) :])
        for call, sent, _ in Simulation(Case(conversation, count), resolve(spec), tools).calls()
    ]


def chat(*texts):
    return [{"role": ["user", "assistant"][n % 2], "content": text} for n, text in enumerate(texts)]


def called(result, name="look", **arguments):
    call = {"role": "assistant", "content": None, "tool_calls": [tool_call("c", name, json.dumps(arguments))]}
    return [
        call,
        {
            "role": "tool",
            "tool_call_id": "c",
            "content": result if isinstance(result, str) else json.dumps(result),
        },
    ]
