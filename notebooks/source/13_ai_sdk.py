# %% [markdown]
# # 13 · The Vercel AI SDK: state is yours
#
# The shop's web team moves the support desk to TypeScript. The demo goes well. Then Alice asks about her order on
# a train, and her phone loses its connection. When she comes back, her question is there and the answer is empty.
#
# LangGraph has a checkpointer, and Agno has sessions. The `ai` package has neither: it runs the model and the tools,
# streams the reply, and leaves every byte of state to you. In the next 30 minutes you will write the load, run and
# save yourself, see how the obvious version goes wrong, and give the desk a memory of its customers.
#
# ## TypeScript in this notebook
#
# This lesson runs the real SDK, version 7, under **Node 22 or later**. The next cell looks for Node on your `PATH`,
# or else installs it from conda-forge, and then installs the packages with npm. That needs the network once.
#
# It also adds a notebook command. A cell that begins `%%typescript` is **run in a new Node process**, like a serverless
# function. A cell that begins `%%typescript desk.ts` is saved under that name, so that other cells can import it, or run it
# with `node.run`. Edit them freely. Node ignores the types, and you need to know only a little TypeScript.

# %%
from aids.typescript import Node

import statelab

node = Node(statelab.endpoint())

# %% [markdown]
# First, a model and a tool. The cells find the course's endpoint in `process.env`.
# Give the SDK a model *object*, as here. The SDK's documentation says that a plain string such as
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

# %% language="typescript" magic_args="two_questions.ts"
# import { isStepCount, ToolLoopAgent } from "ai";
# import { model, tools } from "./desk.ts";
#
# const agent = new ToolLoopAgent({ model, tools, stopWhen: isStepCount(5) });
# for (const prompt of ["Look up order ORD-9001.", "What is the carrier?"]) {
#   console.log((await agent.generate({ prompt })).text);
# }

# %%
node.run("two_questions.ts", statelab.endpoint(record="ai-sdk"))

# %% [markdown]
# The agent cannot answer the second question. We gave it an endpoint that records, and the recording says why.
# These are the roles of the messages in each request:

# %%
for messages in statelab.requests("ai-sdk")["messages"]:
    print([message["role"] for message in messages])

# %% [markdown]
# The first question took two steps, and the second step was sent the tool's result. So there is state *within* a
# call. But the next call began again from one message. An agent here is only a group of settings, with no thread id to
# pass and nowhere to keep a thread, which makes it safe to share between customers.
#
# Be careful with the step limit. The SDK's reference gives an agent a default of 20, but the plain functions `generateText` and
# `streamText` a default of 1: the tool runs, and the model never gets to see the result.
#
# What a call added is in `responseMessages`. To continue a conversation, keep those messages, and pass `messages` in place of
# `prompt`.

# %% language="typescript"
# import { ToolLoopAgent, type ModelMessage } from "ai";
# import { model, tools } from "./desk.ts";
#
# const messages: ModelMessage[] = [{ role: "user", content: "Look up order ORD-9001." }];
# const result = await new ToolLoopAgent({ model, tools }).generate({ messages });
# console.log(result.responseMessages.map((message) => message.role));

# %% [markdown]
# `responseMessages` holds the tool call, its result and the answer. Alice's own message is not among them.
#
# ### Exercise 1: be the checkpointer
#
# Finish `nextHistory`. It runs one turn after `history`, and returns the whole history for the next turn, with any tool
# calls and results. The caller may use the old array again, to retry or to branch as in lesson 04, so leave it unchanged.
# `[...a, x, ...b]` makes a new array, like Python's `[*a, x, *b]`.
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
# Every request then has the same five stages. This is lesson 09's stateless worker, but now you write the loading and
# saving.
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
# Any storage works. Ours is a file for each chat, with a function to show what one holds. Like the guide's storage,
# it does not ask whose chat it is. Real storage must also put the logged-in user in each chat's key, as in lesson 09.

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
# Here are the first four stages. The guide says that `validateUIMessages` refuses a message of the wrong shape. That
# matters because one message comes from a browser and the rest may have been saved by last year's code. (`settings` is for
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
# The reply has not arrived yet, so the fifth stage is a callback, `onEnd`, which is given the original messages with the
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
# `say`, from `desk/browser.ts` beside this notebook, acts as the browser: it sends the route a request and reads the
# streamed reply. Alice's two messages are in two cells, and so in two processes.

