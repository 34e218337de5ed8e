"""What lesson 09 says of workers that share Postgres, on the lesson's own worker processes."""

import runpy
from uuid import uuid4

import psycopg
import pytest
import redis
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.store.postgres import PostgresStore

import statelab
from statelab import paths

pytestmark = pytest.mark.slow  # Postgres may have to be downloaded

TELL, ASK = "My order number is ORD-9001.", "What is my order number?"


@pytest.fixture(scope="module")
def url():
    url = statelab.postgres().url
    for kind in (PostgresSaver, PostgresStore):
        with kind.from_conn_string(url) as tables:
            tables.setup()
    return url


@pytest.fixture(scope="module")
def workers(url):
    aid = runpy.run_path(str(paths.bundled("notebooks") / "aids" / "workers.py"))
    with pytest.MonkeyPatch.context() as patch:  # this runs before the fixture that guards each test
        patch.delenv("STATELAB_MODEL", raising=False)
        endpoint = statelab.endpoint()
    yield aid["start_workers"]("AB", endpoint, url, statelab.redis().url)
    aid["stop_workers"]()


@pytest.fixture
def chat():
    return uuid4().hex


def said(checkpoint):
    return [m.text for m in checkpoint["channel_values"].get("messages", []) if m.type == "human"]


def current(url, chat):
    with PostgresSaver.from_conn_string(url) as saver:
        return said(saver.get({"configurable": {"thread_id": chat}}))


def race(workers, chat, patience, lock=None, lease=30):
    a, b = workers
    with a.paused(chat, "first", lock=lock, lease=lease):
        b.send(chat, "second", lock=lock)
        overtook = b.wait(patience)
    return overtook, [worker.result().get("error", "").partition(":")[0] for worker in workers]


def test_a_thread_in_memory_is_known_to_one_worker(workers, chat):
    workers[0].ask(chat, TELL, saver="memory")
    assert ["ORD-9001" in worker.ask(chat, ASK, saver="memory") for worker in workers] == [True, False]


def test_a_thread_in_postgres_goes_to_any_worker_and_any_tenant_that_names_it(workers, chat):
    workers[0].ask(chat, TELL, tenant="acme", customer="alice")
    assert "ORD-9001" in workers[1].ask(chat, ASK, tenant="birch", customer="bob")


def test_the_store_is_shared_between_workers_within_a_namespace(workers, chat):
    a, b = workers
    a.ask(uuid4().hex, TELL, tenant=chat, customer="alice", note="order")
    assert "ORD-9001" in b.ask(uuid4().hex, ASK, tenant=chat, customer="alice")
    assert "ORD-9001" not in b.ask(uuid4().hex, ASK, tenant=chat + "x", customer="alice")


def test_two_turns_at_once_both_succeed_and_one_is_left_on_a_branch(workers, url, chat):
    assert race(workers, chat, 60) == (True, ["", ""])
    assert current(url, chat) == ["first"]
    with PostgresSaver.from_conn_string(url) as saver:
        history = list(saver.list({"configurable": {"thread_id": chat}}))
    assert any("second" in said(saved.checkpoint) for saved in history)


@pytest.mark.parametrize("lock", ["postgres", "redis"])
def test_a_lock_keeps_both_turns(workers, url, chat, lock):
    assert race(workers, chat, 0.5, lock) == (False, ["", ""])
    assert current(url, chat) == ["first", "second"]


def test_an_expired_lease_loses_a_turn_and_is_noticed_only_afterwards(workers, url, chat):
    assert race(workers, chat, 60, "redis", lease=0.2) == (True, ["LockNotOwnedError", ""])
    assert current(url, chat) == ["first"]


@pytest.mark.parametrize(("lock", "excludes"), [("lock", True), ("xact_lock", False)])
def test_only_a_session_lock_excludes_under_autocommit_and_never_its_own_session(url, chat, lock, excludes):
    query = f"select pg_try_advisory_{lock}(hashtextextended(%s, 0))"
    with psycopg.connect(url, autocommit=True) as one, psycopg.connect(url, autocommit=True) as two:
        granted = [session.execute(query, [chat]).fetchone()[0] for session in (one, one, two)]
    assert granted == [True, True, not excludes]


def test_an_interrupted_experiment_leaves_the_worker_usable(workers, chat):
    with pytest.raises(KeyboardInterrupt), workers[0].paused(chat, TELL, lock="postgres"):
        raise KeyboardInterrupt
    assert "ORD-9001" in workers[0].ask(chat, ASK, lock="postgres")


def test_a_kill_frees_an_advisory_lock_and_leaves_the_message_unanswered(workers, url, chat):
    a, b = workers
    with a.paused(chat, TELL, lock="postgres"):
        a.kill()
    b.ask(chat, ASK, lock="postgres")
    with PostgresSaver.from_conn_string(url) as saver:
        messages = saver.get({"configurable": {"thread_id": chat}})["channel_values"]["messages"]
    assert [m.type for m in messages] == ["human", "human", "ai"]


def test_a_kill_leaves_a_lease_in_place_and_empties_memory(workers, chat):
    b = workers[1]
    b.ask(chat, TELL, saver="memory")
    with b.paused(chat, TELL, lock="redis"):
        b.kill()
    with redis.Redis.from_url(statelab.redis().url) as client:
        assert client.ttl(f"statelab:lock:{chat}") > 0
    assert "ORD-9001" not in b.ask(chat, ASK, saver="memory")


def test_a_worker_ends_when_its_driver_goes_even_in_mid_turn(workers, chat):
    b = workers[1]
    b.send(chat, TELL, pause=True)
    assert b.result()["paused"]
    b.process.popen.stdin.close()
    assert b.process.popen.wait(30) == 0
