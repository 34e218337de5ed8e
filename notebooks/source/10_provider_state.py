# %% [markdown]
# # 10 · State the provider keeps
#
# You move the support desk to OpenAI's Responses API, which remembers conversations for you. Each request shrinks to
# one line, and you delete your table of messages. But the bill does not fall. And when Alice comes back six weeks later
# about her refund, every message she sends ends in an error.
#
# In the next 30 minutes you will see what a provider keeps, what it leaves to you, and what you still pay for. Then
# you will write a turn that still works when the provider has forgotten.
#
# ## What counts as evidence here
#
# The client in this lesson is the real `openai` package. **The provider is not OpenAI.** It is statelab's endpoint,
# written to follow OpenAI's documentation. So a cell proves what a client sends, but only illustrates what OpenAI's
# service does with it. Statements about that service are marked **(docs)**: they come from its guides, linked at
# the end, or from the `openai` package's docstrings. Anything else that we say about "the provider" was observed
# only on our endpoint.
#
# If `STATELAB_MODEL` names a provider that has this API, the cells without a `script` run there, and store their
# messages there. If it lacks the API, the endpoint says so and uses the offline model. Each experiment calls
# `connect`, to get a provider and a recording of its own.

# %%
import openai

import statelab


def connect(run, **options):
    provider = statelab.endpoint(record=run, responses=True, **options)
    return provider, openai.OpenAI(base_url=provider.base_url, api_key=provider.api_key)


MODEL = statelab.endpoint(responses=True).model

# %% [markdown]
# ## A conversation with no history
#
# `responses.create` takes an `input`, which is a text or a list of messages, and returns a **response** with an `id`.
# The provider keeps both sides of the exchange, since `store` is true unless you say otherwise **(docs)**.
#
# **Before you run it:** Alice gives her order number, and then asks for it twice. Neither question comes with any
# history, but the second names the earlier response. Which question gets the order number?

# %%
TELL, ASK = "My order number is ORD-9001.", "What is my order number?"

_, client = connect("linked")
told = client.responses.create(model=MODEL, input=TELL)
alone = client.responses.create(model=MODEL, input=ASK)
linked = client.responses.create(model=MODEL, input=ASK, previous_response_id=told.id)
print("alone: ", alone.output_text)
print("linked:", linked.output_text)

# %% [markdown]
# Only the question that names the earlier response gets the order number. The client object remembers nothing, and
# neither does the model. Given a `previous_response_id`, the provider looks up that response and all those before
# it, a **chain**, and puts them in front of your input.
#
# ```mermaid
# flowchart LR
#     subgraph yours [Your side]
#         heads[("The latest id of each thread")] <--> worker[Worker]
#     end
#     subgraph theirs [The provider]
#         api[Responses API] <-->|load, save| stored[("Stored responses")]
#         api -->|"sent: the whole history"| model[Model]
#     end
#     worker -->|"wire: one message and an id"| api
# ```
#
# It is lesson 09's load, run and save, done on the other side of the API. So a request now has two sizes. The **wire**
# is what your client transmits, and **sent** is, as before, what the model receives. The endpoint records both, and
# `last_call` lists what the model saw in a run's latest call, with where each message came from.

# %%
from aids.chains import last_call

last_call("linked")

# %% [markdown]
# One message crossed the wire. The provider held the other two.
#
# ## The request stays small, and the bill does not
#
# Play 40 turns of Alice's long ticket twice, with the desk's replies scripted from the transcript. First, the way you
# know: keep a list, and send all of it each time.

# %%
from aids.chains import dialogue

alice_says, desk_says = dialogue(turns=40)
_, resender = connect("whole list", script=desk_says)
history = []
for text in alice_says:
    history.append({"role": "user", "content": text})
    response = resender.responses.create(model=MODEL, input=history, store=False)
    history.append({"role": "assistant", "content": response.output_text})

# %% [markdown]
# Then as a chain, where we keep only the latest id, the **head**. **Before you run it:** over the 40 turns, how
# much less does the model read?

# %%
_, chainer = connect("chained", script=desk_says)
head = None
for text in alice_says:
    head = chainer.responses.create(model=MODEL, input=text, previous_response_id=head).id

statelab.plot_growth("whole list", "chained", show=("wire", "sent"))

# %%
totals = statelab.growth("whole list", "chained").groupby("run")[["wire_tokens", "sent_tokens"]].sum()
assert totals["sent_tokens"].nunique() == 1
totals

