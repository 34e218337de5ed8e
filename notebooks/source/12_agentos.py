# %% [markdown]
# # 12 · AgentOS: state behind an API
#
# The support desk goes online, with a login. Every request carries a signed **token** (here a proof of login, and not a
# piece of text). Every customer has a role, which lets them read their past tickets. A week later Bob changes a number
# in a URL, and reads Alice's ticket.
#
# The server did what it was set up to do. A server that keeps state for you also **publishes** it, and you decide to
# whom. In the next 30 minutes you will serve lesson 11's agent with **AgentOS**, find each kind of state that it keeps,
# repeat what Bob did, and stop him. Then you will see which work can wait until after the reply, and which cannot.
#
# ```mermaid
# flowchart LR
#     caller([Alice's app]) -->|form data, token| gate
#     subgraph os [AgentOS, on uvicorn]
#         gate[Token and role check] --> runs["Agent, team, workflow,<br>and their hooks"]
#         gate --> routes[Routes for stored state]
#     end
#     runs <--> model[Model API]
#     runs <-->|load, save| db[("Postgres: sessions, memories,<br>knowledge, traces, roles")]
#     routes <-->|read, change, delete| db
# ```
#
# ## The same agent, on a server
#
# This lesson needs Postgres with the **pgvector** extension. statelab starts a private one, and if yours lacks the
# extension it installs both from conda-forge, which needs the network once. The last line turns off the agents' usage
# reports, as [Agno's documentation](https://docs.agno.com/telemetry) describes.

# %%
import os

from aids.agentos import delete_rows_holding, keep_logs, rows_holding, schema_of, serve, server_log, wait_for

import statelab

url = statelab.postgres(pgvector=True).url
schema = schema_of(url)
keep_logs()  # Agno's warnings wait in server_log(), as they would in a log file
os.environ["AGNO_TELEMETRY"] = "false"

# %% [markdown]
# The database and the model are lesson 11's. `store=False` keeps the history in our database and not with the
# provider. If `STATELAB_MODEL` names a provider that has no Responses API, the endpoint says so and uses the offline
# model.

# %%
from agno.db.postgres import PostgresDb
from agno.models.openai import OpenAIResponses


def model_at(endpoint):
    return OpenAIResponses(id="gpt-5.2", base_url=endpoint.base_url, api_key=endpoint.api_key, store=False)


db = PostgresDb(db_url="postgresql+psycopg://" + url.partition("://")[2], db_schema=schema)
endpoint = statelab.endpoint(responses=True)

# %%
from agno.agent import Agent


def lookup_order(order_id: str) -> str:
    """Look up an order."""
    return f"{order_id} was delivered on Monday."


# %%
desk = Agent(
    id="desk",
    model=model_at(endpoint),
    db=db,
    tools=[lookup_order],
    add_history_to_context=True,
    num_history_runs=3,
    enable_session_summaries=True,
    add_memories_to_context=True,
)

# %% [markdown]
# We will want to see a run fail, so here is a second agent, whose key the provider refuses.

# %%
faulty = Agent(
    id="faulty", model=OpenAIResponses(id="gpt-5.2", base_url=endpoint.base_url, api_key="revoked")
)

# %% [markdown]
# `AgentOS(...).get_app()` turns them into an ordinary FastAPI app. In production you would start that with uvicorn from
# a shell. Here `serve` runs uvicorn in a thread, on a free port of this machine, and returns an HTTP client for it.
# Each experiment gets a server with its own name, and all of them share the database. They stop when the kernel does.
# Agno's documentation says that AgentOS ignores `AGNO_TELEMETRY`, so we also pass `telemetry=False`.

# %%
from agno.os import AgentOS

SETTINGS = {"db": db, "tracing": True, "telemetry": False}
api = serve(AgentOS(agents=[desk, faulty], **SETTINGS).get_app(), "first")
[agent["id"] for agent in api.get("/agents").json()]

# %% [markdown]
# ## A run is a stream of events
#
# To run an agent, post **form data** to `/agents/{id}/runs`. The answer comes as **server-sent events** (SSE): one
# long response, in which each event has a line that starts `data:` and holds JSON.

# %%
import json


def events(client, path, **form):
    with client.stream("POST", path, data=form) as response:
        response.raise_for_status()
        for line in response.iter_lines():
            if line.startswith("data:"):
                yield json.loads(line.removeprefix("data:"))