# %% language="typescript"
# import { say } from "./browser.ts";
# import { POST } from "./route.ts";
# import { saveChat } from "./store.ts";
#
# saveChat("alice", []); // a new chat, each time you run this
# console.log(await say(POST, "alice", "Look up order ORD-9001."));

# %% language="typescript" tags=["varies"]
# import { say } from "./browser.ts";
# import { POST } from "./route.ts";
# import { loadChat, saveChat, showChat } from "./store.ts";
#
# saveChat("alice", loadChat("alice").slice(0, 2)); // only her first turn, each time you run this
# console.log(await say(POST, "alice", "What is the carrier?"), "\n");
# showChat("alice");

# %% [markdown]
# Now the desk remembers. Notice that the tool call and the answer are parts of *one* assistant message.
#
# ## Three ways to damage a chat
#
# ### Messages with no id
#
# Look at the ids in that listing. Our browser gave ids to Alice's messages, but each of the assistant's messages was
# saved with the id `""`. In a file that does no harm. In a table keyed by message id, all the replies would have
# the same key. The fix is the option `generateMessageId`, which we will add soon.
#
# ### The closed tab
#
# **Before you run it:** Alice sends her question and loses her connection. Is the whole turn saved, or none of it?

# %% language="typescript" tags=["varies"]
# import { sayAndLeave } from "./browser.ts";
# import { POST } from "./route.ts";
# import { saveChat, showChat } from "./store.ts";
#
# saveChat("train", []);
# await sayAndLeave(POST, "train", "Look up order ORD-9001.");
# process.on("exit", () => showChat("train")); // when Node has nothing left to do

# %% [markdown]
# Half of the turn is saved: her question, with an empty answer. When the browser left, the stream was cancelled, and `onEnd`
# ran before any of the reply had arrived. The save depends on the stream, so somebody has to read the stream to its end. `consumeSseStream` gives the
# server a copy of its own to read. Here is the route with both fixes:

# %% language="typescript" magic_args="fixed.ts"
# import { consumeStream, createUIMessageStreamResponse, generateId, toUIMessageStream } from "ai";
# import { saveChat } from "./store.ts";
# import { startTurn } from "./turn.ts";
#
# export async function POST(request: Request, settings: object = {}) {
#   const { id, messages, result } = await startTurn(request, settings);
#   const stream = toUIMessageStream({
#     stream: result.stream,
#     originalMessages: messages,
#     generateMessageId: generateId, // give the reply an id
#     onEnd: ({ messages }) => saveChat(id, messages),
#   });
#   return createUIMessageStreamResponse({ stream, consumeSseStream: consumeStream }); // the server reads it too
# }

# %% language="typescript" tags=["varies"]
# import { sayAndLeave } from "./browser.ts";
# import { POST } from "./fixed.ts";
# import { saveChat, showChat } from "./store.ts";
#
# saveChat("train", []);
# await sayAndLeave(POST, "train", "Look up order ORD-9001.");
# process.on("exit", () => showChat("train"));

# %% [markdown]
# The answer is waiting for her, and it has an id. The price is that you pay for replies that nobody may read.
# And what if the server stops, and not the browser? Look at the saved chat at three moments of a turn.

# %% language="typescript"
# import { post } from "./browser.ts";
# import { POST } from "./fixed.ts";
# import { loadChat, saveChat } from "./store.ts";
#
# saveChat("watched", []);
# const look = (moment: string) => console.log(`${moment}: ${loadChat("watched").length} messages saved`);
# const onToolExecutionEnd = () => look("The tool has run");
# await post((request) => POST(request, { onToolExecutionEnd }), "watched", "Look up order ORD-9001.");
# look("POST has returned");
# process.on("exit", () => look("The stream has ended"));

# %% [markdown]
# Nothing is saved until the end, so if the process dies, the whole turn is lost, including the record of any
# tool that had run.
#
# A turn can also end because the provider refuses it. Give the fixed route a model whose API key is no longer valid.

