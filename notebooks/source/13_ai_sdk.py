# %% [markdown]
# # 13 · The Vercel AI SDK: state is yours
#
# The shop's web team moves the support desk to TypeScript. The demo goes well. Then Alice asks about her order on
# the train, loses the signal, and comes back to her own question with a blank where the answer should be.
#
# LangGraph has a checkpointer, and Agno has sessions. The `ai` package has neither: it runs the model and the tools,
# streams the reply, and leaves every byte of state to you. In the next 30 minutes you will write the load, run and
# save yourself, find three ways in which the obvious version goes wrong, and give the desk a memory of its customers.
#
# ## TypeScript in this notebook
#
# This lesson runs the real SDK, version 7, under **Node 22 or later**. The next cell looks for Node on your `PATH`,
# or else installs it from conda-forge, and then installs the packages with npm. That needs the network once.
#
# It also adds a cell magic. A cell that begins `%%typescript` is **run in a new Node process**, much as a serverless
# function may be. One that begins `%%typescript desk.ts` is saved under that name, for other cells to import. Edit
# them freely. Node strips the types without checking them, and you need little TypeScript to follow along.

# %%
from aids.typescript import Node

import statelab

node = Node(statelab.endpoint(record="ai-sdk"))

# %% [markdown]
# First, a model and a tool. The cells find the course's endpoint in `process.env`, so their calls are recorded like
# any others. Give the SDK a model *object*, as here. By the SDK's documentation, a plain string such as
# `"openai/gpt-5.2"` sends your request to Vercel's hosted gateway.

# %% language="typescript" magic_args="desk.ts"
# import { createOpenAI } from "@ai-sdk/openai";
# import { tool } from "ai";
# import { z } from "zod";
#
# export const openai = createOpenAI({ baseURL: process.env.BASE_URL, apiKey: process.env.API_KEY });
# export const model = openai.chat(process.env.MODEL!);
#
# const lookupOrder = tool({
#   description: "Look up an order.",
#   inputSchema: z.object({ orderId: z.string() }),
#   execute: async ({ orderId }) => ({ orderId, item: "desk lamp", status: "shipped", carrier: "Northpost" }),
# });
# export const tools = { lookupOrder };

# %% [markdown]
# ## An agent that remembers nothing
#
# A `ToolLoopAgent` calls the model, runs the tools that it asks for, and calls it again. Each model call is a
# **step**, and `stopWhen` limits them. **Before you run it:** both questions go to the same agent object, in the same
# process. Will it know the answer to the second?

# %% language="typescript"
# import { isStepCount, ToolLoopAgent } from "ai";
# import { model, tools } from "./desk.ts";
#
# const agent = new ToolLoopAgent({ model, tools, stopWhen: isStepCount(5) });
# for (const prompt of ["Look up order ORD-9001.", "What is the carrier?"]) {
#   console.log((await agent.generate({ prompt })).text);
# }

# %% [markdown]
# It does not. Back in Python, the recording says why. These are the roles of the messages in each request:

# %%
for messages in statelab.requests("ai-sdk")["messages"]:
    print([message["role"] for message in messages])

# %% [markdown]
# The first question took two steps, and the second step was sent the tool's result. So there is state *within* a
# call. But the next call began again from one message. An agent here is a bundle of settings, with no thread id to
# pass and nowhere to keep a thread, which makes it safe to share between customers.
#
# Mind the step limit. The SDK's reference gives an agent a default of 20, but the plain functions `generateText` and
# `streamText` a default of 1: the tool runs, and the model never gets to see the result.
#
# What a call added is in `responseMessages`. To carry a conversation on, keep those, and pass `messages` in place of
# `prompt`.

# %% language="typescript"
# import { ToolLoopAgent, type ModelMessage } from "ai";
# import { model, tools } from "./desk.ts";
#
# const messages: ModelMessage[] = [{ role: "user", content: "Look up order ORD-9001." }];
# const result = await new ToolLoopAgent({ model, tools }).generate({ messages });
# console.log(result.responseMessages.map((message) => message.role));

# %% [markdown]
# The tool call, its result and the answer. Alice's own message is not among them.
#
# ### Exercise 1: be the checkpointer
#
# Finish `nextHistory`. It runs one turn on top of `history`, and returns the history that the next turn should start
# from. The caller may use the old array again, to retry or to branch as in lesson 04, so leave it unchanged:
# `[...a, x, ...b]` makes a new one.
#
# An exercise's answer is a Python string of TypeScript, which the checker runs under Node.

