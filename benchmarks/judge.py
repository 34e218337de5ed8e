"""Whether `kept` predicts what a real model can do. Usage: judge.py [SPEC]...

It needs torch and transformers. Answers are cached in STATELAB_HOME, so it can be stopped and run again.
"""

import sys
import warnings
from dataclasses import replace
from math import sqrt
from typing import Any

import pandas as pd
import torch
from controls import controls
from langchain_core.language_models import SimpleChatModel
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

import statelab
from statelab.strategies.langchain_messages import to_openai

NAME, PROBES = "HuggingFaceTB/SmolLM2-1.7B-Instruct", 60
tokenizer, network = (
    AutoTokenizer.from_pretrained(NAME),
    AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.bfloat16),
)
cache, cached_tokens = DynamicCache(), []


def as_text(message: dict[str, Any]) -> dict[str, str]:
    """The model's chat template has no place for tool calls."""
    calls = (
        f"{call['function']['name']}({call['function']['arguments']})"
        for call in message.get("tool_calls", ())
    )
    return {"role": message["role"], "content": "\n".join(filter(None, [message["content"], *calls]))}


class SmolLM(SimpleChatModel):
    """A model this small seldom replies with a value alone, so its reply is prefilled up to the blank."""

    model_name: str = NAME

    @property
    def _llm_type(self) -> str:
        return NAME

    @torch.inference_mode()
    def _call(self, messages: Any, *args: Any, **kwargs: Any) -> str:
        plain = [as_text(to_openai(message)) for message in messages]
        opening = plain[-1]["content"].split("\n\n")[1].partition("____")[0].rstrip(" ")
        prompt = (
            tokenizer.apply_chat_template(plain[:-1], tokenize=False, add_generation_prompt=True) + opening
        )
        tokens = tokenizer.encode(prompt)
        same = next(
            (at for at, (a, b) in enumerate(zip(tokens[:-1], cached_tokens, strict=False)) if a != b), None
        )
        same = min(len(tokens) - 1, len(cached_tokens)) if same is None else same
        if surplus := cache.get_seq_length() - same:
            cache.crop(-surplus)
        cached_tokens[:] = tokens
        written, given = [], tokens[same:]
        while len(written) < 20 and '"' not in tokenizer.decode(written):
            logits = network(torch.tensor([given]), past_key_values=cache, logits_to_keep=1).logits
            written += (given := [int(logits[0, -1].argmax())])
        return tokenizer.decode(written) + " (end)"


def share(hits: pd.Series) -> str:
    """With Wilson's 95% interval."""
    n, p, z = len(hits), hits.mean(), 1.96
    middle, reach = (
        (p + z * z / (2 * n)) / (1 + z * z / n),
        z * sqrt(p * (1 - p) / n + z * z / (4 * n * n)) / (1 + z * z / n),
    )
    return f"{hits.sum()} of {n} ({middle - reach:.0%} to {middle + reach:.0%})" if n else "none"


warnings.simplefilter("ignore")
# Ten runs that no strategy was tuned on. To save time, the system prompt is left out: it holds no probe's value.
held_out = [run for run in statelab.load("tau-bench") if int(run.id.split("-")[1]) % 2]
runs = [replace(run, messages=run.messages[1:]) for run in held_out[::11]]
specs = sys.argv[1:] or ["full", "trim:500", "ledger:500", "bare_list"]
specs = [controls(500)[0] if spec == "bare_list" else spec for spec in specs]
table = statelab.compare(
    runs, specs, tokenizer="chars4", ask=SmolLM(), max_calls=PROBES * len({"full", *specs}), name="judge"
)
answers = pd.DataFrame(table.attrs["answers"])
print("| Strategy | Visible | Kept | The model was right |")
for name, rows in answers.groupby("strategy", sort=False):
    print(f"| `{name}` | {rows['visible'].sum()} | {share(rows['kept'])} | {share(rows['correct'])} |")
shortened = answers[answers["strategy"] != "full"]
for (visible, kept), rows in shortened.groupby(["visible", "kept"]):
    print(f"visible {visible}, kept {kept}: right in {share(rows['correct'])}")
for name, rows in answers[answers["link"]].groupby("strategy", sort=False):
    print(f"link probes, {name}: kept {rows['kept'].sum()}, right in {share(rows['correct'])}")

# If `kept` were exact, the model would be right on just the kept probes that it gets right with everything sent.
with_everything = answers.loc[answers["strategy"] == "full", "correct"].to_numpy()
for name, rows in shortened.groupby("strategy", sort=False):
    predicted = rows["kept"] & with_everything
    errors = (rows["correct"].astype(int) - predicted).groupby(rows["conversation"]).sum()
    resampled = pd.Series([errors.sample(frac=1, replace=True, random_state=n).sum() for n in range(2000)])
    low, high = resampled.quantile([0.025, 0.975])
    print(
        f"{name}: predicted {predicted.sum()}, right {errors.sum():+} ({low:+.0f} to {high:+.0f}) from that"
    )