# %% [markdown]
# The model reads exactly as much with a chain as with a list: in the lower panel, one line lies on the other. The
# chain put 769 tokens on the wire, and the model still read 41,464. The bill follows the second number, because
# every earlier token of a chain is billed again as input **(docs)**. The total grows with the square of the turns,
# as it did in lesson 05. Prompt caching can discount a repeated beginning **(docs)**, but that is also true of a
# list that you resend (lesson 07).
#
# What has changed is that your own request logs no longer show the growth. Watch the response's `usage` instead.

# %%
print("The last input:", alice_says[-1])
print("Its input tokens:", chainer.responses.retrieve(head).usage.input_tokens)

# %% [markdown]
# ## Instructions are not held
#
# In this API the system prompt is called `instructions`. **Before you run it:** the desk gives its refund rule on the
# first turn. Does the model have it on the second?

# %%
RULE = "Refunds over 100 pounds need a manager's approval."

_, instructed = connect("instructions")
opened = instructed.responses.create(model=MODEL, input=TELL, instructions=RULE)
instructed.responses.create(model=MODEL, input="Please refund all of it.", previous_response_id=opened.id)
last_call("instructions")

# %% [markdown]
# The rule is gone on the turn that needs it, and nothing raised an error. Instructions are not taken from
# a previous response **(docs)**. That is by design: it lets you change the prompt during a conversation. Think of them
# as lesson 01's context, which belongs to one call, and pass them every time. Do the same with `tools`.

# %%
instructed.responses.create(
    model=MODEL, input="Please refund all of it.", previous_response_id=opened.id, instructions=RULE
)
last_call("instructions")

# %% [markdown]
# A system message inside `input` is different. It is one more item of the history, so it is held. If you send one
# in each turn, the model sees them all: last month's rule and today's.

# %%
_, client = connect("system messages")
previous = None
for rule in [RULE, "Every refund needs a manager's approval."]:
    given = [{"role": "system", "content": rule}, {"role": "user", "content": "Please refund all of it."}]
    previous = client.responses.create(model=MODEL, input=given, previous_response_id=previous).id
last_call("system messages")

# %% [markdown]
# ## The id is now your state
#
# The provider has the messages, but it does not know which response is the latest of Alice's ticket. You must keep
# that, in a database that all your workers share. It is very little state, and all of lesson 09 still applies to it.
#
# Here is that lesson's race. Alice sends two messages almost at once, and two workers read the same head. Each
# calls the provider and saves the id that it gets: B first, then A. **Before you run it:** does the provider refuse
# one?

# %%
REFUND, REPLACE, WHEN = "Please refund it.", "Wait, send a replacement instead.", "When will that happen?"

_, client = connect("forked chain")
first = client.responses.create(model=MODEL, input=TELL)
on_b = client.responses.create(model=MODEL, input=REPLACE, previous_response_id=first.id)
on_a = client.responses.create(model=MODEL, input=REFUND, previous_response_id=first.id)
after = client.responses.create(model=MODEL, input=WHEN, previous_response_id=on_a.id)
last_call("forked chain")

# %% [markdown]
# The provider accepted both requests, and Alice's wish for a replacement is missing from the next turn. A response
# points to its parent, as a checkpoint does, so two requests on one id make a **fork**. A request sees only the
# path that leads to the id it names.

# %%
from aids.chains import plot_branches

turns = {TELL: first, REFUND: on_a, REPLACE: on_b, WHEN: after}
plot_branches(turns, head=WHEN)

# %% [markdown]
# Move the head, and see what the desk would know. Is there any id from which it knows both of Alice's wishes?

# %%
from functools import partial

from aids.widgets import explore
from ipywidgets import Dropdown

explore(partial(plot_branches, turns), head=Dropdown(options=list(turns), value=REPLACE, description="Head"))

# %% [markdown]
# No id gives the desk both wishes, since branches never merge. A fork is useful when you want one: "edit my
# message" and "try again" are each one request on an older id. When you do not, the fix is lesson 09's lock, held
# from reading the head until the new one is saved.
#
# That lesson's tenant rule applies too. To the provider, all your customers are one API key, and anyone with that
# key and an id can continue a chain. Keep the id on your server, under the logged-in user. Never accept one from a
# browser.
#
# ### Exercise 1: a turn on a chain
#
# Write `chain_turn(client, model, heads, thread_id, text, rules)`, which runs one turn and returns the reply's
# text. `heads` is a dict in place of your database: it maps a thread id to its head, and has no entry for a new
# thread. Update it. Only the new message and the rules may cross the wire. `model` is a model's name. `rules` is a
# string that can change between turns, and the model must see the current ones and no others.


