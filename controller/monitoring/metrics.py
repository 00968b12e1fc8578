"""What a monitor knows, in Prometheus's format. docs/monitoring.md lists the metrics."""

from collections.abc import Iterator, Sequence

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from controller.monitoring.live_run import Run
from controller.monitoring.server import Reply, Routes
from controller.monitoring.timing import STAGE_NAMES
from controller.monitoring.watch import Watch
from controller.safety.states import Mode

_HISTOGRAMS = {
    "jitter_us": ("jitter", "A tick's start minus its deadline. Skipped ticks count as waiting."),
    "step_us": ("step", "From a tick's deadline until its action is sent."),
    "latency_us": ("latency", "From a sample until its action is accepted, on the plant's clock."),
}


def routes(watch: Watch) -> Routes:
    registry = CollectorRegistry()
    registry.register(_Metrics(watch))
    return {"/metrics": lambda: Reply(CONTENT_TYPE_LATEST, generate_latest(registry))}


class _Metrics(Collector):
    def __init__(self, watch: Watch) -> None:
        self._watch = watch

    def collect(self) -> Iterator[Metric]:
        watch = self._watch
        yield _gauge("up", "Whether the daemon was heard within the last second.", watch.live)
        if watch.run:
            yield from _totals(watch.run)
        # A stale gauge would pass for a current one, so it is withdrawn. Totals stay true.
        if watch.run and watch.live:
            yield from _gauges(watch.run)


def _totals(run: Run) -> Iterator[Metric]:
    status = run.status
    for name, text, count in (
        ("ticks", "Ticks that ran.", status.steps),
        ("missed_ticks", "Ticks skipped, or whose action was not accepted.", status.missed),
        ("trips", "Faults that the daemon or the plant raised.", status.trips),
        ("swing_ups", "Swing-ups that ended in a catch.", status.swing_ups),
        ("promotions", "Candidates that won their trial and took control.", status.promotions),
        ("filter_interventions", "Actions that the safety filter changed.", status.interventions),
        ("link_errors", "Damaged serial frames, at either end.", status.link_errors),
        ("log_lost_rows", "Rows that found no recorder.", status.log.lost),
        ("monitor_dropped_ticks", "Ticks that this monitor did not hear of.", run.dropped),
    ):
        yield CounterMetricFamily(f"upright_{name}", text, count)
    causes = CounterMetricFamily(
        "upright_blamed_ticks", "Missed ticks seen by this monitor, by cause.", labels=["stage"]
    )
    for stage, count in zip(STAGE_NAMES, run.causes.tolist(), strict=True):
        causes.add_metric([stage], count)
    yield causes
    edges = [floatToGoString(edge_us / 1e6) for edge_us in run.edges_us]
    for key, (name, text) in _HISTOGRAMS.items():
        buckets = list(zip(edges, run.buckets[key].tolist(), strict=True))
        yield HistogramMetricFamily(
            f"upright_{name}_seconds", text, buckets, run.sums_us[key] / 1e6
        )


def _gauges(run: Run) -> Iterator[Metric]:
    status, values = run.status, run.values()
    names = {"plant": status.profile.name, "link": status.link, "policy": status.policy}
    yield _labelled("run_info", "What is running.", list(names), [(list(names.values()), 1)])
    modes = [([name], name == status.state) for name in map(str.lower, Mode.__members__)]
    yield _labelled("mode", "1 for the present mode.", ["mode"], modes)
    faults = [([status.fault], 1.0)] * bool(status.fault)
    yield _labelled("fault", "1 for the fault that is latched, if any.", ["fault"], faults)
    limited = [c for c in run.channels if not (run.swinging and c.column == "theta")]
    used = [([c.column], abs(values[c.column]) / c.limit) for c in limited if c.limit]
    yield _labelled(
        "envelope_ratio", "A channel's size as a share of its limit.", ["channel"], used
    )
    shares = [([str(number)], share) for number, share in enumerate(run.shares(), 1)]
    yield _labelled("expert_ratio", "An expert's share of the last 10 s.", ["expert"], shares)
    yield _gauge("target_meters", "Where the cart is to balance.", status.target_m)
    yield _gauge("period_seconds", "The period, which is each tick's budget.", run.period_s)
    yield _gauge("realtime", "Whether the daemon has its real-time privileges.", status.realtime)
    yield _gauge("link_up", "Whether the last sample arrived.", not status.link_trouble)
    yield _gauge(
        "backup_active", "Whether the backup has replaced the policy.", bool(status.demoted)
    )
    yield _gauge(
        "log_failing", "Whether a log is wanted and failing.", status.log.state == "failing"
    )
    yield _gauge("unattended", "Whether the rig recovers from faults unasked.", status.unattended)
    yield _gauge("revoked", "Whether the daemon has ended that itself.", bool(status.revoked))
    yield _gauge("plant_changed", "Whether the plant differs from its profile.", bool(run.change))


def _gauge(name: str, text: str, value: float) -> Metric:
    return GaugeMetricFamily(f"upright_{name}", text, value)


def _labelled(
    name: str, text: str, labels: list[str], samples: Sequence[tuple[list[str], float]]
) -> Metric:
    family = GaugeMetricFamily(f"upright_{name}", text, labels=labels)
    for values, value in samples:
        family.add_metric(values, value)
    return family