# %% exercise="ts-next-history"
next_history = r"""
import type { Agent, ModelMessage } from "ai";

export async function nextHistory(agent: Agent, history: ModelMessage[], text: string) {
  throw new Error("Not attempted");
}
"""

# %% solution="ts-next-history"
next_history = r"""
import type { Agent, ModelMessage } from "ai";

export async function nextHistory(agent: Agent, history: ModelMessage[], text: string) {
  const messages: ModelMessage[] = [...history, { role: "user", content: text }];
  const result = await agent.generate({ messages });
  return [...messages, ...result.responseMessages];
}
"""

# %%
statelab.exercise("ts-next-history").check(next_history)

# %% [markdown]
# ## Load, validate, convert, stream, save
#
# An array dies with its process, so a web app keeps the chat in a database. The SDK has two kinds of message, and its
# guide advises storing the first:
#
# | | `UIMessage` | `ModelMessage` |
# |---|---|---|
# | Is for | the browser and your database | the model |
# | Holds | an `id`, and `parts`: text, tool calls with their results, your own data | a `role` and `content` |
# | A turn with one tool call is | 2 messages | 4 messages |
#
# Every request then makes the same five moves. It is lesson 09's stateless worker, with the loading and saving in
# plain sight.
#
# ```mermaid
# flowchart LR
#     browser([Browser]) -->|"chat id, new message"| load
#     subgraph route [Your route]
#         load[1 load] --> validate[2 validate] --> convert[3 convert] --> run[4 streamText] --> save[5 save]
#     end
#     database[("Your database: UIMessage[]")] --> load
#     save --> database
#     run <-->|"ModelMessage[]"| model[Model API]
#     run -.->|"the reply, streamed"| browser
# ```
#
# Any storage will do. Ours is a file for each chat, with a function to show what one holds. Like the guide's,
# it does not ask whose chat it is. A real one must also key each chat by the logged-in user, as in lesson 09.

# %% language="typescript" magic_args="store.ts"
# import { existsSync, readFileSync, writeFileSync } from "node:fs";
# import type { UIMessage } from "ai";
#
# const file = (id: string) => `chat-${encodeURIComponent(id)}.json`; // an id is never a path
#
# export const loadChat = (id: string): UIMessage[] =>
#   existsSync(file(id)) ? JSON.parse(readFileSync(file(id), "utf8")) : [];
# export const saveChat = (id: string, messages: UIMessage[]) => writeFileSync(file(id), JSON.stringify(messages));
#
# export function showChat(id: string) {
#   for (const { id: messageId, role, parts } of loadChat(id)) {
#     const shown = parts.map((p) => (p.type === "text" ? p.text : p.type)).filter((p) => p && p !== "step-start");
#     console.log(role.padEnd(9), `id=${messageId.slice(0, 4).padEnd(4)}`, shown.join(" + ").slice(0, 75) || "(empty)");
#   }
# }

# %% [markdown]
# Here are the first four moves. `validateUIMessages`, says the guide, refuses a message of the wrong shape. That
# matters because one comes from a browser and the rest may have been saved by last year's code. (`settings` is for
# later experiments.)

# %% language="typescript" magic_args="turn.ts"
# import { convertToModelMessages, isStepCount, streamText, validateUIMessages } from "ai";
# import { model, tools } from "./desk.ts";
# import { loadChat } from "./store.ts";
#
# export async function startTurn(request: Request, settings: object = {}) {
#   const { id, message } = await request.json();
#   const chat = loadChat(id);                                                           // 1
#   const messages = await validateUIMessages({ messages: [...chat, message], tools });  // 2
#   const prompt = await convertToModelMessages(messages);                               // 3
#   const result = streamText({ model, tools, prompt, stopWhen: isStepCount(5), ...settings }); // 4
#   return { id, messages, result };
# }

# %% [markdown]
# The reply is still to come, so the fifth move is a callback, `onEnd`, which is given the original messages with the
# reply added. In the guide, a `POST` like this one is the route of a Next.js app.

# %% language="typescript" magic_args="route.ts"
# import { createUIMessageStreamResponse, toUIMessageStream } from "ai";
# import { saveChat } from "./store.ts";
# import { startTurn } from "./turn.ts";
#
# export async function POST(request: Request) {
#   const { id, messages, result } = await startTurn(request);
#   const stream = toUIMessageStream({
#     stream: result.stream,
#     originalMessages: messages,
#     onEnd: ({ messages }) => saveChat(id, messages), // 5
#   });
#   return createUIMessageStreamResponse({ stream });
# }