# %% language="typescript" tags=["varies"]
# import { createOpenAI } from "@ai-sdk/openai";
# import { say } from "./browser.ts";
# import { POST } from "./fixed.ts";
# import { saveChat, showChat } from "./store.ts";
#
# const model = createOpenAI({ baseURL: process.env.BASE_URL, apiKey: "revoked" }).chat(process.env.MODEL!);
# saveChat("refused", []);
# await say((request) => POST(request, { model, onError() {} }), "refused", "Look up order ORD-9001.");
# showChat("refused");

# %% [markdown]
# `onEnd` ran for the failed turn too, and again saved an empty answer.
#
# ### Exercise 2: when the model fails
#
# The callback can ask how the turn ended: `onEnd: ({ messages, outcome }) => ...`. The SDK's reference says that
# `outcome.status` is `"completed"`, `"failed"`, `"aborted"` (your server stopped the turn) or `"unknown"`.
#
# Finish `respond`, the second half of a route. `chat` ends with Alice's question, and its messages have ids. Call `save`
# once, when the turn ends. After a completed turn, save the chat and the reply, even if the browser has left. After any
# other turn, save the chat with no reply. Each reply needs a new id.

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

# %% language="typescript" tags=["varies"]
# import { say } from "./browser.ts";
# import { POST } from "./fixed.ts";
# import { saveChat, showChat } from "./store.ts";
#
# saveChat("tabs", []);
# await Promise.all([say(POST, "tabs", "My name is Alice."), say(POST, "tabs", "My city is Leeds.")]);
# showChat("tabs");

# %% [markdown]
# Only one turn is kept. Each request loaded the empty chat and then waited for the model, and the later save replaced the earlier one. It is
# lesson 09's race, and a little worse: there the lost turn survived on a branch, and here it was overwritten.
#
# No option fixes this, since the SDK does not know that you have a database. Use lesson 09's fix: lock the chat from
# before the load until after the save. `desk/ai_sdk_plain.ts` is this route as a worker that keeps its chats in
# Postgres, and `desk/ai_sdk_hardened.ts` adds an advisory lock. The drill runs both, on `statelab.postgres()`.

# %%
for row in statelab.drill(["ai-sdk", "ai-sdk-hardened"], "race").itertuples():
    print(f"{row.worker} {row.outcome}: {row.evidence}")

# %% [markdown]
# In a streaming route, be careful where you release the lock. We saw `POST` return before anything was saved, so a lock that is
# released on return does not protect the save.
#
# ## Store everything, send less
#
# Since the stored chat and the prompt are separate values, you can shorten one and keep the other whole.
# `prepareStep` runs before each model call and may replace its messages, as middleware did in lesson 07. We compare
# sending everything with the SDK's `pruneMessages`, which here drops old tool calls and results, and with a window
# of our own. The window starts at a user's message, so it never separates a tool call from its result.

# %% language="typescript" magic_args="strategies.ts"
# import { pruneMessages, type ModelMessage } from "ai";
#
# export const strategies: Record<string, (messages: ModelMessage[]) => ModelMessage[]> = {
#   everything: (messages) => messages,
#   pruned: (messages) => pruneMessages({ messages, toolCalls: "before-last-2-messages" }),
#   "last 4 turns": (messages) => messages.slice(messages.flatMap((m, at) => (m.role === "user" ? [at] : [])).at(-4)),
# };

# %% [markdown]
# Alice asks about 20 orders in a new chat, and `prepareStep` applies one of these strategies.

# %% language="typescript" magic_args="ticket.ts"
# import { generateId, type ModelMessage } from "ai";
# import { say } from "./browser.ts";
# import { POST } from "./fixed.ts";
# import { loadChat } from "./store.ts";
# import { strategies } from "./strategies.ts";
#
# const name = process.env.STRATEGY!, id = generateId();
# const prepareStep = ({ messages }: { messages: ModelMessage[] }) => ({ messages: strategies[name](messages) });
# for (let n = 9001; n <= 9020; n++) await say((r) => POST(r, { prepareStep }), id, `Look up order ORD-${n}.`);
# console.log(`${name}: ${loadChat(id).length} messages stored`);

# %% [markdown]
# Run that once for each strategy. **Before you run it:** which of the three lines will stop rising?

# %%
strategies = ["everything", "pruned", "last 4 turns"]
for name in strategies:
    node.run("ticket.ts", statelab.endpoint(record=name), STRATEGY=name)
statelab.plot_growth(*strategies, show="sent")