# %% exercise="chain-turn"
def chain_turn(client, model, heads, thread_id, text, rules):
    raise NotImplementedError


# %% solution="chain-turn"
def chain_turn(client, model, heads, thread_id, text, rules):
    head = heads.get(thread_id)
    response = client.responses.create(model=model, input=text, instructions=rules, previous_response_id=head)
    heads[thread_id] = response.id
    return response.output_text


# %%
statelab.exercise("chain-turn").check(chain_turn)

# %% [markdown]
# ## Conversations: one id that stays
#
# The API has a second way to keep state. A **conversation** is a list of **items** (messages, tool calls and their
# results) under an id that never changes. A request that names it reads the list, and then appends its own input and
# output. You can pass `conversation` or `previous_response_id`, but not both **(docs)**.
#
# There is no head to move, so you save the id once. Here Alice gives a secret by mistake.

# %%
PIN = "My card PIN is 4821."


def pin_conversation(client):
    chat, texts = client.conversations.create(), [TELL, PIN, "What is my card PIN?"]
    stored = [client.responses.create(model=MODEL, input=text, conversation=chat.id) for text in texts]
    items = list(client.conversations.items.list(chat.id, order="asc"))
    return chat, stored, [item for item in items if item.type == "message"]


_, reader = connect("conversation")
chat, _, messages = pin_conversation(reader)
for item in messages:
    print(f"{item.role:9} | {item.content[0].text}")

# %% [markdown]
# Note the `list(...)`. Items come in pages, 20 by default **(docs)**. The result's `.data` is only the first page,
# while looping over the result fetches each page in turn, by asking for what follows the last item seen.

# %%
page = reader.conversations.items.list(chat.id, limit=4)
print("In .data:", len(page.data), "| in a loop:", len(list(page)))
assert page.next_page_info().params == {"after": page.data[-1].id}

# %% [markdown]
# Unlike a chain, a conversation can be edited. **Before you run it:** we make the same conversation again, and
# delete the message in which Alice gave her PIN. Can the model still see the PIN?

# %%
_, editor = connect("edited conversation")
edited, stored, messages = pin_conversation(editor)
mistake = next(item for item in messages if item.content[0].text == PIN)
editor.conversations.items.delete(mistake.id, conversation_id=edited.id)
editor.responses.create(model=MODEL, input="Thank you.", conversation=edited.id)
last_call("edited conversation")

# %% [markdown]
# The model can still see the PIN. Her message is gone, but the offline model had repeated the PIN, and its reply is
# an item too. To take a fact out of the context, you must find every item that holds it.
#
# Even that does not erase it. Each of those turns was also stored as a response, with its input:

# %%
editor.responses.input_items.list(stored[1].id).data[0].content[0].text

# %% [markdown]
# `responses.delete` removes a response, and deleting a whole conversation does not delete its items **(docs)**.
#
# ### Exercise 2: remove a secret
#
# Write `strike(client, conversation_id, secret)`. It deletes every message of the conversation whose text contains
# `secret`, and nothing else. (Here only messages hold it, and it is never split between two parts.) The checker's
# conversation is a long one. It includes a tool call, which has no `content`, and a message whose `content` has two
# text parts. Remember that the next page is fetched by the id of the last item seen, so that item must still exist.


# %% exercise="strike-from-conversation"
def strike(client, conversation_id, secret):
    raise NotImplementedError


# %% solution="strike-from-conversation"
def strike(client, conversation_id, secret):
    items = list(client.conversations.items.list(conversation_id))
    for item in items:
        if item.type == "message" and any(secret in part.text for part in item.content):
            client.conversations.items.delete(item.id, conversation_id=conversation_id)


# %%
statelab.exercise("strike-from-conversation").check(strike)

# %% [markdown]
# ## A short message that is too long
#
# The provider's storage is large, but the model's context window has not grown. Give the model a window
# of 1,000 tokens, and play the ticket as a chain again.