# %% [markdown]
# `say`, from `desk/browser.ts` beside this notebook, plays the browser: it hands the route a request and reads the
# streamed reply. Alice's two messages are in two cells, and so in two processes.

# %% language="typescript"
# import { say } from "./browser.ts";
# import { POST } from "./route.ts";
# import { saveChat } from "./store.ts";
#
# saveChat("alice", []); // a new chat, each time you run this
# console.log(await say(POST, "alice", "Look up order ORD-9001."));

# %% language="typescript"
# import { say } from "./browser.ts";
# import { POST } from "./route.ts";
# import { showChat } from "./store.ts";
#
# console.log(await say(POST, "alice", "What is the carrier?"), "\n");
# showChat("alice");

# %% [markdown]
# Now the desk remembers. Notice that the tool call and the answer are parts of *one* assistant message.
#
# ## Three ways to spoil a chat
#
# ### Messages with no id
#
# Look at the ids in that listing. Our browser named Alice's messages, but nobody named the assistant's: each was
# saved with the id `""`. In a file that does no harm. In a table keyed by message id, each reply would collide with
# the last. The mend is one option, `generateMessageId`, which we will add in a moment.
#
# ### The closed tab
#
# **Before you run it:** Alice sends her question and loses the signal. Is the whole turn saved, or none of it?

# %% language="typescript"
# import { sayAndLeave } from "./browser.ts";
# import { POST } from "./route.ts";
# import { saveChat, showChat } from "./store.ts";
#
# saveChat("train", []);
# await sayAndLeave(POST, "train", "Look up order ORD-9001.");
# process.on("exit", () => showChat("train")); // when Node has nothing left to do

# %% [markdown]
# Neither. The browser's leaving cancelled the stream, `onEnd` ran with the reply as it stood, and an empty answer was
# saved. The save hangs on the stream, so somebody has to read the stream to its end. `consumeSseStream` gives the
# server a copy of its own to read. Here is the route with both mends:

# %% language="typescript" magic_args="mended.ts"
# import { consumeStream, createUIMessageStreamResponse, generateId, toUIMessageStream } from "ai";
# import { saveChat } from "./store.ts";
# import { startTurn } from "./turn.ts";
#
# export async function POST(request: Request, settings: object = {}) {
#   const { id, messages, result } = await startTurn(request, settings);
#   const stream = toUIMessageStream({
#     stream: result.stream,
#     originalMessages: messages,
#     generateMessageId: generateId, // name the reply
#     onEnd: ({ messages }) => saveChat(id, messages),
#   });
#   return createUIMessageStreamResponse({ stream, consumeSseStream: consumeStream }); // read it, whoever leaves
# }

# %% language="typescript"
# import { sayAndLeave } from "./browser.ts";
# import { POST } from "./mended.ts";
# import { saveChat, showChat } from "./store.ts";
#
# saveChat("train", []);
# await sayAndLeave(POST, "train", "Look up order ORD-9001.");
# process.on("exit", () => showChat("train"));

# %% [markdown]
# The answer is waiting for her, and it has an id. The price is that you pay for replies that nobody may read.
# And what if the server is lost, and not the browser? Look at the saved chat at three moments of a turn.

# %% language="typescript"
# import { post } from "./browser.ts";
# import { POST } from "./mended.ts";
# import { loadChat, saveChat } from "./store.ts";
#
# saveChat("watched", []);
# const look = (moment: string) => console.log(`${moment}: ${loadChat("watched").length} messages saved`);
# const onToolExecutionEnd = () => look("The tool has run");
# await post((request) => POST(request, { onToolExecutionEnd }), "watched", "Look up order ORD-9001.");
# look("POST has returned");
# process.on("exit", () => look("The stream has ended"));

# %% [markdown]
# Nothing is saved until the end, so a process that dies takes the whole turn with it, including the record of any
# tool that had run.
#
# A turn can also end because the provider refuses it. Give the mended route a model whose key has been revoked.

# %% language="typescript"
# import { createOpenAI } from "@ai-sdk/openai";
# import { say } from "./browser.ts";
# import { POST } from "./mended.ts";
# import { saveChat, showChat } from "./store.ts";
#
# const model = createOpenAI({ baseURL: process.env.BASE_URL, apiKey: "revoked" }).chat(process.env.MODEL!);
# saveChat("refused", []);
# await say((request) => POST(request, { model, onError() {} }), "refused", "Look up order ORD-9001.");
# showChat("refused");

