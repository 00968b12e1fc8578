"""`upright monitor` beside a real daemon, and its server."""

import http.client
import json
import re
import threading
import time
from contextlib import ExitStack, closing
from urllib.parse import urlsplit

import pytest

from controller.monitoring.server import LOOPBACK, Reply, serve
from plant_sim.errors import UprightError
from plant_sim.profile_file import load_profile, save_profile
from testbed.harness import changed, eventually, finish, start


@pytest.fixture
def started():
    with ExitStack() as stack:

        def begin(*words):
            process = stack.enter_context(start(*words))
            stack.callback(process.terminate)
            return process

        yield begin


def ask(url, method="GET", **headers):
    address = urlsplit(url)
    with closing(http.client.HTTPConnection(address.netloc, timeout=60)) as connection:
        connection.request(method, address.path, headers=headers)
        reply = connection.getresponse()
        return reply.status, reply.read().decode()


def test_it_follows_a_daemon_through_a_refit_to_its_end(cli, started, tmp_path):
    monitor = started(
        "monitor", "--web", "--web-port=0", "--prometheus", "--prometheus-port=0", "--json"
    )
    urls = (found[0] for line in monitor.stderr if (found := re.search(r"http\S+", line)))
    url, metrics = next(urls), next(urls)
    assert urlsplit(url).hostname == urlsplit(metrics).hostname == "127.0.0.1"

    def view():
        time.sleep(0.1)  # Eager polling would only hold the daemon up.
        return json.loads(ask(f"{url}view.json")[1])

    assert view()["level"] == "waiting"
    profile = changed(load_profile("cartpole"), period_s=0.05)
    save_profile(profile, stated := tmp_path / "stated.toml")
    save_profile(changed(profile, cart={"mass_kg": 1.2}), refitted := tmp_path / "refitted.toml")
    daemon = started("run", "--plant", stated, "--no-filter", "--json")
    eventually(lambda: view()["title"] == "Balancing with pid" or daemon.poll())
    assert daemon.poll() is None, daemon.stderr.read()
    eventually(lambda: "upright_up 1.0" in ask(metrics)[1])
    for words in ["stop"], ["reset"], ["load", refitted]:
        assert cli("ctl", *words)[0] == 0
    eventually(lambda: view()["profile"]["cart"]["mass_kg"] == 1.2)
    assert view()["events"].count("stop") == 1

    daemon.terminate()
    totals = finish(daemon)
    eventually(lambda: view()["title"] == "The run has ended, with the motor off")
    assert "upright_up 0.0" in ask(metrics)[1]
    monitor.terminate()
    summary = finish(monitor)
    assert summary.keys() >= totals.keys()
    assert (summary["health"], summary["steps"]) == ("ended", totals["steps"])


def test_the_server_only_reads_and_only_for_localhost():
    routes, lock = {"/": lambda: Reply("text/plain", b"private")}, threading.Lock()
    with serve(routes, lock, LOOPBACK, 0, "--web-port") as url:
        for host in "localhost:9000", "127.0.0.1", "[::1]:80":
            assert ask(f"{url}/", Host=host) == (200, "private")
        for host in "example.test", "localhost.example.test", "127.0.0.1.example.test", "[", "":
            assert ask(f"{url}/", Host=host)[0] == 403
        assert ask(f"{url}/server.py")[0] == 404 and ask(f"{url}/", "POST")[0] == 501
        with (
            pytest.raises(UprightError, match="pass another --web-port"),
            serve(routes, lock, LOOPBACK, urlsplit(url).port, "--web-port"),
        ):
            pass


@pytest.mark.parametrize("option", ["--seconds=0", "--seconds=nan", "--prometheus-host="])
def test_bad_options_are_refused(cli, option):
    assert option.partition("=")[0] in cli.error("monitor", option)
