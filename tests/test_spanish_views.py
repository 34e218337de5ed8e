"""In a Spanish course folder, the package's figures and widgets are Spanish. A process has one language."""

import html
import json
import re
import subprocess
import sys

from statelab.language import LANGUAGE_FILE, catalogue_folder, read_catalogue

USERS_TEXT = "{who} {0} <i>x</i>"
PROGRAM = """
import json, sys
import pandas as pd
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from matplotlib.text import Text
import statelab
from statelab.course.progress import progress
from statelab.views.style import picture
from statelab.views.timeline import draw_timeline

name = sys.argv[1]
[ticket] = statelab.load("short-ticket")
play = statelab.playback(ticket)
forgetful = SummarizationMiddleware(
    statelab.chat_model(["A chat."] * 20), trigger=("messages", 6), keep=("messages", 1)
)
agent = create_agent(
    play.model, play.tools, system_prompt=play.system_prompt, middleware=[forgetful], checkpointer=InMemorySaver()
)
agent = statelab.record(agent, name)
for turn in play.turns():
    agent.invoke(turn, {"configurable": {"thread_id": "t"}})
chat = statelab.record(create_agent(statelab.chat_model(["Fine."] * 2)), "chat")
for words in (name, "Hello."):
    chat.invoke({"messages": words}, {"configurable": {"thread_id": "t"}})

events = {"lane": ["A"], "kind": "request", "text": name, "happened_at": pd.Timestamp(0)}
with picture("", 2) as timeline:
    draw_timeline(pd.DataFrame(events), timeline.subplots())
figures = {
    "growth": statelab.plot_growth(name, show=["sent", "peak", "total", "state", "stored", "duration"]),
    "assumed": statelab.plot_growth(ticket, by="call"),
    "state": statelab.plot_state(name, by="call"),
    "requests": statelab.plot_requests(name),
    "summaries": statelab.plot_summaries(name),
    "kept": statelab.plot_kept(ticket, name),
    "tradeoff": statelab.plot_tradeoff(statelab.compare(ticket, ["full", "trim:200", "last:1"]), cached=True),
    "timeline": timeline,
}
lab = statelab.strategy_lab(ticket, ["full", "last:2"])
inspector = statelab.inspect(name, search="BK7Q4M")
pages = {
    "inspector": inspector.still(),
    "search": statelab.inspect("chat", search=name).still(),
    "transcript": statelab.inspect(ticket).still(),
    "lab": str(lab.still()) + lab.request.value,
    "progress": progress()._repr_html_(),
}
drawn = {key: [figure.alt, *(each.get_text() for each in figure.findobj(Text))] for key, figure in figures.items()}
controls = [inspector.search.description, lab.budget.description, lab.upload.description]
print(json.dumps([drawn, pages, controls, statelab.diagnose(name).to_json()]))
"""


def test_figures_and_widgets_are_spanish_and_a_users_text_stays_text(tmp_path):
    (tmp_path / LANGUAGE_FILE).write_text("es")
    command = [sys.executable, "-c", PROGRAM, USERS_TEXT]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    drawn, pages, controls, findings = json.loads(done.stdout)

    assert "Enviado: lo que recibió el modelo en cada turno" in drawn["growth"]
    assert "llamada al modelo" in drawn["assumed"]
    assert f"Qué contiene la solicitud más grande de cada turno: {USERS_TEXT}" in drawn["requests"]
    assert USERS_TEXT in drawn["growth"][0]
    assert controls == ["Buscar", "presupuesto", "Subir"]
    assert "Datos conservados" in pages["lab"]
    assert "ejercicios correctos" in pages["progress"]
    assert f"El modelo vio <mark>{html.escape(USERS_TEXT)}</mark>" in pages["search"]
    assert "<i>x" not in pages["search"] + pages["inspector"]

    catalogues = map(read_catalogue, (catalogue_folder("es") / "labels" / "views").rglob("*.po"))
    english = {text for each in catalogues for text, spanish in each.items() if text != spanish}
    pieces = {key: re.split(r"\s*<[^>]*>\s*", page) for key, page in pages.items()}
    for key, texts in (drawn | pieces).items():
        assert not english & set(map(html.unescape, texts)), key

    # The inspector and diagnose() share the cause of a loss, and a finding is all English.
    assert "el nodo SummarizationMiddleware.before_model lo reemplazó por un resumen" in pages["inspector"]
    assert "the node SummarizationMiddleware.before_model replaced it with a summary" in findings
