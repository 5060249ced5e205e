"""Two web processes, two workers, beat, Redis and PostgreSQL, which are killed and frozen in turn."""

import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.support.waiting import free_port

FROZEN_SHARE = 0.4


class Cluster:
    def __init__(self, site, postgres):
        self.site, self.postgres = site, postgres
        self.ports = {"web 1": site.port, "web 2": free_port()}
        self.members = [*self.ports, "worker 1", "worker 2", "beat", "redis", "postgres"]
        self.kills, self.freezes, self.has_lost_everyone = Counter(), Counter(), False

    def start(self, name):
        if name == "postgres":
            self.postgres.start()
        elif name == "redis":
            self.site.own_redis()
        elif name in self.ports:
            self.site.serve(name=name, port=self.ports[name])
        else:
            self.site.spawn(name, self.site.command, name.split()[0])

    def start_all(self):
        for name in ["redis", "worker 1", "worker 2", "beat", *self.ports]:
            self.start(name)

    def kill(self, name):
        self.postgres.kill() if name == "postgres" else self.site.kill(name)
        self.kills[name.split()[0]] += 1

    def freeze(self, name, seconds):
        """It keeps its locks, leases and sockets, and then goes on as if no time had passed."""
        is_database = name == "postgres"
        send = self.postgres.signal_all if is_database else self.site.processes[name].send_signal
        send(signal.SIGSTOP)
        try:
            time.sleep(seconds)
        finally:
            send(signal.SIGCONT)
        self.freezes[name.split()[0]] += 1

    @contextmanager
    def failing(self, seed, *, every):
        """Kills its members in a shuffled order, round after round. After each kill it may freeze one."""
        chance, over = random.Random(seed), threading.Event()

        def havoc():
            try:
                while True:
                    for name in chance.sample(self.members, len(self.members)):
                        if over.wait(chance.uniform(0, 2 * every)):
                            return
                        self.kill(name)
                        time.sleep(chance.uniform(0, every / 2))
                        self.start(name)
                        if not self.freezes or chance.random() < FROZEN_SHARE:
                            self.freeze(chance.choice(self.members), chance.uniform(0, 5 * every))
                    self.has_lost_everyone = True
            finally:
                self.has_lost_everyone = True

        with ThreadPoolExecutor(1) as pool:
            killing = pool.submit(havoc)
            try:
                yield
            finally:
                over.set()
                killing.result()
