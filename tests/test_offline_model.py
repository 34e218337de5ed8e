"""The offline model, on names, ids, tools and sentences that no lesson uses."""

import json
import runpy
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

import statelab
from statelab.endpoint.offline import respond
from statelab.strategies.tokens import o200k


def reply(*said, system=None, **options):
    messages = [{"role": "system", "content": system}] if system else []
    for text in said[:-1]:
        messages.append({"role": "user", "content": text})
        messages.append(respond({"messages": messages}))
    return respond({"messages": [*messages, {"role": "user", "content": said[-1]}], **options})


def tool(tool_name, description, **parameters):
    properties = {k: {"type": v} if isinstance(v, str) else v for k, v in parameters.items()}
    required = [name for name, schema in properties.items() if "default" not in schema]
    schema = {"type": "object", "properties": properties, "required": required}
    return {
        "type": "function",
        "function": {"name": tool_name, "description": description, "parameters": schema},
    }


def calls(message):
    return [
        (c["function"]["name"], json.loads(c["function"]["arguments"])) for c in message.get("tool_calls", [])
    ]


@pytest.mark.parametrize(
    ("said", "right", "wrong"),
    [
        (["Hello, I'm Thandiwe.", "It is raining.", "What's my name?"], "Thandiwe", "raining"),
        (["hi im oskar", "what is my name"], "oskar", None),
        (
            [
                "My phone number is 555-0142.",
                "The phone showed number 4 all day.",
                "What is my phone number?",
            ],
            "0142",
            "day",
        ),
        (["My name is Robert.", "Call me Bert.", "What is my name?"], "Bert", "Robert"),
        (["Call me Ishmael.", "Who am I?"], "Ishmael", None),
        (["My name is Yuki.", "My dog's name is Rex.", "What is my name?"], "Yuki", "Rex"),
        (["My dog's name is Rex.", "My name is Yuki.", "What is my dog called?"], "Rex", "Yuki"),
        (["My name is Yuki and my dog's name is Rex.", "Do you remember my name?"], "Yuki", None),
        (["Me llamo Ximena.", "¿Cuál es mi nombre?"], "Ximena", None),
        (["Hola, soy Íñigo.", "¿Cómo me llamo?"], "Íñigo", None),
        (["My booking is QX7-22B.", "What's my booking reference?"], "QX7-22B", None),
        (["I'm allergic to sesame.", "I like jazz.", "What food am I allergic to?"], "sesame", "jazz"),
        (["I live in Tromsø.", "Which city do I live in?"], "Tromsø", None),
        (["I live in Lyon.", "I moved to Ghent last week.", "Where do I live?"], "Ghent", "Lyon"),
        (["My locker is 114.", "Sorry, I meant 141.", "Which locker is mine?"], "141", "114"),
        (
            ["My favourite colour is teal.", "Actually, my colour is ochre.", "What's my favorite color?"],
            "ochre",
            "teal",
        ),
        (["My seat is 4A.", "What is my seat?", "My seat is 9C.", "What is my seat?"], "9C", "4A"),
        (["My seat is 4A.", "My gate is B2.", "Sorry, my gate is B7.", "What is my seat?"], "4A", "B7"),
        (["My name is Ola.", "Actually, it's Pia.", "What is my name?", "What is my name?"], "Pia", "Ola"),
        (
            ["Mi póliza es PZ/8841.", "En realidad mi póliza es PZ/8814.", "¿Cuál es mi póliza?"],
            "8814",
            "8841",
        ),
        (["Tengo 34 años.", "¿Cuántos años tengo?"], "34", None),
        (["I am 52 years old.", "How old am I?"], "52", None),
        (["Reach me at kai@fjord.example.", "What's my email address?"], "kai@fjord.example", None),
        (["The meeting is on Thursday at 3pm.", "When is the meeting?"], "Thursday", None),
        (["Dr. Okafor is my dentist.", "Who is my dentist?"], "Okafor", None),
        (["My budget is 4,500 euros.", "How much is my budget?"], "4,500", None),
        (["I have three cats.", "How many cats do I have?"], "three", None),
        (["I work at Norrsken Labs.", "Remind me where I work."], "Norrsken", None),
        (["My flight leaves at 06:40.", "What time does my flight leave?"], "06:40", None),
        (["Summary of the chat so far: the user is called Wen.", "What's my name?"], "Wen", None),
    ],
)
def test_answers_from_the_request(said, right, wrong):
    answer = reply(*said)["content"]
    assert answer.count("“") == 1
    assert right in answer
    assert wrong is None or wrong not in answer


