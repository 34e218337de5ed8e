import pytest
from answers import broken, judged
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres import PostgresSaver

pytestmark = pytest.mark.slow  # Postgres may have to be downloaded


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("checkpointer=saver", "checkpointer=InMemorySaver()", "another worker finds"),
        (", checkpointer=saver", "", "another worker finds"),
        ("        state = ", "    state = ", "connection is closed"),
        ("[-1].text", "[1].text", "second turn returned"),
        ("[-1].text", "[-1]", "first turn returned"),
    ],
)
def test_stateless_turn(old, new, told):
    names = {"PostgresSaver": PostgresSaver, "InMemorySaver": InMemorySaver}
    verdict = broken("stateless-turn", "stateless_turn", old, new, **names)
    assert verdict.status == "wrong"
    assert told in verdict.text


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        (".fetchone()[0]", ".fetchone()", "while the first is running"),
        ("pg_try_advisory_lock", "pg_try_advisory_xact_lock", "while the first is running"),
        ("        return run()", "    return run()", "while the first is running"),
        ("pg_try_advisory_lock(hashtextextended(%s, 0))", "true, pg_advisory_lock(hashtext(%s))", "waited"),
        ("[thread_id]", '["statelab-test-one-lock"]', "another thread"),
        ('run() if free else "busy"', '[run(), "busy"][not free]', "Calls to run()"),
        ("[thread_id]", "[str(hash(thread_id))]", "in another process"),
    ],
)
def test_run_if_free(old, new, told):
    verdict = broken("run-if-free", "run_if_free", old, new)
    assert verdict.status == "wrong"
    assert told in verdict.text


@pytest.mark.parametrize(
    ("new", "told"),
    [
        ('f"{tenant}:{customer}:{ticket}"', "private to ('a:b', 'c', 'd')"),
        ('"|".join([tenant, customer, ticket])', "share a thread"),
        (r'":".join(p.replace(":", "\\:") for p in (tenant, customer, ticket))', "share a thread"),
        ('":".join(p.replace(":", "::") for p in (tenant, customer, ticket))', "share a thread"),
        ('":".join(p.replace(":", "%3A") for p in (tenant, customer, ticket))', "share a thread"),
        ("json.dumps([customer, ticket])", "share a thread"),
        ("json.dumps([tenant, ticket])", "share a thread"),
        ("str(hash((tenant, customer, ticket)))", "differs in each process"),
        ('__import__("uuid").uuid4().hex', "asked again"),
        ("(tenant, customer, ticket)", "type of a thread id"),
    ],
)
def test_tenant_thread_id(new, told):
    verdict = broken("tenant-thread-id", "thread_id_for", "json.dumps([tenant, customer, ticket])", new)
    assert verdict.status == "wrong"
    assert told in verdict.text


LOCKS = "import collections, threading\nlocks = collections.defaultdict(threading.Lock)\n"
WITH_A_LOCK = """
def run_if_free(url, thread_id, run):
    if locks[thread_id].locked():
        return "busy"
    with locks[thread_id]:
        return run()
"""
WITH_A_SET = """
def run_if_free(url, thread_id, run):
    if thread_id in running:
        return "busy"
    running.add(thread_id)
    try:
        return run()
    finally:
        running.remove(thread_id)
"""


@pytest.mark.parametrize(
    ("cells", "told"),
    [
        ([LOCKS + WITH_A_LOCK], "A second turn in another process"),
        ([LOCKS, WITH_A_LOCK], "uses locks, which lives in this kernel"),
        (["running = set()", WITH_A_SET], "A second turn in another process"),
    ],
    ids=["a lock", "a lock from another cell", "a set from another cell"],
)
def test_a_lock_of_one_process_is_refused(cells, told):
    verdict = judged("run-if-free", "run_if_free", *cells)
    assert verdict.status == "wrong"
    assert told in verdict.text
