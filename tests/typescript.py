"""Lesson 13's TypeScript, and running more of it for a result."""

import json

from aids.typescript import Node

from statelab import paths
from statelab.course.lessons import notebook

LESSON = paths.bundled("notebooks") / "source" / "13_ai_sdk.py"


def cells():
    """The file name, if it has one, and the code of each %%typescript cell."""
    for cell in notebook(LESSON).cells:
        magic, _, code = cell.source.partition("\n")
        if magic.startswith("%%typescript"):
            yield magic.removeprefix("%%typescript").strip(), code


def result(endpoint, body):
    """What the body returns, as it stands when Node exits. It has `ai`, `z` and the lesson's modules in scope."""
    node = Node(endpoint)
    for name, code in cells():
        if name:
            node.cell(name, code)
    node.cell(
        "test.ts",
        f"""
        import {{ writeFileSync }} from "node:fs";
        import * as ai from "ai";
        import {{ z }} from "zod";
        import {{ say, sayAndLeave }} from "./browser.ts";
        import {{ model, openai, tools }} from "./desk.ts";
        import * as fixed from "./fixed.ts";
        import * as route from "./route.ts";
        import {{ loadChat, saveChat }} from "./store.ts";
        import {{ startTurn }} from "./turn.ts";
        const texts = (chat) => chat.map((m) => m.parts.map((p) => p.text ?? "").join(""));
        const later = (value) => ({{ toJSON: value }});
        const value = await (async () => {{ {body} }})();
        process.on("exit", () => writeFileSync("result.json", JSON.stringify(value ?? null)));
        """,
    )
    node.run("test.ts")
    return json.loads((node.folder / "result.json").read_bytes())