def new_session(user_id, session_id):
    db.delete_session(session_id)  # so that a cell can run again
    return {"user_id": user_id, "session_id": session_id}


# %% [markdown]
# **Before you run it:** Carol asks about her order. Is the run over when the last word of the reply arrives?

# %% tags=["varies"]
from itertools import groupby

carol = new_session("carol", "ticket_9001")
stream = list(events(api, "/agents/desk/runs", message="Where is my order ORD-9001?", **carol))
assert all(event["session_id"] == "ticket_9001" for event in stream)
assert [event["event"] for event in stream[-2:]] == ["SessionSummaryCompleted", "RunCompleted"]
for name, alike in groupby(stream, key=lambda event: event["event"]):
    print(f"{name:24}", "|".join(event["content"] for event in alike if event.get("content")))

# %% [markdown]
# The run continues after the reply's last word. The reply arrives piece by piece in `RunContent` events, and is complete
# at `RunContentCompleted`. Then one more model call writes the session's summary, and only then comes `RunCompleted`.
# `content` is not always a piece of the reply: a tool's event has one, and `RunCompleted` repeats the whole reply.
#
# **Before you run it:** `events` calls `raise_for_status()`. Will that catch the faulty agent's failure?

# %%
for event in events(api, "/agents/faulty/runs", message="Hello."):
    print(f"{event['event']:24}", event.get("content", ""))

# %% [markdown]
# `raise_for_status()` does not catch the failure. A stream sends its HTTP status at the start, so the status cannot tell
# you how the run ended. A failure is a `RunError` event, in a response with status 200.
#
# ### Exercise 1: a client that you can trust
#
# Write `relay(stream, show)`, where `stream` is what `events` yields for an agent's run. Call `show(piece)` for each
# piece of the reply as soon as it arrives, and for nothing else. A `RunContent` event's `content` may be empty or missing.
# If the run fails, raise a `RuntimeError` whose message includes the `RunError`'s `content`. Return the run's
# `session_id`, which is in every event, but not before `RunCompleted` has arrived.


# %% exercise="relay-events"
def relay(stream, show):
    raise NotImplementedError


# %% solution="relay-events"
def relay(stream, show):
    for event in stream:
        if event["event"] == "RunError":
            raise RuntimeError(event["content"])
        if event["event"] == "RunContent" and event.get("content"):
            show(event["content"])
        if event["event"] == "RunCompleted":
            return event["session_id"]
    raise RuntimeError("The stream ended before the run did.")


# %%
statelab.exercise("relay-events").check(relay)

# %% [markdown]
# ## A team and a workflow
#
# Teams and workflows are served in the same way. This team's leader follows a script, so that it
# always passes the question to its member. The workflow has two steps, an agent and a plain function.

# %%
from agno.team import Team

orders = Agent(id="orders", name="Orders", model=model_at(endpoint), tools=[lookup_order])
task = {"member_id": "orders", "task": "Where is my order ORD-9001?"}
script = [{"name": "delegate_task_to_member", "args": task}, "It arrived on Monday."]


def support_team():
    return Team(id="support", model=model_at(statelab.endpoint(script=script)), members=[orders], db=db)


# %%
from agno.workflow import Step, StepOutput, Workflow


def draft_refund(step_input):
    return StepOutput(content=f"Refund drafted. Evidence: {step_input.previous_step_content}")


steps = [Step(name="check", agent=orders), Step(name="draft", executor=draft_refund)]
refund = Workflow(id="refund", name="Refund", steps=steps, db=db)

# %% [markdown]
# Serve both on a second server. For each stream we print three things: what starts, which agent sends `RunContent`
# events, and the result.

# %%
team_api = serve(AgentOS(teams=[support_team()], workflows=[refund], **SETTINGS).get_app(), "team")
for path, session in [("/teams/support/runs", "team_9001"), ("/workflows/refund/runs", "refund_9001")]:
    stream = list(events(team_api, path, message=task["task"], **new_session("carol", session)))
    starts = [e["event"] for e in stream if e["event"].endswith(("RunStarted", "StepStarted", "flowStarted"))]
    print(" > ".join(starts))
    print("   RunContent from:", {e["agent_id"] for e in stream if e["event"] == "RunContent"})
    print("   result:", stream[-1]["content"])