@pytest.mark.parametrize(
    "said",
    [
        ["What's my name?"],
        ["My name is Yuki.", "What is my sister's name?"],
        ["My booking is QX7-22B.", "What is my phone number?"],
        ["I am tired.", "What's my name?"],
        ["What is my name?", "What is my name?"],
    ],
)
def test_says_when_nothing_answers(said):
    assert reply(*said)["content"].startswith("I don't know")


def test_says_so_in_spanish():
    assert reply("Vivo en Lugo.", "¿Cuál es mi teléfono?")["content"].startswith("No lo sé")


def test_reads_the_system_prompt_and_answers_two_questions():
    answer = reply(
        "I live in Oulu.", "What's my name and where do I live?", system="The user's name is Aino."
    )
    assert "Aino" in answer["content"]
    assert "Oulu" in answer["content"]


TOOLS = [
    tool("get_weather", "Get the current weather for a city.", city="string", unit={"enum": ["celsius", "fahrenheit"], "default": "celsius"}),
    tool("track_parcel", "Track a parcel by its tracking number.", tracking_number="string"),
    tool("cancel_booking", "Cancel a booking.", booking_id="string"),
    tool("get_booking", "Look up a booking.", booking_id="string"),
    tool("multiply", "Multiply two numbers.", a="number", b="number"),
    tool("book_table", "Book a restaurant table.", guests="integer", date="string", name="string"),
    tool("convert_currency", "Convert money.", amount="number", from_currency="string", to_currency="string"),
    tool("consultar_factura", "Consulta una factura por su número.", numero_factura="string"),
    tool("getAccountBalance", "The signed-in customer's balance."),
    tool("save_note", "Save a note about the user.", note="string"),
    tool("compare_products", "Compare products.", skus={"type": "array", "items": {"type": "string"}}),
]  # fmt: skip


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        (["What's the weather in San Sebastián?"], [("get_weather", {"city": "San Sebastián"})]),
        (["what's the weather in oslo?"], [("get_weather", {"city": "oslo"})]),
        (["Weather in Lima in fahrenheit please"], [("get_weather", {"city": "Lima", "unit": "fahrenheit"})]),
        (["¿Qué tiempo hace en Lugo?"], [("get_weather", {"city": "Lugo"})]),
        (["Weather in Turku and Porto?"], [("get_weather", {"city": "Turku"}), ("get_weather", {"city": "Porto"})]),
        (["My parcel ZX99-104 is late. Can you track it?"], [("track_parcel", {"tracking_number": "ZX99-104"})]),
        (["My booking is BK_71a.", "My parcel is P-55.", "Cancel my booking."], [("cancel_booking", {"booking_id": "BK_71a"})]),
        (["My booking is B-1.", "Sorry, I meant B-2.", "Cancel my booking."], [("cancel_booking", {"booking_id": "B-2"})]),
        (["Where is my booking 48213?"], [("get_booking", {"booking_id": "48213"})]),
        (["Look up the booking with id marlow."], [("get_booking", {"booking_id": "marlow"})]),
        (["Look up booking HJKLMN"], [("get_booking", {"booking_id": "HJKLMN"})]),
        (["Check bookings B-1, B-2 and B-3"], [("get_booking", {"booking_id": f"B-{n}"}) for n in (1, 2, 3)]),
        (["Track P-55 and tell me my balance"], [("track_parcel", {"tracking_number": "P-55"}), ("getAccountBalance", {})]),
        (["Multiply 12 and 3.5"], [("multiply", {"a": 12, "b": 3.5})]),
        (["Multiply 7 by 7"], [("multiply", {"a": 7, "b": 7})]),
        (["Multiply -4 by 2"], [("multiply", {"a": -4, "b": 2})]),
        (["I'm Noor.", "Book a table for 6 guests on 2027-03-04"], [("book_table", {"guests": 6, "date": "2027-03-04", "name": "Noor"})]),
        (["Convert 250 from EUR to JPY"], [("convert_currency", {"amount": 250, "from_currency": "EUR", "to_currency": "JPY"})]),
        (["Quiero ver la factura F-2027/18"], [("consultar_factura", {"numero_factura": "F-2027/18"})]),
        (["Remember that I take oat milk"], [("save_note", {"note": "Remember that I take oat milk"})]),
        (["Compare products K-1 and K-2"], [("compare_products", {"skus": ["K-1", "K-2"]})]),
        (["Hi, I am Noor."], []),
        (["My booking is B-1."], []),
        (["Thanks, that is all."], []),
    ],
)  # fmt: skip
def test_calls_the_tools_that_it_is_offered(said, expected):
    assert calls(reply(*said, tools=TOOLS)) == expected