# %% [markdown]
# ### Exercise 2: when the model fails
#
# `onEnd` ran for the failed turn too, and saved an empty answer after all. Beside `messages`, says the SDK's
# reference, the callback is given `outcome`, whose `status` is `"completed"`, `"failed"`, `"aborted"` or `"unknown"`.
#
# Finish `respond`, the second half of a route. It calls `save` once, when the turn ends. After a completed turn it saves
# the whole chat, even if the browser has left. After any other, it saves Alice's question and all before it, but
# no reply. Every saved message needs an id of its own.

# %% exercise="ts-save-on-end"
respond = r"""
import { consumeStream, createUIMessageStreamResponse, generateId, toUIMessageStream } from "ai";
import type { TextStreamPart, ToolSet, UIMessage } from "ai";

type Reply = ReadableStream<TextStreamPart<ToolSet>>; // result.stream

export function respond(reply: Reply, chat: UIMessage[], save: (chat: UIMessage[]) => void): Response {
  throw new Error("Not attempted");
}
"""

# %% solution="ts-save-on-end"
respond = r"""
import { consumeStream, createUIMessageStreamResponse, generateId, toUIMessageStream } from "ai";
import type { TextStreamPart, ToolSet, UIMessage } from "ai";

type Reply = ReadableStream<TextStreamPart<ToolSet>>; // result.stream

export function respond(reply: Reply, chat: UIMessage[], save: (chat: UIMessage[]) => void): Response {
  const stream = toUIMessageStream({
    stream: reply,
    originalMessages: chat,
    generateMessageId: generateId,
    onEnd: ({ messages, outcome }) => save(outcome.status === "completed" ? messages : chat),
  });
  return createUIMessageStreamResponse({ stream, consumeSseStream: consumeStream });
}
"""

# %%
statelab.exercise("ts-save-on-end").check(respond)

# %% [markdown]
# ### Two turns at once
#
# Alice has the chat open in two tabs, and writes in both. **Before you run it:** JavaScript runs one thing at a time,
# and this is a single process. Is that enough to keep both turns?

# %% language="typescript"
# import { say } from "./browser.ts";
# import { POST } from "./mended.ts";
# import { saveChat, showChat } from "./store.ts";
#
# saveChat("tabs", []);
# await Promise.all([say(POST, "tabs", "My name is Alice."), say(POST, "tabs", "My city is Leeds.")]);
# showChat("tabs");

# %% [markdown]
# No. Each request loaded the empty chat and then waited for the model, and the later save replaced the earlier. It is
# lesson 09's race, and a little worse: there the lost turn survived on a branch, and here it was overwritten.
#
# No option mends this, since the SDK does not know that you have a database. Lesson 09's mend does: lock the chat from
# before the load until after the save. `desk/ai_sdk_plain.ts` is this route as a worker that keeps its chats in
# Postgres, and `desk/ai_sdk_hardened.ts` adds an advisory lock. The drill runs both, on `statelab.postgres()`.

# %%
for row in statelab.drill(["ai-sdk", "ai-sdk-hardened"], "race").itertuples():
    print(f"{row.worker} {row.outcome}: {row.evidence}")

# %% [markdown]
# In a streaming route, take care where you let go. We saw `POST` return before anything was saved, so a lock that is
# released on return has not covered the save.
#
# ## Store everything, send less
#
# Since the stored chat and the prompt are separate values, you can shorten one and keep the other whole.
# `prepareStep` runs before each model call and may replace its messages, as middleware did in lesson 07. We compare
# sending everything with the SDK's `pruneMessages`, which here drops old tool calls and results, and with a window
# of our own. The window starts at a user's message, so it never parts a tool call from its result.

# %% language="typescript" magic_args="strategies.ts"
# import { pruneMessages, type ModelMessage } from "ai";
#
# export const strategies: Record<string, (messages: ModelMessage[]) => ModelMessage[]> = {
#   everything: (messages) => messages,
#   pruned: (messages) => pruneMessages({ messages, toolCalls: "before-last-2-messages" }),
#   "last 4 turns": (messages) => messages.slice(messages.flatMap((m, at) => (m.role === "user" ? [at] : [])).at(-4)),
# };

