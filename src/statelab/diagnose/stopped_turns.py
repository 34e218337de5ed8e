"""Turns that stopped before their end: a paused one that the next request lacks, and a call left unfinished."""

from collections.abc import Iterator

from statelab.database.secrets import Redactor
from statelab.diagnose.advice import TAKES_MIDDLEWARE, code, messages_field, setup_of
from statelab.diagnose.findings import Advice, Fault, Finding, quoted
from statelab.run.history import MessageHistory
from statelab.strategies.pairing import exchange_at

PAUSED_RUN = Fault("paused-run-left-out", "error", "11_agno")
UNFINISHED_CALL = Fault("unfinished-tool-call", "warning", "08_crashes_and_replay")

_STOPPED_BY = {"error": "an error", "unfinished": "a crash, or is still running", "abandoned": "its caller"}


def paused_runs(history: MessageHistory) -> Iterator[Finding]:
    for paused, following, said in history.left_out_pauses:
        why = (
            f"The run of turn {paused.turn} paused, and a new message came before it was continued. A paused run is "
            f"left out of the history, so the model saw nothing of it, not even {quoted(history.items[said[0]].text)}."
        )
        yield Finding(PAUSED_RUN, following.turn, why, advice=_finishing(history))


def _finishing(history: MessageHistory) -> Advice:
    text = (
        "Finish the paused run before you pass on a new message. If the message answers the pause, give that "
        "answer to continue_run. If it does not, cancel what waits, as this does."
    )
    if setup_of(history) != "agno":
        return Advice("Finish or cancel the paused turn before you pass on a new message.")
    return Advice(
        text,
        code(
            f"session_id = {Redactor().text(history.thread.id or '')!r}  # the one that the new message is for",
            """
            paused = agent.get_last_run_output(session_id=session_id)
            if paused and paused.is_paused:
                for waiting in paused.active_requirements:
                    if waiting.needs_external_execution:
                        waiting.set_external_execution_result("Not run: the user wrote again.")
                    elif waiting.needs_confirmation:
                        waiting.reject("Not run: the user wrote again.")
                agent.continue_run(run_id=paused.run_id, session_id=session_id, requirements=paused.requirements)
            """,
        ),
    )


def unfinished_calls(history: MessageHistory) -> Iterator[Finding]:
    """A saved thread that ends on a call with no result. Once a message follows, it is an unanswered call."""
    last = history.thread.invocations[-1] if history.thread.invocations else None
    if not (last and history.run.has.every_state and last.checkpointed and last.status in _STOPPED_BY):
        return
    messages = history.run.messages(last.states[-1]) if last.states else []
    if messages and (waiting := (exchange := exchange_at(messages, len(messages) - 1)).unanswered):
        names = ", ".join(quoted(call["function"]["name"]) for call in waiting)
        why = (
            f"The turn was stopped by {_STOPPED_BY[last.status]}, and the saved thread ends on a call to {names} "
            "that has no result. A provider will refuse the thread's next message."
        )
        advice = _closing(history, [call["id"] for call in waiting])
        yield Finding(UNFINISHED_CALL, last.turn, why, message=exchange.start, advice=advice)


def _closing(history: MessageHistory, call_ids: list[str]) -> Advice:
    text = (
        "If the tool is safe to run again, resume the turn with agent.invoke(None, config). Otherwise find out "
        "whether it acted, and give the call a result that says so."
    )
    node = ', as_node="tools"' * (setup_of(history) in TAKES_MIDDLEWARE)
    return Advice(
        text,
        code(
            "from langchain_core.messages import ToolMessage",
            f"""
            results = [
                ToolMessage("The tool did not finish.", tool_call_id=call_id, status="error")
                for call_id in {call_ids!r}
            ]
            agent.update_state(config, {{{messages_field(history)}: results}}{node})
            """,
        ),
    )
