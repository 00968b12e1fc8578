"""The daemon's log sender against a recorder that it did not start, as with `run --recorder`."""

import threading
from types import SimpleNamespace

import pytest
import zmq

from controller.daemon import log_sender as couriers
from controller.daemon.recorder import record
from controller.logs.blocks import MAX_PAYLOAD_BYTES, Event, Kind, kind_and_size
from controller.logs.reader import Log
from controller.logs.writer import Writer
from plant_sim.errors import UprightError
from plant_sim.runtime.endpoints import endpoint
from plant_sim.runtime.transport import connect, new_context, new_socket
from testbed.harness import Rigged, eventually


@pytest.fixture
def ends(tmp_path, runtime_dir, monkeypatch):
    """Both ends, with 25 rows written. Clearing `disk` stalls the recorder."""
    rig, address, path = Rigged().run(26), endpoint(runtime_dir, "log"), tmp_path / "a.log"
    disk, stop, write = threading.Event(), SimpleNamespace(raised=False), Writer.write
    monkeypatch.setattr(Writer, "write", lambda *args: disk.wait() and write(*args))
    monkeypatch.setattr(couriers, "OVERDUE_S", 0.0)
    monkeypatch.setattr("controller.daemon.recorder.DRAIN_S", 0.3)
    errors = []

    def recording():
        try:
            record(path, address, None, stop)
        except UprightError as error:
            errors.append(str(error))

    def send():
        for values in rig.values:
            log_sender.journal.add(values)

    thread = threading.Thread(target=recording)
    thread.start()
    disk.set()
    with new_context() as context:
        socket = connect(new_socket(context, zmq.DEALER, MAX_PAYLOAD_BYTES), address)
        log_sender = couriers.LogSender(socket, rig.header, None)
        eventually(log_sender.connected)
        send()
        eventually(lambda: log_sender.status()["state"] == "ok")
        yield SimpleNamespace(
            log_sender=log_sender, send=send, disk=disk, path=path, errors=errors, thread=thread
        )
        stop.raised = True
        disk.set()
        thread.join()


def test_an_event_from_before_the_recorder_is_there_is_kept(runtime_dir):
    rig, address = Rigged().run(26), endpoint(runtime_dir, "log")
    with new_context() as context:
        socket = connect(new_socket(context, zmq.DEALER, MAX_PAYLOAD_BYTES), address)
        log_sender = couriers.LogSender(socket, rig.header, None)
        log_sender.journal.note(Event(-1, "plant", "real"))
        recorder = new_socket(context, zmq.ROUTER, MAX_PAYLOAD_BYTES)
        recorder.rcvtimeo = 10_000
        recorder.bind(address)
        eventually(log_sender.connected)
        for values in rig.values:
            log_sender.journal.add(values)
        kinds = [kind_and_size(recorder.recv_multipart()[1])[0] for _ in range(3)]
    assert kinds == [Kind.HEADER, Kind.EVENT, Kind.ROWS]


def test_the_recorder_stays_for_the_goodbye_so_that_no_receipt_is_dropped(ends, monkeypatch):
    monkeypatch.setattr("controller.daemon.recorder.DRAIN_S", 100)
    ends.log_sender.journal.end()
    eventually(lambda: ends.log_sender.status()["state"] == "ok")
    ends.thread.join(0.1)
    assert ends.thread.is_alive()
    monkeypatch.setattr(ends.log_sender.journal, "end", lambda: None)
    assert ends.log_sender.close() == ""
    eventually(lambda: not ends.thread.is_alive())


def test_a_stall_shows_in_status_and_its_rows_are_kept(ends):
    ends.disk.clear()
    ends.send()
    assert ends.log_sender.status() == {"state": "failing", "rows": 50, "lost": 0}
    ends.disk.set()
    assert ends.log_sender.close() == "" and ends.log_sender.status()["state"] == "ok"
    log = Log(ends.path)
    assert len(log.rows()) == 50 and not log.loss()


def test_a_stall_that_outlasts_the_run_fails_it(ends, monkeypatch):
    monkeypatch.setattr(couriers, "PATIENCE_MS", 50)
    ends.disk.clear()
    ends.send()
    assert "did not confirm 25 rows" in ends.log_sender.close()
    assert ends.log_sender.status()["state"] == "failing"


def test_a_log_that_is_cut_just_before_the_end_fails_the_run(ends, monkeypatch):
    monkeypatch.setattr(couriers, "PATIENCE_MS", 50)
    ends.path.write_bytes(b"")
    assert "incomplete" in ends.log_sender.close()
    assert "cut or overwritten" in eventually(lambda: ends.errors)[0]


def test_a_block_that_is_lost_on_the_way_is_counted(ends, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(zmq.Socket, "send", lambda *_: None)
        ends.send()
    ends.send()
    eventually(lambda: ends.log_sender.status()["lost"] == 25)
    assert ends.log_sender.status()["state"] == "failing" and "25 rows" in ends.log_sender.close()