# %% [markdown]
# The plain `RunStarted` in each is the Orders agent's. Its events travel inside the outer stream, so a client that shows
# every `RunContent` would also show a customer the member's internal replies. A team's own events start with `Team`.
#
# ## Sessions
#
# The second server never ran Carol's first ticket. But the ticket is in Postgres, and AgentOS has routes to read it. This
# is lesson 09's load, run and save, with the server written for you.

# %%
import pandas as pd

sessions = team_api.get("/sessions", params={"user_id": "carol"}).json()["data"]
columns = ["session_id", "session_type", "user_id", "session_name"]
pd.DataFrame(sessions, columns=columns).sort_values("session_id", ignore_index=True)

# %% [markdown]
# From here on we want whole replies, so `say` sends `stream=False` and gets one JSON object. In lesson 11, Bob used
# Alice's session id and his turns reached her prompt. **Before you run it:** what happens over HTTP?


# %%
def say(client, message, agent="desk", headers=None, **form):
    response = client.post(
        f"/agents/{agent}/runs", data={"message": message, "stream": False, **form}, headers=headers
    )
    return response.json()["content"] if response.is_success else f"{response.status_code} {response.text}"


# %%
alice = new_session("alice", "ticket_9002")
print("Alice:", say(api, "My email address is alice@example.com.", **alice))
print("Bob:  ", say(api, "What is my email address?", user_id="bob", session_id="ticket_9002"))
print("Bob, claiming to be Alice:", say(api, "What is my email address?", **alice))

# %% [markdown]
# Over HTTP, Bob is told that the session does not exist: AgentOS checks who owns it, which the library did not. But
# `user_id` is only a form field, and so far anyone may type anything in it. We will fix that with tokens.
#
# ## Memories
#
# A session is one ticket. A **memory** belongs to a user, and reaches all that user's sessions. In lesson 11 a model wrote
# them. Over HTTP your own app can write them too, for example from a settings page. Dan saves his address, and then
# opens a new ticket.


# %%
def save_and_ask():
    delete_rows_holding(url, "Larch Lane")  # so that each call starts with no copy of the address
    note = {"user_id": "dan", "memory": "My delivery address is 12 Larch Lane."}
    memory = api.post("/memories", json=note).json()
    print(say(api, "What is my delivery address?", **new_session("dan", "ticket_9003")))
    return memory["memory_id"]


memory_id = save_and_ask()

# %% [markdown]
# This time Dan then asks the shop to forget his address. `rows_holding` searches every column of Agno's tables for a text.
# **Before you run it:** after the memory is deleted, how many tables still hold the address?

# %%
memory_id = save_and_ask()
print("Before:             ", rows_holding(url, "Larch Lane"))
api.delete(f"/memories/{memory_id}")
print("Memory deleted:     ", rows_holding(url, "Larch Lane"))
api.delete("/sessions/ticket_9003")
print("Session deleted too:", rows_holding(url, "Larch Lane"))

# %% [markdown]
# Three tables still hold the address after the memory is deleted. A memory is put into the prompt, so it is copied to
# every place that keeps prompts and replies. Deleting the session removes its runs and its summary. The last copies are
# in `agno_spans`, the traces, which have a section below. To forget something, delete every copy.
#
# ## Knowledge
#
# **Knowledge** is what the shop knows, whoever is asking: policies and manuals. Each document is cut into chunks, an
# **embedder** turns each chunk into a vector, and pgvector finds the chunks nearest to a question. Our endpoint's
# embeddings are hashed words, so here "near" means "shares words". A real embedder also finds the same
# meaning in other words.

# %%
from agno.knowledge import Knowledge
from agno.knowledge.embedder.openai import OpenAIEmbedder
from agno.vectordb.pgvector import PgVector


def embedder(api_key):
    return OpenAIEmbedder(base_url=endpoint.base_url, api_key=api_key)


# %%
vectors = PgVector(table_name="agno_policies", schema=schema, db=db, embedder=embedder(endpoint.api_key))
adviser = Agent(
    id="adviser",
    model=model_at(statelab.endpoint(record="agentos adviser", responses=True)),
    knowledge=Knowledge(name="policies", vector_db=vectors, contents_db=db, max_results=1),
    add_knowledge_to_context=True,
    search_knowledge=False,
)
adviser_api = serve(AgentOS(agents=[adviser], **SETTINGS).get_app(), "adviser")

