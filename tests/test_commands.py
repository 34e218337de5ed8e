"""The options of the commands that read a source."""

import json

import pytest

from statelab.cli import main

HELLO = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
SOURCES = {
    None: HELLO,
    "warning": [*HELLO, *HELLO, {"role": "user", "content": "Bye"}],
    "error": [*HELLO, {"role": "tool", "tool_call_id": "c1", "content": "Shipped."}],
}


@pytest.mark.parametrize(
    ("worst", "codes"), [(None, [0, 0, 0]), ("warning", [0, 0, 1]), ("error", [0, 1, 1])]
)
def test_fail_on(worst, codes, tmp_path):
    (path := tmp_path / "chat.json").write_text(json.dumps(SOURCES[worst]))
    options = ([], ["--fail-on", "error"], ["--fail-on", "warning"])
    assert [main(["diagnose", str(path), *each]) for each in options] == codes


@pytest.mark.parametrize("command", ["convert", "diagnose", "compare"])
def test_thread_and_encoding(command, tmp_path, capsys):
    rows = "ticket,role,text\na,user,¿Dónde está?\na,assistant,Aquí.\nb,user,Adiós\nb,assistant,Chao\n"
    (path := tmp_path / "chats.csv").write_bytes(rows.encode("cp1252"))
    assert main([command, str(path)]) == 1
    assert main([command, str(path), "--encoding", "cp1252", "--thread", "c"]) == 1
    assert "no conversation has the id 'c'" in capsys.readouterr().err
    assert main([command, str(path), "--encoding", "cp1252", "--thread", "a"]) == 0


def test_threads_lists_the_ids_that_thread_takes(tmp_path, capsys):
    entries = json.dumps([{"id": id_, "messages": HELLO} for id_ in "añ"], ensure_ascii=False)
    (path := tmp_path / "chats.json").write_text(entries, encoding="cp1252")
    assert main(["threads", str(path), "--json", "--encoding", "cp1252"]) == 0
    assert sorted(row["thread_id"] for row in json.loads(capsys.readouterr().out)) == ["a", "ñ"]