# %% [markdown]
# Only the line of the window, "last 4 turns", stops rising. To see why, count the roles in each run's last request.
# (The pale band adds the tool's definition, which every request also holds.)

# %%
from collections import Counter

for name in strategies:
    print(f"{name}:", dict(Counter(m["role"] for m in statelab.requests(name)["messages"].iloc[-1])))

# %% [markdown]
# Pruning drops the old tool calls and results, but every question and answer is still sent. The saved chat holds
# all 40 messages each time, so Alice can scroll back to ORD-9001 although the window no longer sends it to the model.
# The hardened worker sends a window together with the order ids of older messages, a small form of lesson 07's ledger.
#
# ## Is the state really all yours?
#
# We made our model with `openai.chat(name)`, which uses Chat Completions. The shorter `openai(name)` uses the
# Responses API of lesson 10, where the provider keeps what it has said. (If the model that `STATELAB_MODEL` names has no
# such API, the next cell says so and uses the offline one.) Alice starts a chat on it.

# %% language="typescript" magic_args="responses.ts"
# import { say } from "./browser.ts";
# import { openai } from "./desk.ts";
# import { POST } from "./fixed.ts";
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


def start_chat(provider):
    chat = uuid4().hex
    node.run("responses.ts", provider, CHAT=chat, TEXT="My name is Alice.")
    return chat


provider = statelab.endpoint(record="ai-sdk responses", responses=True)
working_chat = start_chat(provider)
node.run("responses.ts", provider, CHAT=working_chat, TEXT="What is my name?")

# %% [markdown]
# The chat works, and all of it is in our file. But providers do not keep things forever. Start the same chat again, and
# call `provider.forget()`, which makes our provider drop what it holds. **Before you run it:** does the second turn still work?


# %%
def ask_after_forgetting(**settings):
    provider = statelab.endpoint(responses=True)
    chat = start_chat(provider)
    provider.forget()
    node.run("responses.ts", provider, CHAT=chat, TEXT="What is my name?", **settings)


ask_after_forgetting()

# %% [markdown]
# The second turn fails. To see why, inspect the same turn in the chat that worked. Which of its three messages did not come from our
# file?

# %%
statelab.inspect("ai-sdk responses", turn=2)

# %% [markdown]
# The desk's own reply did not come from our file. It is marked *held by provider*. Here it is as our file has it:

# %%
import json

json.loads((node.folder / f"chat-{working_chat}.json").read_bytes())[1]["parts"][-1]

# %% [markdown]
# Beside the text is the provider's id for it, like the id in the server's log. The SDK sent that id instead of the
# text. So a chat that looks complete in our file breaks when the provider's copy expires. With `store: false`
# the SDK sends the text, and the chat works even after the provider has forgotten it:

# %%
ask_after_forgetting(STORE="false")

# %% [markdown]
# ## Memory across chats
#
# A saved chat is a thread. For what should follow Alice into her *next* chat, the job of lesson 04's store, the
# SDK's documentation gives three ways:
#
# | Way | Example | Who keeps the memories | You depend on |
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
# export function addNote(user: string, note: string) {
#   if (!notesOf(user).split("\n").includes(note)) appendFileSync(file(user), `${note}\n`);
# }

# %% [markdown]
# The model chooses *what* to note, so that is in `inputSchema`. It must never choose *whose* notes, so the user is
# in `contextSchema`. Your code fills that in from the login, through `toolsContext`, which the documentation says stays
# out of the prompt. It does the same job as lesson 03's `ToolRuntime.context`.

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
# We script the first visit, so that the model always saves the note.

# %%
note = "My parcels go to the side door."
script = [{"name": "remember", "args": {"note": note}}, "I have made a note."]
node.run("visit.ts", statelab.endpoint(script=script), LOGIN="alice", TEXT=note)

# %% [markdown]
# Then Alice and Bob ask the same question.

# %%
recording = statelab.endpoint(record="ai-sdk memory")
for user in ["alice", "bob"]:
    node.run("visit.ts", recording, LOGIN=user, TEXT="Where do my parcels go?")
assert note not in str(statelab.requests("ai-sdk memory")["messages"].iloc[-1])