# %% [markdown]
# The server answers an upload at once, and embeds the document afterwards. So `upload` also asks for the document's
# status, until it is no longer `processing`.


# %%
def upload(name, text):
    response = adviser_api.post("/knowledge/content", data={"name": name, "text_content": text})
    path = f"/knowledge/content/{response.json()['id']}/status"
    wait_for(lambda: adviser_api.get(path).json()["status"] != "processing")
    print(f"{name}: HTTP {response.status_code}, then {adviser_api.get(path).json()['status']}")


# %%
upload("refunds", "A refund takes five working days to reach your card.")
upload("delivery", "Delivery is free for orders over 50 pounds.")

# %% [markdown]
# The adviser searches before each run and adds what it finds to the message. (The documented default,
# `search_knowledge=True`, gives the model a search tool and lets it decide.) Its endpoint records each call, so we
# can read exactly what the model was sent.

# %%
say(adviser_api, "How long does a refund take?", agent="adviser")
print(statelab.requests("agentos adviser")["messages"].iloc[-1][-1]["content"])

# %% [markdown]
# The model was sent the refund policy, and not the delivery policy. **Before you run it:** the embedder's key stops
# working, and someone uploads a new policy. Which HTTP status does the upload get?

# %%
vectors.embedder = embedder("revoked")
upload("warranty", "Every kettle has a warranty of two years.")
vectors.embedder = embedder(endpoint.api_key)
found = adviser_api.post("/knowledge/search", json={"query": "warranty"}).raise_for_status()
print("A search finds it:", "kettle" in found.text)

# %% [markdown]
# The failed upload also gets HTTP 202, which means only "accepted". A script that stops there reports success for a
# policy that no search will find. Always ask for the document's status.
#
# ## Traces
#
# A session keeps what was said. A **trace** keeps how a run went: a tree of timed **spans**, one for each model call
# and tool call. Our servers have `tracing=True`. Agno's documentation says that it uses OpenTelemetry, and writes to
# our own database. So ask for the traces of Carol's ticket.


# %%
def traces(client, **filters):
    return client.get("/traces", params=filters).json()["data"]


print("Traces of ticket_9001:", len(traces(api, session_id="ticket_9001")))
print("The newest trace of all is named:", traces(api, limit=1)[0]["name"])

# %% [markdown]
# There are traces, but none has her ticket's id. This version of FastAPI opens a span of its own around every
# request, and Agno takes a trace's session and user from the outermost span, which is now FastAPI's. The fix is to
# give AgentOS a `base_app` with FastAPI's own tracing off. We will start every later server this way.

# %%
from fastapi import FastAPI


def start(name, **options):
    base_app = FastAPI(telemetry={"tracing": False})
    return serve(AgentOS(base_app=base_app, **SETTINGS, **options).get_app(), name)


# %%
traced_api, alice = start("traced", agents=[desk]), new_session("alice", "ticket_9004")
say(traced_api, "My email address is alice@example.com.", **alice)
say(traced_api, "Please look up order ORD-9004.", **alice)
newest = traces(traced_api, session_id="ticket_9004")[0]
trace = traced_api.get(f"/traces/{newest['trace_id']}").json()

# %% tags=["varies"]
from aids.agentos_figures import plot_access, plot_trace

plot_trace(trace)

# %% [markdown]
# Alice's second message made three model calls: one to choose the tool, one to reply, and one for the summary. This run
# did not need her email address. Is the address in its spans?

# %%
for span in trace["tree"][0]["spans"]:
    print(f"{span['name']:23} | in its input: {'alice@example.com' in span['input']}")

# %% [markdown]
# The address is in every model call's span, because such a span holds the whole prompt. That is also why Dan's address
# stayed after his session was deleted. Treat traces as customer data: limit who reads them, and delete old ones regularly.
#
# ## Who is asking, and what may they do?
#
# So far every route has been open to anyone who can reach the port. Closing them takes three separate decisions.
#
# | Question | Answered by | Refusal |
# |---|---|---|
# | Who is this? | a signed **JWT** (JSON Web Token), whose `sub` names the user | 401 |
# | May they use this route? | the **scopes** of their **role** | 403 |
# | Is this row theirs? | **user isolation**, which is off by default | 404 |
#
# Your login service would issue the tokens. Here we make them ourselves, with a random key that is never shown.

# %%
import secrets
import time

import jwt

key = os.environ.setdefault("DESK_LOGIN_KEY", secrets.token_hex(32))  # the same key if you run this again