# %% [markdown]
# Alice asks about 20 orders in a new chat, with one of them as `prepareStep`.

# %% language="typescript" magic_args="ticket.ts"
# import { generateId, type ModelMessage } from "ai";
# import { say } from "./browser.ts";
# import { POST } from "./mended.ts";
# import { loadChat } from "./store.ts";
# import { strategies } from "./strategies.ts";
#
# const name = process.env.STRATEGY!, id = generateId();
# const prepareStep = ({ messages }: { messages: ModelMessage[] }) => ({ messages: strategies[name](messages) });
# for (let n = 9001; n <= 9020; n++) await say((r) => POST(r, { prepareStep }), id, `Look up order ORD-${n}.`);
# console.log(`${name}: ${loadChat(id).length} messages stored`);

# %% [markdown]
# Run that once for each strategy. **Before you run it:** which of the three lines will level off?

# %%
strategies = ["everything", "pruned", "last 4 turns"]
for name in strategies:
    node.endpoint = statelab.endpoint(record=name)
    node.run("ticket.ts", STRATEGY=name)
statelab.plot_growth(*strategies, show="sent")

# %% [markdown]
# Only the window's. To see why, count the roles in each run's last request.

# %%
from collections import Counter

for name in strategies:
    print(f"{name}:", dict(Counter(m["role"] for m in statelab.requests(name)["messages"].iloc[-1])))

# %% [markdown]
# Pruning drops the old tool calls and results, but every question and answer is still sent. The saved chat holds
# all 40 messages each time, so Alice can scroll back to ORD-9001 although the windowed model can no longer see it.
# The hardened worker sends a window together with the order ids that fell out of it, a small form of lesson 07's ledger.
#
# ## Is the state really all yours?
#
# We made our model with `openai.chat(name)`, which speaks Chat Completions. The shorter `openai(name)` speaks the
# Responses API of lesson 10, where the provider keeps what it has said. (If the model that `STATELAB_MODEL` names has no
# such API, the next cell says so and uses the offline one.) Alice starts a chat on it.

# %% language="typescript" magic_args="responses.ts"
# import { say } from "./browser.ts";
# import { openai } from "./desk.ts";
# import { POST } from "./mended.ts";
#
# const { CHAT, TEXT, MODEL, STORE } = process.env;
# const settings = {
#   model: openai(MODEL!),
#   providerOptions: STORE === "false" ? { openai: { store: false } } : {},
#   onError: ({ error }: { error: Error }) => console.log("Server log:", error.message),
# };
# console.log("Alice sees:", await say((request) => POST(request, settings), CHAT!, TEXT!));

# %%
from uuid import uuid4

node.endpoint, chat = statelab.endpoint(record="ai-sdk responses", responses=True), uuid4().hex
for text in ["My name is Alice.", "What is my name?"]:
    node.run("responses.ts", CHAT=chat, TEXT=text)

# %% [markdown]
# All is well, and the whole chat is in our file. **Before you run it:** providers do not keep things for ever.
# `forget()` makes ours drop what it holds. Does that matter to us?

# %%
node.endpoint.forget()
node.run("responses.ts", CHAT=chat, TEXT="What is my name?")

# %% [markdown]
# It does. For the reason, inspect the last turn that worked. Which of its three messages did not come from our
# file?

# %%
statelab.inspect("ai-sdk responses", turn=2)

# %% [markdown]
# The desk's own reply, which is marked *held by provider*. Here it is as our file has it:

# %%
import json

json.loads((node.folder / f"chat-{chat}.json").read_bytes())[1]["parts"][-1]

# %% [markdown]
# Beside the text is the provider's id for it, the one in the server's log, and the SDK sends that id in place of the
# text. So a chat that looks self-contained breaks on the day that the provider's copy expires. With `store: false`
# the SDK sends the text, and even this broken chat comes back:

# %%
node.run("responses.ts", CHAT=chat, TEXT="What is my name?", STORE="false")

# %% [markdown]
# ## Memory across chats
#
# A saved chat is a thread. For what should follow Alice into her *next* chat, the job of lesson 04's store, the
# SDK's documentation gives three ways:
#
# | Way | Example | Who keeps the memories | It ties you to |
# |---|---|---|---|
# | A tool that the provider defines | Anthropic's memory tool | you: the model knows the commands, and you write `execute` | that vendor's models |
# | A memory provider | Mem0, Letta | the service, which also decides what to keep and recall | that service |
# | A tool of your own | below | you | nothing |
#
# The first two need a vendor's model or service, so this course does not run them. For the third, we keep a file of
# notes for each customer.

