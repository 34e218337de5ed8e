"""No secret reaches a file, and hiding one changes no result."""

import json
import os
import re
import stat
import string
import subprocess
import sys
from itertools import count

import openai
import pytest
from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from agno.tools.function import Function
from diagnosed import agno_model, thread
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from langchain.agents import AgentState, create_agent
from langchain.tools import ToolRuntime, tool
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, interrupt

import statelab
from statelab.database.connection import opened
from statelab.database.secrets import Redactor
from statelab.recording.run_writer import RunWriter

NAMES = ["password", "DB_PASSWORD", "access_token", "apiKey", "client_secret", "stripe_key", "Authorization"]
TEXTS = [
    "export {name}={secret} && run",
    "GET https://example.com/a?b=1&{name}={secret}&c=2",
    "{name}: {secret}\nnext: 1",
    'It returned {{"a": [{{"{name}": "{secret}"}}], "cut',
    "{{'{name}': '{secret}'}}",
    "tool --{name} {secret} --verbose",
    "postgresql://bob:{secret}@db/shop",
    '{name} = "{secret}"',
]
SHAPES = [
    lambda name, secret: {name: secret},
    lambda name, secret: {"a": [{"b": {name: secret}}], "echo": f"using {secret}."},
    lambda name, secret: {"headers": [[name, secret]]},
    lambda name, secret: {"env": [{"name": name, "value": secret}]},
    lambda name, secret: {"body": json.dumps({"inner": json.dumps({name: secret})})},
    lambda name, secret: {"credentials": {"any": [secret]}},
]


class Planter:
    """Each call gives a new secret, so that one which is found in one place cannot hide a miss in another."""

    def __init__(self, draw):
        self.draw, self.numbers = draw, count()
        self.stem = draw(st.text(string.ascii_letters + string.digits, min_size=6, max_size=20))

    def _next(self):
        return self.draw(st.sampled_from(NAMES)), f"PLANTED{next(self.numbers)}x{self.stem}"

    def text(self):
        name, secret = self._next()
        return self.draw(st.sampled_from(TEXTS)).format(name=name, secret=secret)

    def data(self):
        return self.draw(st.sampled_from(SHAPES))(*self._next()) | {"note": self.text()}


def in_langgraph(plant):
    result, stored, asked, error = plant.data(), plant.data(), plant.data(), plant.text()

    @tool(description=plant.text())
    def login(given: dict, runtime: ToolRuntime):
        runtime.store.put(("users",), "bob", stored)
        interrupt(asked)
        if "fail" in given:
            raise ValueError(error)
        return result

    class State(AgentState):
        extra: dict

    calls = [{"name": "login", "args": {"given": plant.data() | more}} for more in ({}, {"fail": 1})]
    model = statelab.chat_model([calls[0], plant.text(), calls[1]])
    model.extra_body = plant.data()
    saved = {"checkpointer": InMemorySaver(), "store": InMemoryStore(), "state_schema": State}
    agent = statelab.record(create_agent(model, [login], system_prompt=plant.text(), **saved))
    config = thread(plant.text(), **plant.data()) | {"metadata": plant.data(), "tags": [plant.text()]}
    agent.invoke({"messages": plant.text(), "extra": plant.data()}, config, context=plant.data())
    agent.invoke(Command(resume=True), config)
    agent.invoke(
        {"messages": [{"role": "user", "content": [{"type": "text", "text": plant.text()}]}]}, config
    )
    with pytest.raises(ValueError, match="PLANTED"):
        agent.invoke(Command(resume=True), config)


def in_agno(plant):
    result = plant.data()
    login = Function(name="login", entrypoint=lambda **_: result, skip_entrypoint_processing=True)
    model = agno_model([{"name": "login", "args": plant.data()}, plant.text()])
    agent = Agent(model=model, tools=[login], db=InMemoryDb(), instructions=plant.text(), telemetry=False)
    given = {key: plant.data() for key in ("session_state", "dependencies", "metadata")}
    assert statelab.record(agent).run(plant.text(), session_id="1", **given).tools[0].result