# %%
def play_in_small_window(run, **options):
    _, client = connect(run, script=desk_says, context_limit=1000)
    head = None
    for turn, text in enumerate(alice_says, 1):
        try:
            head = client.responses.create(model=MODEL, input=text, previous_response_id=head, **options).id
        except openai.BadRequestError as error:
            print(f"Turn {turn}: {text}\n{error.code}")
            break


play_in_small_window("small window, refused")

# %% [markdown]
# Alice's message is short, but with the chain before it the window overflowed, and trying again cannot help,
# because the head has not moved. By default an input that does not fit gets a 400. With `truncation="auto"`, the
# provider drops items from the beginning until the input fits **(docs)**. **Before you run it:** we play the ticket
# again with that option. What is dropped first?

# %%
play_in_small_window("small window", truncation="auto")
statelab.inspect("small window", search="ORD-9001")

# %% [markdown]
# The provider first drops Alice's first message, which has her order number. The inspector opens at the first
# request that lacks it, and names the cause. Press **Next call** a few times: the wire stays at one line, while the
# provider drops more and more.
#
# The errors have stopped, but this is lesson 07's `trim` strategy, with the whole window as its budget: you pay for a
# full window on every turn, and lose the oldest facts without being told.
#
# To choose what survives, **start a new chain**: leave out `previous_response_id`, and send as `input` what the
# model should keep, such as a note and the latest messages. Any strategy of lessons 06 and 07 can make that list,
# if you have the history to give it.

# %%
note = {"role": "user", "content": f"From earlier in this ticket: I am Alice. {TELL}"}
_, client = connect("new chain")
restarted = client.responses.create(
    model=MODEL, input=[note, *history[-4:], {"role": "user", "content": ASK}]
)
print(restarted.usage.input_tokens, "tokens |", restarted.output_text)

# %% [markdown]
# ## When the provider forgets
#
# OpenAI keeps a response for 30 days by default; conversations and their items have no such limit **(docs)**. A
# colleague's clean-up script can delete either sooner, and if you move to another provider, your ids mean nothing
# there.
#
# `forget()` is statelab's way to simulate six weeks. It deletes what was stored through that one endpoint.
# **Before you run it:** does Alice get a desk with no memory, or no answer at all?

# %%
forgetful, later = connect("six weeks")
old_head = later.responses.create(model=MODEL, input=TELL).id
forgetful.forget()
try:
    later.responses.create(model=MODEL, input=ASK, previous_response_id=old_head)
except openai.BadRequestError as error:
    print(error.status_code, error.code)

# %% [markdown]
# Alice gets no answer at all. The client raises an error, and every later message will name the same lost id.
# Leaving out the id would stop the errors, but the desk would greet Alice as a stranger. The only way back to her
# conversation is **a copy of your own**, written turn by turn while the chain still worked. Send it whole, with no
# id, and a new chain begins.

# %%
copy = [{"role": "user", "content": TELL}, {"role": "assistant", "content": "Noted."}]
revived = later.responses.create(model=MODEL, input=[*copy, {"role": "user", "content": ASK}])
print(revived.output_text)

later.responses.create(model=MODEL, input="Thank you.", previous_response_id=revived.id)
last_call("six weeks")

# %% [markdown]
# There is one large request, and then the wire is small again. This is the safe way to think of a chain: **your
# database is the record, and the provider's copy is a cache.**
#
# ### Exercise 3: a turn that survives forgetting
#
# Write `durable_turn(client, model, ticket, text)`, which returns the reply's text and updates `ticket`. A new ticket
# is `{"head": None, "messages": []}`, and its messages are your copy, in the form of `copy` above.
#
# - While the chain is alive, only the new message crosses the wire.
# - If the provider has forgotten, recover within the same turn. Our endpoint's `error.code` for this is printed above.
# - Any other error is raised with no second attempt, and leaves the ticket as it was, even during a recovery. An
#   overflow is a `BadRequestError` too.


# %% exercise="survive-forgetting"
def durable_turn(client, model, ticket, text):
    raise NotImplementedError


# %% solution="survive-forgetting"
def durable_turn(client, model, ticket, text):
    asked = [*ticket["messages"], {"role": "user", "content": text}]
    try:
        response = client.responses.create(model=model, input=text, previous_response_id=ticket["head"])
    except openai.BadRequestError as error:
        if error.code != "previous_response_not_found":
            raise
        response = client.responses.create(model=model, input=asked)
    ticket["head"] = response.id
    ticket["messages"] = [*asked, {"role": "assistant", "content": response.output_text}]
    return response.output_text


