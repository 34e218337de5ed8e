import pytest
from answers import broken, judged

import statelab

pytestmark = pytest.mark.slow  # Node and the packages may have to be downloaded


def assert_wrong(name, variable, old, new, told):
    verdict = broken(name, variable, old, new)
    assert (verdict.status, told in verdict.text) == ("wrong", True), verdict


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("[...messages, ...result", "[...history, ...result", "after a turn with a tool call"),
        ("...result.responseMessages", '{ role: "assistant", content: result.text }', "tool-result"),
        ("generate({ messages })", "generate({ prompt: text })", "sent in the second turn"),
        ("return [...messages,", "history.push(messages.at(-1)); return [...history,", "The old array"),
        ("await agent", "agent", "not iterable"),
    ],
)
def test_next_history(old, new, told):
    assert_wrong("ts-next-history", "next_history", old, new, told)


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        (", consumeSseStream: consumeStream", "", "when the browser left"),
        ('outcome.status === "completed" ? messages : chat', "messages", "saved when the provider refused"),
        (
            'save(outcome.status === "completed" ? messages : chat)',
            'outcome.status === "completed" && save(messages)',
            "Calls to save()",
        ),
        ('=== "completed"', '!== "failed"', "saved when the server aborted"),
        ("generateMessageId: generateId,", "", "an id of its own"),
        ("originalMessages: chat,", "", "when the browser stayed"),
    ],
)
def test_save_on_end(old, new, told):
    assert_wrong("ts-save-on-end", "respond", old, new, told)


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ('if (!topic.trim()) return "Name a topic.";', "", '"topic": ""'),
        ("note.toLowerCase()", "note", "GATE"),
        (" ?? []", "", "noor was logged in"),
        (" ?? []", "", "in line 14: notes.set(context.user, held.filter("),
        ("notes.set(context.user,", "for (const [user, held] of notes) notes.set(user,", "GATE"),
    ],
)
def test_forget_tool(old, new, told):
    assert_wrong("ts-forget-tool", "forget_tool", old, new, told)


def test_a_forget_tool_that_lets_the_model_name_the_user():
    exercise = statelab.exercise("ts-forget-tool")
    answer = exercise.solution().text.split('"""')[1].replace("context.user", "user ?? context.user")
    answer = answer.replace("{ topic }", "{ topic, user }")
    answer = answer.replace("topic: z.string()", "topic: z.string(), user: z.string().optional()")
    assert '"user": "omar"' in exercise.check(answer).text


THROW = 'throw new Error("Not attempted");'


@pytest.mark.parametrize(
    ("name", "variable", "old", "new"),
    [
        ("ts-next-history", "next_history", "  const messages", f"  // {THROW}\n  const messages"),
        ("ts-save-on-end", "respond", "  const stream", f"  /* {THROW} */\n  const stream"),
        ("ts-forget-tool", "forget_tool", "    if (!topic", f"    // {THROW}\n    if (!topic"),
        ("ts-next-history", "next_history", "responseMessages];", f"responseMessages];\n  {THROW}"),
    ],
)
def test_a_throw_that_never_runs_does_not_hide_a_right_answer(name, variable, old, new):
    verdict = broken(name, variable, old, new)
    assert verdict.passed, verdict


def test_a_stub_with_only_a_comment_added_is_not_attempted():
    cell = f"code = 'export function nextHistory() {{ /* Later. */ {THROW} }}'"
    assert judged("ts-next-history", "code", cell).status == "not attempted"
