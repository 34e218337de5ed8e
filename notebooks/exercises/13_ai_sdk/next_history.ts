// Runs a learner's nextHistory for two turns, the first with a tool call.
import { tool, ToolLoopAgent, type Agent, type ModelMessage } from "ai";
import { z } from "zod";
import { nextHistory } from "./answer.ts";
import { model, report } from "./model.ts";

const outline = (messages: ModelMessage[]) =>
  messages.map(({ role, content }) => {
    const parts = typeof content === "string" ? [content] : content.map((p) => (p.type === "text" ? p.text : p.type));
    return `${role}: ${parts.join(", ")}`;
  });

const sent: string[][] = [];
const agent = new ToolLoopAgent({
  model,
  tools: { stock: tool({ inputSchema: z.object({}), execute: async () => 7 }) },
  prepareStep: ({ messages }) => void sent.push(outline(messages)),
}) as unknown as Agent;

async function turn(history: ModelMessage[], text: string): Promise<ModelMessage[]> {
  const next = await nextHistory(agent, history, text);
  if (!Array.isArray(next)) throw new Error(process.env.WRONG_TYPE);
  return next;
}

const one = await turn([], "Any chairs?");
const first = outline(one);
const second = outline(await turn(one, "Send two."));
report({ first, second, firstAfterwards: outline(one), sent: sent.at(-1) });