# %% language="typescript" magic_args="notes.ts"
# import { appendFileSync, existsSync, readFileSync } from "node:fs";
#
# const file = (user: string) => `notes-${encodeURIComponent(user)}.txt`;
# export const notesOf = (user: string) => (existsSync(file(user)) ? readFileSync(file(user), "utf8") : "");
# export const addNote = (user: string, note: string) => appendFileSync(file(user), `${note}\n`);

# %% [markdown]
# The model chooses *what* to note, so that is in `inputSchema`. It must never choose *whose* notes, so the user is
# in `contextSchema`. Your code fills that in from the login, through `toolsContext`, which the documentation says stays
# out of the prompt. It is the counterpart of lesson 03's `ToolRuntime.context`.

# %% language="typescript" magic_args="memory.ts"
# import { tool } from "ai";
# import { z } from "zod";
# import { addNote } from "./notes.ts";
#
# export const remember = tool({
#   description: "Remember a lasting fact about the customer.",
#   inputSchema: z.object({ note: z.string() }),
#   contextSchema: z.object({ user: z.string() }),
#   execute: async ({ note }, { context }) => {
#     addNote(context.user, note);
#     return "Saved.";
#   },
# });

# %% [markdown]
# Writing is half of a memory. The other half is to put the notes where the model will see them: here, into the
# instructions of every call. No chat is loaded, so each message below starts a new conversation.

# %% language="typescript" magic_args="visit.ts"
# import { generateText, isStepCount } from "ai";
# import { model } from "./desk.ts";
# import { remember } from "./memory.ts";
# import { notesOf } from "./notes.ts";
#
# const user = process.env.LOGIN!;
# const { text } = await generateText({
#   model,
#   instructions: `You are a support desk. Your notes on this customer:\n${notesOf(user)}`,
#   prompt: process.env.TEXT!,
#   tools: { remember },
#   toolsContext: { remember: { user } },
#   stopWhen: isStepCount(5),
# });
# console.log(`To ${user}: ${text}`);

# %% [markdown]
# We script the first visit, so that the note is certain to be taken.

# %%
note = "My parcels go to the side door."
script = [{"name": "remember", "args": {"note": note}}, "I have made a note."]
node.endpoint = statelab.endpoint(script=script)
node.run("visit.ts", LOGIN="alice", TEXT=note)

# %% [markdown]
# Then Alice and Bob ask the same question.

# %%
node.endpoint = statelab.endpoint(record="ai-sdk memory")
for user in ["alice", "bob"]:
    node.run("visit.ts", LOGIN=user, TEXT="Where do my parcels go?")
assert note not in str(statelab.requests("ai-sdk memory")["messages"].iloc[-1])

# %% [markdown]
# Alice's note followed her into a new chat and a new process, and Bob's prompt never held it. Notes are a customer's
# words, though, and we have put them among our instructions. In production, cap their size and mark them as data.
#
# ### Exercise 3: the right to be forgotten
#
# Write the tool `forget`. The model gives it a `topic`, and it deletes those of the current user's notes that contain
# the topic, in upper or lower case. `notes` maps each user to a list, and a new customer has no entry. The checker passes
# `toolsContext: { forget: { user } }`, and its model does not always behave: it may name another user, or give an
# empty topic, which should delete nothing.

# %% exercise="ts-forget-tool"
forget_tool = r"""
import { tool } from "ai";
import { z } from "zod";

export const notes = new Map<string, string[]>();

export const forget = tool({
  description: "Forget the customer's notes on a topic.",
  inputSchema: z.object({ topic: z.string() }),
  execute: async (): Promise<string> => {
    throw new Error("Not attempted");
  },
});
"""

# %% solution="ts-forget-tool"
forget_tool = r"""
import { tool } from "ai";
import { z } from "zod";

export const notes = new Map<string, string[]>();

export const forget = tool({
  description: "Forget the customer's notes on a topic.",
  inputSchema: z.object({ topic: z.string() }),
  contextSchema: z.object({ user: z.string() }),
  execute: async ({ topic }, { context }) => {
    if (!topic.trim()) return "Name a topic.";
    const held = notes.get(context.user) ?? [];
    notes.set(context.user, held.filter((note) => !note.toLowerCase().includes(topic.toLowerCase())));
    return "Forgotten.";
  },
});
"""