# %% [markdown]
# Alice's note followed her into a new chat and a new process, and Bob's prompt never held it. Notes are a customer's
# words, though, and we have put them among our instructions. In production, limit their size and mark them as data.
#
# ### Exercise 3: the right to be forgotten
#
# Write the tool `forget`. The model gives it a `topic`, and it deletes those of the current user's notes that contain
# that exact text, in upper or lower case. It may return any string. The checker passes `toolsContext: { forget: { user } }`.
# Its model makes mistakes: it may add a `user` argument that names someone else, or give an empty topic, which must delete nothing.
#
# `notes` maps each user to a list, and a new customer has no entry. You may need `notes.get(user) ?? []`, `notes.set(user, list)`,
# `list.filter((note) => ...)`, `text.includes(part)` and `text.toLowerCase()`.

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
# - The save depends on the stream. Give the reply an id, read the stream on the server, and look at `outcome`.
# - Of two turns at once, one overwrites the other, even in one process. You must add the lock too.
# - `openai(name)` can depend on the provider's copy of its answers, unless you pass `store: false`.
# - A memory is a tool that writes and a prompt that reads. The user comes from the login, through `toolsContext`.
#
# **Next:** [14 · Where does state live?](14_where_state_lives.ipynb), which puts all three frameworks through the same drills.
#
# ## Going deeper
#
# **An approval is a message.** The SDK's guide to approvals says that with `toolApproval: { refundOrder: "user-approval" }`
# a call ends where the refund would have run, and the request for approval is a part of the reply. To resume, mark
# that part as approved and call again. `desk/ai_sdk_plain.ts` does this, and lesson 14 drills it across two processes.
# The guide warns that a client which sends whole messages, as this lesson's client does, can invent an approval that
# passes validation. Take only the user's text from the browser, or follow the guide and sign approvals with
# `experimental_toolApprovalSecret`.
#
# **Two kinds of context.** Each entry of `toolsContext` goes to one tool. The documentation also has `runtimeContext`,
# for `prepareStep` and the other callbacks of the loop, and says that it too stays out of the prompt.
#
# **The other `consumeStream`.** The persistence guide handles a lost connection with `result.consumeStream()`. Here is our
# first route with that line, and another line that prints when the model has finished.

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

# %% language="typescript" tags=["varies"]
# import { sayAndLeave } from "./browser.ts";
# import { POST } from "./guide.ts";
# import { saveChat, showChat } from "./store.ts";
#
# saveChat("train", []);
# await sayAndLeave(POST, "train", "My name is Alice.");
# process.on("exit", () => showChat("train"));

# %% [markdown]
# `result.consumeStream()` keeps the model running, but in this version `onEnd` still saves only what had arrived when Alice left.
# Only `consumeSseStream` saves the whole answer.
#
# **Reasoning models.** Whether a chat needs the provider's copy can depend on the model's name. Continue a chat on a
# provider that does not have its answers, without `store: false`, under two model names.

# %%
chat = start_chat(statelab.endpoint(responses=True))
empty_provider = statelab.endpoint(script=["You are Alice."], responses=True)
for name in ["gpt-4.1", "gpt-5.2"]:
    print(name)
    node.run("responses.ts", empty_provider, CHAT=chat, TEXT="What is my name?", MODEL=name)

# %% [markdown]
# `gpt-5.2` is the name of a reasoning model, and for that name the SDK sent our saved answer as text. A real model's answer may
# come with reasoning, which ours does not have. So do not rely on this result: pass `store: false`.
#
# **Older names.** Many examples have `stepCountIs`, `onFinish` and `result.toUIMessageStreamResponse()`. The guide to
# version 7 replaces them with `isStepCount`, `onEnd` and `createUIMessageStreamResponse`.
#
# **Surviving a crash.** For checkpoints within a turn, as in lesson 08, the documentation points to durable runtimes
# outside the `ai` package, such as `WorkflowAgent`.
#
# **Read more.** The SDK's guides to [message persistence](https://ai-sdk.dev/docs/ai-sdk-ui/chatbot-message-persistence),
# [memory](https://ai-sdk.dev/docs/agents/memory), [tool approvals](https://ai-sdk.dev/docs/agents/tool-approvals),
# [runtime and tool context](https://ai-sdk.dev/docs/ai-sdk-core/runtime-and-tool-context) and
# [durability](https://ai-sdk.dev/docs/agents/durability).
