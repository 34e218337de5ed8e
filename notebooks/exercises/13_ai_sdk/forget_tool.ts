// Lets the scripted model call a learner's forget tool, once for each of USERS.
import { readFileSync } from "node:fs";
import { generateText } from "ai";
import { forget, notes } from "./answer.ts";
import { model, report } from "./model.ts";

// The error, and the line of the answer that it came from.
function describe(error: unknown) {
  const number = Number(/answer\.ts:(\d+)/.exec((error as Error)?.stack ?? "")?.[1]);
  const line = readFileSync("answer.ts", "utf8").split("\n")[number - 1];
  return { error: String(error), number, line: line?.trim() };
}

const seen = [];
for (const user of JSON.parse(process.env.USERS!) as string[]) {
  notes.clear();
  for (const [owner, held] of Object.entries<string[]>(JSON.parse(process.env.NOTES!))) notes.set(owner, held);
  const { content } = await generateText({
    model,
    prompt: "Please forget that.",
    tools: { forget },
    toolsContext: { forget: { user } },
  });
  const errors = content.flatMap((part) => (part.type === "tool-error" ? [describe(part.error)] : []));
  seen.push({ errors, notes: structuredClone(Object.fromEntries([...notes].filter(([, held]) => held.length))) });
}
report(seen);