# %%
statelab.exercise("ts-forget-tool").check(forget_tool)

# %% [markdown]
# ## What to remember
#
# - An AI SDK agent keeps nothing between calls. The history is an array, and it is yours.
# - A route loads, validates, converts, streams and saves. Store `UIMessage`s, and send `ModelMessage`s.
# - The save hangs on the stream. Name the reply, read the stream on the server, and look at `outcome`.
# - Of two turns at once, one overwrites the other, even in one process. The lock is yours too.
# - `openai(name)` leans on the provider's copy of its answers, unless you pass `store: false`.
# - A memory is a tool that writes and a prompt that reads. The user comes from the login, through `toolsContext`.
#
# **Next:** [14 · Where does state live?](14_where_state_lives.ipynb), which puts all three frameworks through the same drills.
#
# ## Going deeper
#
# **An approval is a message.** By the SDK's guide to approvals, with `toolApproval: { refundOrder: "user-approval" }`
# a call ends where the refund would have run, and the request for approval is a part of the reply. To resume, mark
# that part as approved and call again. `desk/ai_sdk_plain.ts` does this, and lesson 14 drills it across two processes.
# The guide warns that a client which supplies the messages, as this lesson's does, can make up an approval that
# passes validation. Take only the user's text from the browser, or follow the guide and sign approvals with
# `experimental_toolApprovalSecret`.
#
# **Two kinds of context.** Each entry of `toolsContext` goes to one tool. The documentation also has `runtimeContext`,
# for `prepareStep` and the other callbacks of the loop, and says that it too stays out of the prompt.
#
# **The other `consumeStream`.** The persistence guide answers a disconnect with `result.consumeStream()`. Here is our
# first route with that line, and one that says when the model has finished.

# %% language="typescript" magic_args="guide.ts"
# import { createUIMessageStreamResponse, toUIMessageStream } from "ai";
# import { saveChat } from "./store.ts";
# import { startTurn } from "./turn.ts";
#
# export async function POST(request: Request) {
#   const { id, messages, result } = await startTurn(request);
#   result.consumeStream();
#   result.text.then((text) => console.log("The model finished:", text));
#   const stream = toUIMessageStream({
#     stream: result.stream, originalMessages: messages, onEnd: ({ messages }) => saveChat(id, messages),
#   });
#   return createUIMessageStreamResponse({ stream });
# }

# %% language="typescript"
# import { sayAndLeave } from "./browser.ts";
# import { POST } from "./guide.ts";
# import { saveChat, showChat } from "./store.ts";
#
# saveChat("train", []);
# await sayAndLeave(POST, "train", "My name is Alice.");
# process.on("exit", () => showChat("train"));

# %% [markdown]
# It keeps the model running, but in this version `onEnd` still saves the reply as it stood when she left.
# `consumeSseStream` is the one that saves the whole answer.
#
# **Reasoning models.** Whether `forget()` breaks a chat can depend on the model's name. Carry on the chat whose answers
# the provider has lost, without `store: false`, under two names.

# %%
node.endpoint = statelab.endpoint(script=["You are Alice."], responses=True)
for name in ["gpt-4.1", "gpt-5.2"]:
    print(name)
    node.run("responses.ts", CHAT=chat, TEXT="What is my name?", MODEL=name)

# %% [markdown]
# The second is a reasoning model's name, and for that the SDK sent our answers as text. They have no reasoning before
# them, as a real model's may, so do not count on this: pass `store: false`.
#
# **Older names.** Many examples have `stepCountIs`, `onFinish` and `result.toUIMessageStreamResponse()`. The guide to
# version 7 replaces them with `isStepCount`, `onEnd` and `createUIMessageStreamResponse`.
#
# **Surviving a crash.** For checkpoints within a turn, as in lesson 08, the documentation points to durable runtimes
# outside the `ai` package, such as `WorkflowAgent`.
#
# **Read on.** The SDK's guides to [message persistence](https://ai-sdk.dev/docs/ai-sdk-ui/chatbot-message-persistence),
# [memory](https://ai-sdk.dev/docs/agents/memory), [tool approvals](https://ai-sdk.dev/docs/agents/tool-approvals),
# [runtime and tool context](https://ai-sdk.dev/docs/ai-sdk-core/runtime-and-tool-context) and
# [durability](https://ai-sdk.dev/docs/agents/durability).
