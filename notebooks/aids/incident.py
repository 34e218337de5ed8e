"""A checkpoint database for your_own_agent to start from, when you have no file of your own yet."""

from pathlib import Path

from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langgraph.checkpoint.sqlite import SqliteSaver

import statelab

_VAGUE_SUMMARIES = [
    "The customer asked about a booking.",
    "The customer changed a booking, and asked some questions.",
]


def sample_database(path: str = "sample-checkpoints.sqlite") -> str:
    """Play the short ticket through an agent whose summaries leave out the details. statelab does not record it."""
    if not Path(path).exists():
        play = statelab.playback(statelab.load("short-ticket")[0])
        summarizer = statelab.chat_model(_VAGUE_SUMMARIES)
        summarize = SummarizationMiddleware(summarizer, trigger=("messages", 16), keep=("messages", 4))
        unfinished = Path(f"{path}.part")  # so that an interrupted cell leaves no half-written sample
        unfinished.unlink(missing_ok=True)
        with SqliteSaver.from_conn_string(str(unfinished)) as saver:
            agent = create_agent(play.model, play.tools, middleware=[summarize], checkpointer=saver)
            for turn in play.turns():
                agent.invoke(turn, {"configurable": {"thread_id": "ticket-1"}})
        unfinished.replace(path)
    return path
