// What the desk's TypeScript workers share: the shop's systems, the chats table, and the drills' protocol.
import { createInterface } from "node:readline";
import { createOpenAI } from "@ai-sdk/openai";
import { generateId, isToolUIPart, tool, type UIMessage, type UIMessageChunk } from "ai";
import pg from "pg";
import { z } from "zod";

type Start = {
  model: { base_url: string; api_key: string; name: string };
  database_url: string;
  ledger_url: string;
};
export type Request = { user: string; thread: string } & (
  | { op: "turn"; text: string }
  | { op: "approve" }
  | { op: "recover" }
);
export type Answer = { reply: string } | { pending: true } | { error: string };

const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
const start: Start = JSON.parse((await lines.next()).value);

export const PROMPT = "You are the support desk of an online shop.";

// .chat() speaks Chat Completions. Called directly, the provider would use the Responses API.
const provider = createOpenAI({ baseURL: start.model.base_url, apiKey: start.model.api_key });
export const model = provider.chat(start.model.name);

export const lookupOrder = tool({
  description: "Look up an order.",
  inputSchema: z.object({ orderId: z.string() }),
  execute: async ({ orderId }) => `${orderId} was delivered on Monday.`,
});

/** Call the payment service. It pays every request, unless it has seen the request's key before. */
export async function pay(orderId: string, user: string, idempotencyKey?: string): Promise<string> {
  const response = await fetch(start.ledger_url, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ order_id: orderId, user, idempotency_key: idempotencyKey }),
    signal: AbortSignal.timeout(60_000),
  });
  if (!response.ok) throw new Error(`The payment service answered ${response.status}.`);
  return `Refunded ${orderId}.`;
}

// The SDK stores nothing, so this is its guide's loadChat and saveChat, on Postgres. The guide advises json and
// not jsonb, which reorders keys and so defeats a provider's prompt cache.
export const db = new pg.Client(start.database_url);
await db.connect();
await db.query("create table if not exists ai_sdk_chats (id text primary key, messages json not null)");

export async function loadChat(id: string): Promise<UIMessage[]> {
  const { rows } = await db.query("select messages from ai_sdk_chats where id = $1", [id]);
  return rows[0]?.messages ?? [];
}

export async function saveChat(id: string, messages: UIMessage[]): Promise<void> {
  await db.query(
    "insert into ai_sdk_chats values ($1, $2) on conflict (id) do update set messages = excluded.messages",
    [id, JSON.stringify(messages)],
  );
}

const isWaiting = (part: UIMessage["parts"][number]) => isToolUIPart(part) && part.state === "approval-requested";

/** What useChat does in a browser: sendMessage adds a message, and addToolApprovalResponse edits the last. */
export function withRequest(chat: UIMessage[], request: Request): UIMessage[] {
  const last = chat.at(-1);
  const waiting = last?.parts.some(isWaiting);
  if (request.op === "turn") {
    if (waiting) throw new Error("A refund is waiting for approval."); // its tool call would go unanswered
    return [...chat, { id: generateId(), role: "user", parts: [{ type: "text", text: request.text }] }];
  }
  if (!last || !waiting) throw new Error("No refund is waiting for approval.");
  const parts = last.parts.map((part) =>
    isToolUIPart(part) && part.state === "approval-requested"
      ? { ...part, state: "approval-responded" as const, approval: { ...part.approval, approved: true } }
      : part,
  );
  return chat.with(-1, { ...last, parts });
}

/** Read a reply to its end, as a browser would. A failure arrives as one of its chunks. */
export async function readToEnd(stream: ReadableStream<UIMessageChunk>): Promise<void> {
  let failure: string | undefined;
  for await (const chunk of stream) if (chunk.type === "error") failure = chunk.errorText;
  if (failure !== undefined) throw new Error(failure);
}

export function answer(chat: UIMessage[]): Answer {
  const parts = chat.at(-1)?.parts;
  if (!parts) return { error: "There is no such thread." };
  if (parts.some(isWaiting)) return { pending: true };
  return { reply: parts.map((part) => (part.type === "text" ? part.text : "")).join("") };
}

/** A line of JSON in, a line of JSON out, until the input ends. */
export async function serve(handle: (request: Request) => Promise<Answer>): Promise<void> {
  console.log(JSON.stringify({ ready: true }));
  for await (const line of lines) {
    try {
      console.log(JSON.stringify(await handle(JSON.parse(line))));
    } catch (error) {
      console.log(JSON.stringify({ error: String(error) }));
    }
  }
  await db.end();
}
