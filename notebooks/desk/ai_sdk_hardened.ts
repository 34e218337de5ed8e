// The same desk, with what it needs to pass every drill. Each addition names its drill.
import {
  convertToModelMessages,
  generateId,
  isStepCount,
  streamText,
  tool,
  toUIMessageStream,
  validateUIMessages,
  type UIMessage,
} from "ai";
import { z } from "zod";
import { answer, db, loadChat, lookupOrder, model, pay, PROMPT, readToEnd, saveChat, serve, withRequest } from "./shop.ts";
import type { Answer, Request } from "./shop.ts";

const refundOrder = tool({
  description: "Refund an order.",
  inputSchema: z.object({ orderId: z.string() }),
  contextSchema: z.object({ user: z.string() }),
  // crash: the key comes from the business, so it is the same however often the approval is given again.
  execute: ({ orderId }, { context }) => pay(orderId, context.user, `refund:${orderId}`),
});
const tools = { lookupOrder, refundOrder };

// race: one request at a time on a chat, across all workers. Postgres unlocks if this one is killed.
// The lock belongs to the connection, so a worker that serves requests at once needs a connection for each.
async function locked<T>(id: string, work: () => Promise<T>): Promise<T> {
  await db.query("select pg_advisory_lock(hashtextextended($1, 0))", [id]);
  try {
    return await work();
  } finally {
    await db.query("select pg_advisory_unlock(hashtextextended($1, 0))", [id]);
  }
}

// growth: the model gets the newest messages, and the last 20 order ids that older ones named. All are still saved.
// A UIMessage holds its tool calls with their results, so no cut between messages can part them.
function bounded(messages: UIMessage[]): UIMessage[] {
  const older = JSON.stringify(messages.slice(0, -20).map((message) => message.parts));
  const orders = [...new Set(older.match(/ORD-\d+/g)?.reverse())].slice(0, 20);
  const text = `Orders named earlier in this chat: ${orders.join(", ")}.`;
  const note: UIMessage[] = orders.length ? [{ id: "earlier", role: "user", parts: [{ type: "text", text }] }] : [];
  return [...note, ...messages.slice(-20)];
}

async function handle(id: string, request: Request): Promise<Answer> {
  const chat = await loadChat(id);
  if (request.op === "recover") return answer(chat); // a turn is saved when it ends, so none is half done
  const messages = await validateUIMessages({ messages: withRequest(chat, request), tools });
  const result = streamText({
    model,
    instructions: PROMPT,
    messages: await convertToModelMessages(bounded(messages)),
    tools,
    toolsContext: { refundOrder: { user: request.user } },
    toolApproval: { refundOrder: "user-approval" },
    stopWhen: isStepCount(5),
  });
  await readToEnd(
    toUIMessageStream({
      stream: result.stream,
      originalMessages: messages,
      generateMessageId: generateId,
      onEnd: ({ messages }) => saveChat(id, messages),
    }),
  );
  return answer(await loadChat(id));
}

await serve((request) => {
  const id = JSON.stringify([request.user, request.thread]); // isolation: a chat id is only its owner's
  return locked(id, () => handle(id, request));
});