def login(user, **claims):
    token = jwt.encode({"sub": user, "exp": time.time() + 600, **claims}, key, algorithm="HS256")
    return {"Authorization": f"Bearer {token}"}


# %% [markdown]
# A scope is `resource:action`, such as `sessions:read`, `memories:read`, `memories:write` or `memories:delete`.
# For agents, teams and workflows, `resource:id:action` limits it to one of them. A role is a named list of scopes. Alice and Bob are
# customers, and Sam is a supervisor, whose `agent_os:admin` opens every route.

# %%
from agno.os.authz import Authorization


def roles(**options):
    authorization = Authorization(verification_keys=[key], algorithm="HS256", **options)
    authorization.define_role("customer", ["agents:desk:run", "sessions:read"])
    authorization.define_role("supervisor", ["agent_os:admin"])
    return authorization.assign("alice", "customer").assign("bob", "customer").assign("sam", "supervisor")


# %%
roles_api = start("roles", agents=[desk, adviser], authorization=roles())
alice = new_session("alice", "ticket_9005")
say(roles_api, "My email address is alice@example.com.", headers=login("alice"), **alice)
print("No token:", say(roles_api, "What is my email address?", **alice))
print(
    "Bob, claiming to be Alice:", say(roles_api, "What is my email address?", headers=login("bob"), **alice)
)

# %% [markdown]
# The token now says who is asking, and the form's `user_id` is ignored. Bob cannot **run** in Alice's session.
# **Before you run it:** his role has `sessions:read`, so that he can see his own tickets. Can he **read** hers?

# %%
ALICES_RUNS = "/sessions/ticket_9005/runs"
[run["run_input"] for run in roles_api.get(ALICES_RUNS, headers=login("bob")).json()]

# %% [markdown]
# Bob can read Alice's ticket. A scope opens a route, and does not limit whose rows the route returns. That suits an
# internal tool whose users are all staff, and it is the default. For customers you need the third decision,
# `user_isolation=True`, which limits each caller to their own rows. Try four requests as four callers, without it and with it.


# %%
def survey(client):
    requests = {
        "Run the desk": ("POST", "/agents/desk/runs", {"message": "Hello.", "stream": False}),
        "Run the adviser": ("POST", "/agents/adviser/runs", {"message": "Hello.", "stream": False}),
        "Read Alice's ticket": ("GET", ALICES_RUNS, None),
        "List traces": ("GET", "/traces", None),
    }
    callers = {"No token": {}, "Alice": login("alice"), "Bob": login("bob"), "Sam": login("sam")}
    codes = [
        [client.request(method, path, data=form, headers=caller).status_code for caller in callers.values()]
        for method, path, form in requests.values()
    ]
    return pd.DataFrame(codes, index=list(requests), columns=list(callers))


# %%
isolated_api = start("isolated", agents=[desk, adviser], authorization=roles(), user_isolation=True)
plot_access({"Roles alone": survey(roles_api), "Roles and user_isolation=True": survey(isolated_api)})

# %% [markdown]
# Only the third row changes. Bob can no longer read Alice's ticket, and neither can Sam. A stored role opens routes,
# but isolation applies even to an administrator's role. To read other people's rows, Sam needs the admin scope in the
# **token**, and the server must be told to trust the scopes of tokens. Your login service then decides who sees everything.

# %%
admin = login("sam", scopes=["agent_os:admin"])
print("Sam, scopes not trusted:", isolated_api.get(ALICES_RUNS, headers=admin).status_code)
trusting_api = start(
    "trusting", agents=[desk], authorization=roles(trust_token_scopes=True), user_isolation=True
)
for name, headers in [("Sam", admin), ("Bob", login("bob"))]:
    print(f"{name}, scopes trusted:    ", trusting_api.get(ALICES_RUNS, headers=headers).status_code)

# %% [markdown]
# ### Exercise 2: a page of "what we remember about you"
#
# Another shop serves two agents, `desk` and `payouts`. Its customers are `mei` and `omar`. They may run the desk, and
# list and delete their **own** memories. They may not run `payouts`, and may not write memories, since those go
# straight into the prompt. Write `customer_access(key)`, which returns a dictionary of the `AgentOS` arguments that
# control access. The shop has its own agents and database. Its tokens are signed with `key` and HS256, as ours are.