# %%
statelab.exercise("survive-forgetting").check(durable_turn)

# %% [markdown]
# ## Asking it to keep nothing
#
# Once you have a copy, you may not want the provider to have one. Pass `store=False`, as our first loop did.
# **Before you run it:** does such a response have an id?

# %%
_, client = connect("not stored")
unkept = client.responses.create(model=MODEL, input=TELL, store=False)
print("It has an id:", bool(unkept.id))
try:
    client.responses.create(model=MODEL, input=ASK, previous_response_id=unkept.id)
except openai.BadRequestError as error:
    print(error.status_code, error.code)

# %% [markdown]
# The response has an id, but you cannot continue from it, and you find out one turn later. This can happen with no
# change to your code: for an organisation with Zero Data Retention (an agreement that its data is not kept), OpenAI
# treats `store` as false whatever you pass. Also, `store=False` does not promise that nothing is kept: by default
# logs for abuse monitoring are held for up to 30 days **(docs)**.
#
# You now have three designs. In all three, the model reads the whole history unless something shortens it.
#
# | | Your list, `store=False` | A chain | A conversation |
# |---|---|---|---|
# | You must keep | every message | the head, after each turn | one id |
# | On the wire | everything | the new input | the new input |
# | The provider keeps it **(docs)** | not as a response | 30 days by default | with no 30-day limit |
# | To remove a message | edit the list | start a new chain | delete the item |
# | To branch | copy the list | name an older id | copy items to a new one |
# | To change provider | send the list | needs your copy | list the items first |
#
# The provider's state suits short sessions, clients with no database and long runs of tool calls, where it saves you
# real work. For a ticket that may be reopened next year, keep your own copy, whichever you choose.
#
# ## What to remember
#
# - `previous_response_id` shrinks the wire. The context, the bill and the risk of overflow grow as before.
# - `instructions` belong to one request. Pass them every time.
# - The head is your state: share it, lock it and keep it under the logged-in user. Two requests on one id fork.
# - A conversation has one lasting id, and items that you can delete. A fact may be in more than one of them.
# - Providers forget. Keep your own copy, and start a new chain from it.
#
# **Next:** [11 · Agno](11_agno.ipynb), a framework that keeps sessions in your database, and can chain responses as
# well.
#
# ## Going deeper
#
# ### When a framework chains for you
#
# LangChain's `ChatOpenAI` takes `use_previous_response_id=True`. It finds the latest reply that carries a response id,
# and transmits that id and the messages after it. With a checkpointer, you now have two histories.

# %%
from langchain_openai import ChatOpenAI


def chat_openai(run, **options):
    served = statelab.endpoint(record=run, script=["Noted."] * 5)
    return served, ChatOpenAI(model=served.model, base_url=served.base_url, api_key=served.api_key, **options)


def talk(agent, *texts):
    for text in texts:
        state = agent.invoke({"messages": [("user", text)]}, {"configurable": {"thread_id": "alice"}})
    return state["messages"]


# %% [markdown]
# Here is an agent that is meant to send only its last three messages. **Before you run it:** how many does the model
# see on turn 4?

# %%
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langgraph.checkpoint.memory import InMemorySaver


def trimming_agent(model):
    trim = wrap_model_call(lambda request, handler: handler(request.override(messages=request.messages[-3:])))
    return create_agent(model, system_prompt=RULE, middleware=[trim], checkpointer=InMemorySaver())


_, model = chat_openai("langchain, chained", use_previous_response_id=True)
agent = statelab.record(trimming_agent(model), "langchain, inside")
reply = talk(agent, TELL, REFUND, REPLACE, WHEN)[-1]
last_call("langchain, chained")

# %% [markdown]
# The model sees all the messages, not three. The middleware did trim the list, but the last reply's id brought back
# everything before it. The rule is held too, because LangChain puts it in `input` as a system message, not in
# `instructions`. Nothing in the agent's own code shows this. `statelab.record` follows the chain, so its record
# from inside the agent agrees with the endpoint's, and with the reply's `usage_metadata`. (Lesson 07's
# `statelab.middleware` switches chaining off, so that requests stay within its budget.)