def at_the_endpoint(plant):
    served = statelab.endpoint("run", script=[{"name": "login", "args": plant.data()}, plant.text(), "Done."])
    client = openai.OpenAI(base_url=served.base_url, api_key=served.api_key, max_retries=0)
    first = client.responses.create(
        model="m", input=plant.text(), instructions=plant.text(), metadata=plant.data()
    )
    result = {
        "type": "function_call_output",
        "call_id": first.output[0].call_id,
        "output": json.dumps(plant.data()),
    }
    client.responses.create(model="m", input=[result], previous_response_id=first.id)
    messages = [{"role": "user", "content": plant.text()}]
    list(client.chat.completions.create(model="m", messages=messages, stream=True, extra_body=plant.data()))
    with pytest.raises(openai.BadRequestError):
        remote = {"type": "mcp", "server_label": "shop", **plant.data()}
        client.responses.create(model="m", input="Hi.", tools=[remote])


def files_with(folder, text):
    return [path.name for path in folder.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


@pytest.mark.filterwarnings("ignore:Pydantic serializer")
@pytest.mark.parametrize("recorder", [in_langgraph, in_agno, at_the_endpoint])
def test_planted_secrets_are_in_no_file(recorder, home):
    @settings(max_examples=12, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(st.data())
    def plant_and_search(data):
        recorder(Planter(data.draw))
        assert files_with(home, "PLANTED") == []

    plant_and_search()
    statelab.export(home / "out", format="csv")  # DuckDB compresses its text, so that is searched here
    assert files_with(home, "PLANTED") == []
    assert "messages.csv" in files_with(home, "[redacted:")
    assert statelab.sql("from gaps").empty


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("form", [*TEXTS, *SHAPES])
def test_each_form_is_found_on_its_own(name, form):
    secret = "0a1b2c3d4e5f6a7b"
    value = form.format(name=name, secret=secret) if isinstance(form, str) else form(name, secret)
    assert secret not in str(Redactor().plain(value))


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("DB_PASSWORD=swordfish;x USER=bob", "DB_PASSWORD=[redacted] USER=bob"),
        ("My password is Hunter22.", "My password is [redacted]."),
        ("Cookie: a=1; session=b2\nHost: x", "Cookie: [redacted]\nHost: x"),
        ("redis://:p/w@d@host:6379/0", "redis://:[redacted]@host:6379/0"),
        (
            "Got {'auth': {'user': 'bob', 'pw': 'x'}, 'n': 1}",
            "Got {'auth': [redacted], 'n': 1}",
        ),
        ('{"password": 482913, "n": 1}', '{"password": "[redacted]", "n": 1}'),
    ],
)
def test_only_the_secret_goes(text, hidden):
    assert Redactor().text(text) == hidden


@pytest.mark.parametrize(
    "harmless",
    [
        "def login(password: str, token = read_token()): return token == other",
        "The token is missing, and the password is wrong. Pass it on.",
        "See http://localhost:8000/users/@bob",
        '{"issue_key":"SHOP-12","max_tokens":100,  "sort_key": "created_at_descending"}',
        {"type": "object", "properties": {"password": {"type": "string"}}, "required": ["password", "user"]},
    ],
)
def test_harmless_text_stays_exactly(harmless):
    assert Redactor().plain(harmless) == harmless


def test_a_placeholder_stands_for_one_value_in_one_run(monkeypatch, tmp_path):
    def placeholders(run):
        return run.redactor.plain([{"password": value} for value in ("first-1", "second-2", "first-1")])

    first, second, again = placeholders(RunWriter("a", "test"))
    assert first == again != second
    assert first not in placeholders(RunWriter("a", "test"))  # so a guess cannot be tried in another run
    assert placeholders(RunWriter("a", "test", "shared")) == placeholders(RunWriter("a", "test", "shared"))
    shared = placeholders(RunWriter("a", "test", "shared"))
    monkeypatch.setattr("platformdirs.user_state_path", lambda name: tmp_path / "another user")
    assert placeholders(RunWriter("a", "test", "shared")) != shared


