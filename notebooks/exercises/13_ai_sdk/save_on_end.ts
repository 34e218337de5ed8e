// Runs a learner's respond with a browser that stays, one that leaves, a provider that refuses, and a stop.
import { convertToModelMessages, streamText, type LanguageModel, type UIMessage } from "ai";
import { respond } from "./answer.ts";
import { model, modelWith, report } from "./model.ts";

async function turn(model: LanguageModel, leaves: boolean, abortSignal?: AbortSignal) {
  const chat: UIMessage[] = [
    { id: "a", role: "user", parts: [{ type: "text", text: "Hello." }] },
    { id: "b", role: "assistant", parts: [{ type: "text", text: "Hello, Mei." }] },
    { id: "c", role: "user", parts: [{ type: "text", text: "Any chairs?" }] },
  ];
  const saves: UIMessage[][] = [];
  const messages = await convertToModelMessages(chat);
  const result = streamText({ model, messages, abortSignal, onError: () => {} });
  const response = respond(result.stream, chat, (saved) => void saves.push(structuredClone(saved)));
  if (!(response instanceof Response)) throw new Error(process.env.WRONG_TYPE);
  if (leaves) void response.body?.cancel();
  return { saves, streamed: leaves ? "" : await response.text() };
}

report({
  stays: await turn(model, false),
  leaves: await turn(model, true),
  fails: await turn(modelWith("not the key"), false),
  stopped: await turn(model, false, AbortSignal.abort()),
});