# %% exercise="customer-access"
from agno.os.authz import Authorization


def customer_access(key):
    raise NotImplementedError


# %% solution="customer-access"
from agno.os.authz import Authorization


def customer_access(key):
    authorization = Authorization(verification_keys=[key], algorithm="HS256")
    authorization.define_role("customer", ["agents:desk:run", "memories:read", "memories:delete"])
    authorization.assign("mei", "customer").assign("omar", "customer")
    return {"authorization": authorization, "user_isolation": True}


# %%
statelab.exercise("customer-access").check(customer_access)

# %% [markdown]
# ## Hooks: before the reply, or after it?
#
# A **hook** is a function that Agno calls around a run. `pre_hooks` run before the model, and get a parameter named
# `run_input`. `post_hooks` run after it, and get `run_output`. The caller waits for them. On AgentOS,
# `@hook(run_in_background=True)` delays a hook until the response has been sent. Here are two typical hooks: a slow
# audit log, and a **guardrail**, which refuses a message by raising `InputCheckError`.

# %%
import re

from agno.exceptions import InputCheckError

audited = []


def audit(run_output):
    time.sleep(0.5)  # a slow logging service
    audited.append(run_output.run_id)


def no_cards(run_input):
    if re.search(r"\d{4}( ?\d{4}){3}", run_input.input_content):
        raise InputCheckError("Please do not send card numbers.")


# %% [markdown]
# Serve each hook both ways, on agents that are the same in everything else. A fifth agent has a guardrail that is itself broken,
# as it would be if it relied on a service that was down. To keep things short, this server asks for no tokens.

# %%
from agno.hooks import hook


def broken(run_input):
    raise ConnectionError("The moderation service is down.")


later = hook(run_in_background=True)
variants = {
    "audit": {"post_hooks": [audit]},
    "audit-later": {"post_hooks": [later(audit)]},
    "guard": {"pre_hooks": [no_cards]},
    "guard-later": {"pre_hooks": [later(no_cards)]},
    "guard-broken": {"pre_hooks": [broken]},
}

# %%
recorded = model_at(statelab.endpoint(record="agentos hooks", responses=True))
hooks_api = start(
    "hooks", agents=[Agent(id=name, model=recorded, **hooks) for name, hooks in variants.items()]
)
_ = say(hooks_api, "Hello.", agent="guard")  # a new server is slow on its first run

# %% tags=["varies"]
for name in ["audit", "audit-later"]:
    audited.clear()
    began = time.perf_counter()
    say(hooks_api, "Hello.", agent=name)
    replied = time.perf_counter() - began
    wait_for(lambda: audited)
    print(f"{name:12} replied after {replied:.2f} s, logged by {time.perf_counter() - began:.2f} s")

# %% [markdown]
# Both runs are logged, but with the background hook the customer does not wait for the log. Background hooks are
# for logs, metrics and notifications, which the reply does not depend on. Agno's documentation says that they are
# FastAPI's background tasks. Those wait in the server's memory, so use them only for work that you can afford to lose in
# a crash.
#
# **Before you run it:** Alice types a card number. Which of the three guardrails keeps it from the model? We check the
# endpoint's recording, and not only what the server says.

# %%
rows, close = {}, {"Connection": "close"}  # uvicorn drops a connection whose background task raises
for name in ["guard", "guard-later", "guard-broken"]:
    calls = len(statelab.requests("agentos hooks"))
    form = {"message": "My card is 4111 1111 1111 1111.", "stream": False}
    response = hooks_api.post(f"/agents/{name}/runs", data=form, headers=close)
    sent = str(statelab.requests("agentos hooks")["messages"].iloc[calls:].tolist())
    rows[name] = response.status_code, response.json()["status"], "4111 1111" in sent
guard_log = server_log()
pd.DataFrame.from_dict(rows, orient="index", columns=["HTTP", "run's status", "the model saw the card"])

# %% [markdown]
# Only the plain guardrail keeps the card number from the model. Even its refusal is an HTTP 200, so read the run's
# `status`. The background guardrail raised its error after the reply was sent, as Agno's documentation warns. The broken
# one **failed open**, which means that its failure let the message through. Agno stops a run for `InputCheckError`, but it
# only logs a `ConnectionError` and continues. That is right for a broken logger, and wrong for a guardrail. Both errors
# are in the server's log, and neither is in a response.