@pytest.mark.parametrize("read_between", [False, True])
@pytest.mark.parametrize("argument", ["ticket", "boarding_pass", "clave", "page_token", "password"])
def test_findings_are_the_same_whatever_a_field_is_called(argument, read_between, home):
    get = StructuredTool(
        name="get", description="", args_schema={"type": "object"}, func=lambda **_: "Found."
    )
    talk = [
        "I hold BP-10000.",
        *["Some small talk about the weather and other things. " * 4] * 4,
        "Fetch it.",
    ]
    model = statelab.chat_model([*["Noted."] * 5, {"name": "get", "args": {argument: "BP-10000"}}, "Done."])
    agent = create_agent(
        model, [get], middleware=[statelab.middleware("trim:100")], checkpointer=InMemorySaver()
    )
    agent = statelab.record(agent)
    for text in talk:
        agent.invoke({"messages": text}, thread())
        assert not read_between or len(statelab.runs())
    assert statelab.diagnose("run").query("code == 'lost-fact'")["turn"].tolist() == [6]
    assert statelab.compare("run", ["full", "trim:100"])[["probes", "kept"]].to_numpy().tolist() == [
        [1, 1],
        [1, 0],
    ]
    assert statelab.kept(statelab.load(agent)[0], "run")["visible"].tolist() == [True] * 3 + [False] * 3
    statelab.export(home / "out", format="csv")
    assert bool(files_with(home / "out", "BP-10000")) == (argument == "ticket")


def test_redacting_an_earlier_message_leaves_other_runs_alone():
    for name, argument in [("first", "ticket"), ("second", "password")]:
        get = StructuredTool(
            name="get", description="", args_schema={"type": "object"}, func=lambda **_: "Found."
        )
        model = statelab.chat_model([{"name": "get", "args": {argument: "BP-10000"}}, "Done."])
        statelab.record(create_agent(model, [get]), name).invoke({"messages": "I hold BP-10000."})
    first, second = (statelab.requests(name)["messages"][0][0]["content"] for name in ("first", "second"))
    assert first == "I hold BP-10000."
    assert re.fullmatch(r"I hold \[redacted:\d+\]\.", second)


@pytest.mark.parametrize(("name", "codes"), [("page_token", []), ("access_token", ["secret-in-checkpoint"])])
def test_a_paging_token_in_the_config_is_no_fault(name, codes):
    agent = statelab.record(create_agent(statelab.chat_model(), checkpointer=InMemorySaver()))
    agent.invoke({"messages": "Hi."}, thread(**{name: "BP-10000"}))
    assert statelab.diagnose("run")["code"].tolist() == codes


def test_known_secrets_are_found_among_many():
    redactor = Redactor(b"key")
    hidden = redactor.plain([{"jwt": f"value-{number:05}"} for number in range(3000)])
    assert redactor.text("a value-01234, b") == f"a {hidden[1234]['jwt']}, b"


@pytest.mark.skipif(os.name == "nt", reason="needs file modes")
def test_every_file_is_for_its_owner_only(home):
    program = """
import os, statelab
from langchain.agents import AgentState, create_agent
os.umask(0)
statelab.record(create_agent(statelab.chat_model())).invoke({"messages": "Hi."})
statelab.export(os.environ["STATELAB_HOME"] + "/out")
statelab.record(create_agent(statelab.chat_model()), "other").invoke({"messages": "Hello."})
statelab.delete("other")
statelab.record(create_agent(statelab.chat_model()), "other").invoke({"messages": "Hello."})
os._exit(0)"""
    subprocess.run([sys.executable, "-c", program], check=True)
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in home.rglob("*")}
    statelab.runs()
    RunWriter("live", "test")
    with opened(home):  # DuckDB's log exists only between a write and the next checkpoint
        modes |= {path.name: stat.S_IMODE(path.stat().st_mode) for path in home.rglob("*")}
    assert {"runs.duckdb", "runs.duckdb.wal", "runs.journals", "out", "calls.parquet"} <= set(modes)
    assert {name for name, mode in modes.items() if mode & 0o077} == set()


@pytest.mark.parametrize(
    "url",
    ["postgresql://bob:swordfish@db/x", "redis://:sword/f@ish@db", f"https://bob:swordfish{'x' * 300}@db"],
)
def test_no_message_shows_a_urls_password(url):
    for use in (statelab.load, statelab.growth, statelab.delete, statelab.diagnose, statelab.middleware):
        with pytest.raises(statelab.StatelabError) as error:
            use(url)
        assert "sword" not in str(error.value)