def test_a_question_does_not_set_off_a_tool_that_acts():
    assert calls(reply("Where is my booking B-1?", tools=[TOOLS[2]])) == []


def test_asks_for_an_argument_that_it_cannot_find():
    assert "tracking_number" in reply("Track my parcel", tools=TOOLS)["content"]


def test_every_call_has_a_fresh_id_of_the_same_size():
    ids = {reply("Track P-1", tools=TOOLS)["tool_calls"][0]["id"] for _ in range(20)}
    assert len(ids) == 20
    assert len({o200k(id_) for id_ in ids}) == 1


def test_reports_a_result_and_can_recall_it():
    messages = [{"role": "user", "content": "Track P-1"}]
    messages.append(asked := respond({"messages": messages, "tools": TOOLS}))
    result = json.dumps({"status": "at depot", "driver": "Salma"})
    messages.append({"role": "tool", "tool_call_id": asked["tool_calls"][0]["id"], "content": result})
    assert "at depot" in respond({"messages": messages, "tools": TOOLS})["content"]
    messages += [{"role": "assistant", "content": "Done."}, {"role": "user", "content": "Who is the driver?"}]
    assert "Salma" in respond({"messages": messages, "tools": TOOLS})["content"]


def test_obeys_tool_choice():
    assert calls(reply("Track P-1", tools=TOOLS, tool_choice="none")) == []
    forced = {"type": "function", "function": {"name": "get_booking"}}
    assert calls(reply("It is B-9.", tools=TOOLS, tool_choice=forced)) == [
        ("get_booking", {"booking_id": "B-9"})
    ]
    assert len(calls(reply("Weather in Turku and Porto?", tools=TOOLS, parallel_tool_calls=False))) == 1


@pytest.mark.parametrize(
    "request_",
    [
        "Summarize our conversation.",
        "Could you give me a short recap?",
        "TL;DR please",
        "Sum it all up.",
        "Compact this conversation.",
        "Tool results to compress:",
        "What are the key points so far?",
        "Extend the summary by taking into account the new messages above:",
        "Resume la conversación.",
        "Hazme un resumen, por favor.",
    ],
)
def test_summarizes_however_it_is_asked(request_):
    summary = reply("My claim is CL-20981.", "Well then.", "The surveyor is Mr Adeyemi.", request_)["content"]
    assert summary.splitlines()[0] == "My claim is CL-20981."
    assert "Adeyemi" in summary


def test_summarizes_a_transcript_without_its_instructions():
    text = "User: My claim is CL-20981.\nAssistant: Filed.\nUser: When is it paid?"
    summary = reply(text, system="You condense chats for Acme Insurance Ltd.")["content"]
    assert "CL-20981" in summary
    assert "Acme" not in summary


def test_a_tag_around_a_transcript_hides_none_of_it():
    text = "<chat>User: My claim is CL-20981.\nAssistant: Yes.\nUser: The surveyor is Mr Adeyemi.</chat>"
    summary = reply(text, system="You condense chats.")["content"]
    assert summary.splitlines() == ["My claim is CL-20981.", "The surveyor is Mr Adeyemi."]


def test_a_summary_of_a_summary_drops_its_heading():
    assert (
        reply("Here is the story to date:\nMy claim is CL-20981.", "Summarize.")["content"]
        == "My claim is CL-20981."
    )