# %%
for run in ["langchain, inside", "langchain, chained"]:
    seen = statelab.requests(run).iloc[-1]
    print(f"{run}: {len(seen['wire'])} message on the wire, {len(seen['messages'])} sent to the model")
assert reply.usage_metadata["input_tokens"] == seen["tokens"]

# %% [markdown]
# Now play the same four turns, and then continue the thread with a new system prompt, and with lesson 06's
# summarizer in place of the trimming.

# %%
from langchain.agents.middleware import SummarizationMiddleware

_, model = chat_openai("langchain, summarized", use_previous_response_id=True)
agent = trimming_agent(model)
talk(agent, TELL, REFUND, REPLACE, WHEN)

writer = statelab.chat_model(script=["Alice wants ORD-9001 replaced."])
summarize = SummarizationMiddleware(writer, trigger=("messages", 8), keep=("messages", 2))
revised = create_agent(
    model, system_prompt="Refunds are suspended.", middleware=[summarize], checkpointer=agent.checkpointer
)
print("The summary in the state:", talk(revised, "Thank you.")[0].text.splitlines()[-1])
last_call("langchain, summarized")

# %% [markdown]
# Neither the new prompt nor the summary reached the model, since both come before the last reply. You paid for a
# summary that was never transmitted, and the first turn's rule still applies. The checkpointer's copy also does not
# help when the provider forgets:

# %%
served, model = chat_openai("langchain, forgotten", use_previous_response_id=True)
agent = trimming_agent(model)
talk(agent, TELL)
served.forget()
try:
    talk(agent, ASK)
except openai.BadRequestError as error:
    print(error.status_code, error.code)

# %% [markdown]
# The fix is to let one side own the history. You can use the Responses API without chaining:

# %%
_, model = chat_openai("langchain, not chained", use_responses_api=True, store=False)
talk(trimming_agent(model), TELL, REFUND, REPLACE, WHEN)
last_call("langchain, not chained")

# %% [markdown]
# ### A chain can stop in the middle of a tool call
#
# A response may end by asking for a tool. Suppose that the worker saves that head and dies before it runs the tool. The
# call is held with no result, so our endpoint refuses Alice's next message, as in lesson 08.


# %%
def stopped_chain():
    lookup = {"name": "lookup_order", "args": {"order_id": "ORD-9001"}}
    _, client = connect("stopped chain", script=[lookup, "It has shipped."])
    return client, client.responses.create(model=MODEL, input="Where is ORD-9001?")


desk, waiting = stopped_chain()
try:
    desk.responses.create(model=MODEL, input="Hello?", previous_response_id=waiting.id)
except openai.BadRequestError as error:
    print("Refused with a", error.status_code)

# %% [markdown]
# Any worker can finish the turn: retrieve the response, run the tool, and send the result under the call's id. Or
# save the head only when a turn is complete, so that a crash leaves a branch that nobody follows. Either way the
# tool may run twice, so a refund still needs its idempotency key.

# %%
desk, waiting = stopped_chain()
call = desk.responses.retrieve(waiting.id).output[0]
result = {"type": "function_call_output", "call_id": call.call_id, "output": "shipped"}
desk.responses.create(model=MODEL, input=[result], previous_response_id=waiting.id).output_text

# %% [markdown]
# ### Beyond our endpoint
#
# **Reasoning.** Our copy held only text. A real one needs the tool calls and their results, and for a reasoning model
# every item of `response.output`, including its encrypted reasoning **(docs)**.
#
# **Compaction.** OpenAI can shorten a long context itself, if you pass `context_management` with a `compact_threshold`.
# The result is an encrypted item that people cannot read **(docs)**, so you can learn what it kept only by asking
# questions. The offline model does not offer it.
#
# **Errors and deletion.** The codes printed in this lesson are our endpoint's. So is its rule that deleting a response
# leaves its text in those that already follow it. Before you rely on either, delete a response at your own
# provider, continue from it and from its child, and see what you get.
#
# **Read on.** OpenAI's guides to
# [conversation state](https://developers.openai.com/api/docs/guides/conversation-state),
# [prompt caching](https://developers.openai.com/api/docs/guides/prompt-caching),
# [data controls](https://developers.openai.com/api/docs/guides/your-data) and
# [compaction](https://developers.openai.com/api/docs/guides/compaction), and LangChain's page on
# [ChatOpenAI](https://docs.langchain.com/oss/python/integrations/chat/openai).