# %%
[line for line in guard_log if "ConnectionError" in line or "InputCheckError" in line]

# %% [markdown]
# ### Exercise 3: a guard that fails closed
#
# A guardrail **fails closed** if its own failure stops the message. Write `desk_hooks(is_safe, log)`, which returns the
# `pre_hooks` and `post_hooks` of an agent on AgentOS, in a dictionary like those in `variants`. `is_safe(text)` asks a
# moderation service about the customer's message: it returns true or false, and can raise any exception. A message may
# reach the model only if `is_safe` returned true. `log(text)` is slow. Give it each reply, `run_output.content`, without
# making the customer wait.

# %% exercise="fail-closed"
from agno.exceptions import InputCheckError
from agno.hooks import hook


def desk_hooks(is_safe, log):
    raise NotImplementedError


# %% solution="fail-closed"
from agno.exceptions import InputCheckError
from agno.hooks import hook


def desk_hooks(is_safe, log):
    def guard(run_input):
        try:
            safe = is_safe(run_input.input_content)
        except Exception:
            safe = False
        if not safe:
            raise InputCheckError("We cannot accept that message.")

    @hook(run_in_background=True)
    def keep(run_output):
        log(run_output.content)

    return {"pre_hooks": [guard], "post_hooks": [keep]}


# %%
statelab.exercise("fail-closed").check(desk_hooks)

# %% [markdown]
# ## What to remember
#
# | State | Belongs to | Route | Be careful |
# |---|---|---|---|
# | Session and its runs | a user's conversation | `/sessions` | `sessions:read` reads everyone's, without isolation |
# | Memory | a user | `/memories` | deleting it leaves the copies in runs and traces |
# | Knowledge | the shop | `/knowledge/content` | 202 does not mean that it was stored |
# | Trace | a run | `/traces` | it holds whole prompts, and stays after the session is deleted |
#
# - AgentOS gives you a stateless server and an API for its state, in one line. The state stays in your database.
# - HTTP 200 says that a run began. How it ended is in its last event, or its `status`.
# - A token says who, a role says which routes, and `user_isolation=True` says whose rows. Customers need all three.
# - Work that the reply does not depend on can go in the background. A guardrail cannot, and it must turn its own
#   failures into `InputCheckError`.
#
# **Next:** [13 · The Vercel AI SDK](13_ai_sdk.ipynb), which does the opposite and keeps no state for you.
#
# ## Going deeper
#
# **One switch for all hooks.** Agno's documentation offers `AgentOS(run_hooks_in_background=True)`, to move hooks to
# the background all at once. Try it on the agent with the plain `audit` hook.

# %%
auditor = Agent(id="audit", model=model_at(endpoint), post_hooks=[audit])
switched_api = start("switched", agents=[auditor], run_hooks_in_background=True)
audited.clear()
say(switched_api, "Hello.", agent="audit")
print("The reply waited for the log:", bool(audited))

# %% [markdown]
# In this version of Agno, the switch makes no difference to an agent. Mark each hook yourself. That also shows a reader
# which hooks delay the reply.
#
# **Name your workflows.** With tracing on, a workflow that has only an `id` fails, and the error does not say why.

# %%
try:
    Workflow(id="nameless", steps=steps).run("Hello.")
except AttributeError as error:
    print(error)

# %% [markdown]
# **Keys.** HS256 signs and verifies with one secret, so a server that can check tokens can also make them. With
# RS256, the default in Agno's documentation, the server holds only the public key of a pair.
#
# **Roles are state too.** The docstring of `define_role` warns that it only creates the roles that the database
# lacks. If you edit a list in `roles` and start a new server, the old scopes still apply. `set_role_scopes` replaces them.
#
# **More than one server.** Sessions are shared through Postgres, so AgentOS can run behind lesson 09's balancer: the
# servers here could read each other's tickets. So every server on a database needs the same access rules. Two turns at
# once on one session are still a risk. Lesson 14 tests that with the library alone, and not with this server.
#
# **Read on.** Agno's documentation on [security and authorization](https://docs.agno.com/features/security-and-auth),
# [scopes](https://docs.agno.com/agent-os/security/authorization/scopes), [tracing](https://docs.agno.com/tracing/overview),
# [knowledge over HTTP](https://docs.agno.com/examples/agent-os/python-client/knowledge) and
# [background hooks](https://docs.agno.com/agent-os/background-tasks/overview).
