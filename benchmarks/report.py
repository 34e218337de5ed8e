"""The CPU time that report() takes, and the size of its page."""

import json
import random
import tempfile
import time
from pathlib import Path

import statelab
from statelab.conversation import Conversation
from statelab.strategies.messages import Message, tool_call

WORDS = "the parcel came late and its <box> was torn but nothing inside it seems to be broken".split()  # noqa: SIM905


def conversation(name: str, turns: int, words_in_a_result: int) -> Conversation:
    """Each turn looks up the order that the last result named."""
    choose, messages = random.Random(name).choices, list[Message]()
    for turn in range(turns):
        call = tool_call(f"c{turn}", "look_up", json.dumps({"order_id": f"ORD-{turn}"}))
        result = {"next_order": f"ORD-{turn + 1}", "notes": " ".join(choose(WORDS, k=words_in_a_result))}
        messages += [
            {"role": "user", "content": " ".join(choose(WORDS, k=40))},
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)},
            {"role": "assistant", "content": " ".join(choose(WORDS, k=80))},
        ]
    return Conversation(name, messages)


def main() -> None:
    sources = {
        "300 turns": [conversation("a", 300, 200)],
        "3,000 turns": [conversation("b", 3000, 200)],
        "300 turns, each with a result of 100 kB": [conversation("c", 300, 20_000)],
        "500 threads of 10 turns": [conversation(f"t{n}", 10, 200) for n in range(500)],
    }
    with tempfile.TemporaryDirectory() as folder:
        statelab.report("short-ticket", page := Path(folder, "report.html"))  # this pays for the imports
        for name, source in sources.items():
            start = time.process_time()
            statelab.report(source, page)
            print(f"| {name} | {time.process_time() - start:.1f} s | {page.stat().st_size / 1e6:.1f} MB |")


if __name__ == "__main__":
    main()