def test_a_summary_is_bounded():
    text = " ".join(f"Crate number {n} is in bay K-{7000 + n}." for n in range(300))
    summary = reply(text, "Summarize that.")["content"]
    assert 150 < o200k(summary) <= 250
    assert all(line in text for line in summary.splitlines())


class Address(BaseModel):
    city: str


class Customer(BaseModel):
    name: str
    age: int
    email: str | None
    fax: str | None
    address: Address


@pytest.mark.parametrize("method", ["json_schema", "function_calling"])
def test_fills_a_schema(method):
    said = "My name is Farid Haddad. I am 41 years old. My city is Sfax. Write to farid@h.example."
    found = statelab.chat_model().with_structured_output(Customer, method=method).invoke(said)
    address = Address(city="Sfax")
    assert found == Customer(name="Farid Haddad", age=41, email="farid@h.example", fax=None, address=address)


leaves = st.sampled_from(
    [{"type": kind} for kind in ("string", "integer", "number", "boolean")]
    + [
        {"enum": ["red", "blue"]},
        {"type": ["string", "null"]},
        {"type": "integer", "minimum": 3, "maximum": 5},
    ]
)
names = st.sampled_from(["name", "id", "summary", "email", "amount", "colour", "answer"])


def objects(inner):
    return st.dictionaries(names, inner).map(
        lambda p: {"type": "object", "properties": p, "required": list(p)}
    )


schemas = objects(
    st.recursive(leaves, lambda s: objects(s) | s.map(lambda i: {"type": "array", "items": i}), max_leaves=5)
)


@given(schemas, st.text() | st.just("I'm Bo, id 77, amount 3.5, red."))
def test_structured_output_always_fits_its_schema(schema, text):
    wanted = {"type": "json_schema", "json_schema": {"name": "x", "schema": schema}}
    jsonschema.validate(json.loads(reply(text, response_format=wanted)["content"]), schema)


@given(st.lists(st.text(), min_size=1, max_size=3))
def test_any_text_gets_a_reply(said):
    answer = reply(*said, tools=TOOLS)
    assert answer["content"] or answer["tool_calls"]


RECALL = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "recall.py"))


@pytest.mark.parametrize("path", RECALL["FILES"], ids=lambda path: path.stem)
def test_understands_a_beginner(path):
    counts = RECALL["score"](path)
    assert counts["answered alone"] >= 0.9 * counts["rows"] > 0
    assert counts["answered with no history"] == 0
    assert counts["taken for a statement"] <= 0.05 * counts["rows"]


@pytest.mark.parametrize(
    "said", ["Qué morro tenéis, de verdad", "que pena", "no como carne", "tengo un perro"]
)
def test_an_exclamation_or_a_short_fact_is_no_question(said):
    assert reply(said)["content"] == "Anotado."


@pytest.mark.parametrize(
    ("said", "asked"),
    [
        ("im allergic to peanuts", "what did i eat"),
        ("my cat is called Mango", "which fruit did i mention"),
        ("trabajo de plomero hace 10 años", "cuantos años tengo"),
        ("naci en Maracaibo", "cuando es mi cumple"),
        ("mi cel es 5550142", "de que marca es mi movil"),
    ],
)
def test_a_word_of_the_subject_is_not_always_an_answer(said, asked):
    assert reply(said, asked)["content"].startswith(("I don't know", "No lo sé"))


@pytest.mark.parametrize("asked", ["como me llamo", "¿Te acuerdas de mi nombre?"])
def test_finds_a_name_only_if_it_is_the_users(asked):
    assert "Ana" in reply("Hola, soy Ana.", asked)["content"]
    assert reply("Mi gata se llama Ana.", "soy enfermera", asked)["content"].startswith("No lo sé")


@pytest.mark.parametrize(
    "said",
    [
        "I bought a compact grinder.",
        "Compact cars are cheap.",
        "I summarized my thesis.",
        "Compré leche condensada.",
    ],
)
def test_a_summary_needs_a_request(said):
    assert reply("My claim is CL-20981.", said)["content"] in ("Noted.", "Anotado.")


def test_a_system_prompt_may_ask_it_to_maintain_a_summary():
    answer = reply("User: My claim is CL-20981.", system="You maintain a short summary of this chat.")
    assert answer["content"] == "My claim is CL-20981."
