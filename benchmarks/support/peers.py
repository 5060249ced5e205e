"""The approval cycle in a library, with orders on stdin: peers.py DBOS|LangGraph DATABASE_URL."""

import json
import sys
import time
from typing import TypedDict
from uuid import uuid4

from driving import measure


def dbos(url):
    from dbos import DBOS

    DBOS(config={"name": "peer", "system_database_url": url, "log_level": "ERROR"})

    @DBOS.step()
    def now():
        return time.time()

    @DBOS.workflow()
    def flow():
        now()
        DBOS.set_event("paused", True)
        DBOS.recv("decision", timeout_seconds=3600)
        return now()

    DBOS.launch()

    def cycle(think):
        handle = DBOS.start_workflow(flow)
        DBOS.get_event(handle.workflow_id, "paused")
        think()
        decided = time.time()
        DBOS.send(handle.workflow_id, True, "decision")
        return handle.get_result() - decided

    return cycle


def langgraph(url):
    from langgraph.checkpoint.postgres import PostgresSaver
    from langgraph.graph import START, StateGraph
    from langgraph.types import Command, interrupt
    from psycopg.rows import dict_row
    from psycopg_pool import ConnectionPool

    class State(TypedDict):
        at: float

    pool = ConnectionPool(
        url, min_size=8, kwargs={"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    )
    (saver := PostgresSaver(pool)).setup()
    steps = [
        ("before", lambda _: {"at": time.time()}),
        ("gate", lambda _: {"at": interrupt("Go on?")}),
        ("after", lambda _: {"at": time.time()}),
    ]
    graph = StateGraph(State).add_sequence(steps).add_edge(START, "before").compile(saver)

    def cycle(think):
        thread = {"configurable": {"thread_id": str(uuid4())}}
        graph.invoke({"at": 0}, thread, durability="sync")
        think()
        decided = time.time()
        return graph.invoke(Command(resume=1), thread, durability="sync")["at"] - decided

    return cycle


if __name__ == "__main__":
    one_cycle = {"DBOS": dbos, "LangGraph": langgraph}[sys.argv[1]](sys.argv[2])
    for seconds in sys.stdin:
        print(json.dumps(measure(one_cycle, float(seconds))), flush=True)
