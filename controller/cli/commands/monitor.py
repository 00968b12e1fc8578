import logging
import math
import os
import sys
import threading
import time
from contextlib import ExitStack
from importlib import import_module
from typing import Annotated

from typer import Option

from controller.cli.options import Connect, Json, Keys, RuntimeDir, address_of, emit
from plant_sim.errors import UprightError

# Messages are taken in batches: waking for each would compete with the daemon.
BATCH_S = 0.1
SCREEN_S, LINE_S = 0.2, 1.0
JSON_S = 2.0
NICENESS = 5


def command(
    web: Annotated[bool, Option("--web", help="Serve a live page on loopback.")] = False,
    web_port: Annotated[int, Option(min=0, max=65535, help="0 picks a free port.")] = 8642,
    prometheus: Annotated[bool, Option("--prometheus", help="Serve /metrics.")] = False,
    prometheus_port: Annotated[int, Option(min=0, max=65535, help="0 picks a free port.")] = 9642,
    prometheus_host: Annotated[str, Option(help="The address for /metrics.")] = "127.0.0.1",
    seconds: Annotated[
        float | None, Option(help="Stop after this long. With --json alone, the default is 2.")
    ] = None,
    runtime_dir: RuntimeDir = None,
    connect: Connect = None,
    keys: Keys = None,
    as_json: Json = False,
) -> None:
    """Watch a daemon live: in the terminal, in a browser, or from Prometheus."""
    if seconds is not None and not seconds > 0:
        raise UprightError("--seconds must be more than 0")
    if not prometheus_host.strip():
        raise UprightError("--prometheus-host is empty; give an address of this machine")
    from plant_sim.runtime.signals import StopSignal

    stop = StopSignal()
    os.nice(NICENESS)

    from rich.live import Live

    from controller.monitoring import terminal
    from controller.monitoring.feed import Feed
    from controller.monitoring.server import LOOPBACK, serve
    from controller.monitoring.watch import Watch
    from plant_sim.runtime.transport import new_context

    # The experts' shares need the compiled laws, and loading those later would freeze the views.
    import_module("controller.policies.facts")
    watch, lock = Watch(address_of("telemetry", connect, runtime_dir)), threading.Lock()
    say = logging.getLogger("upright").info
    with ExitStack() as stack:
        feed = Feed(stack.enter_context(new_context()), watch.address, keys)
        if web:
            from controller.monitoring.web import routes as pages

            server = serve(pages(watch), lock, LOOPBACK, web_port, "--web-port")
            say(f"the page is at {stack.enter_context(server)}/")
        if prometheus:
            from controller.monitoring.metrics import routes as metrics

            server = serve(
                metrics(watch), lock, prometheus_host, prometheus_port, "--prometheus-port"
            )
            say(f"the metrics are at {stack.enter_context(server)}/metrics")
        shown, live = not (web or prometheus or as_json), None
        if shown and sys.stdout.isatty() and os.environ.get("TERM") != "dumb":
            live = stack.enter_context(Live(auto_refresh=False, vertical_overflow="crop"))
        default_s = JSON_S if as_json and not (web or prometheus) else math.inf
        began_s = time.monotonic()
        due_s = began_s + (0 if live else LINE_S / 2)
        while not stop.raised and time.monotonic() < began_s + (seconds or default_s):
            time.sleep(BATCH_S)
            messages, now_s = feed.drain(), time.monotonic()
            with lock:
                watch.update(messages, now_s)
            if shown and now_s >= due_s:
                due_s = now_s + (SCREEN_S if live else LINE_S)
                if live:
                    live.update(terminal.screen(watch), refresh=True)
                else:
                    print(terminal.one_line(watch), flush=True)
    if as_json:
        emit(watch.summary(), True, "")
