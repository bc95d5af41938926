"""The metrics endpoint. Imported only when it is configured."""

import socket
from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate

from prometheus_client import core, generate_latest

from brisvox.net._http import HttpResponse, Refused, Request
from brisvox.server._acceptor import Acceptor
from brisvox.server._metrics import METRIC_SPECS, MetricSpec, Samples

_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_MAX_SCRAPERS = 16
_TIMEOUT = 5.0


def _family(name: str, metric: MetricSpec, values: Mapping[str, float]) -> core.Metric:
    if metric.buckets:
        bounds = [*map(str, metric.buckets), "+Inf"]
        counts = accumulate(values.get(str(index), 0.0) for index in range(len(bounds)))
        return core.HistogramMetricFamily(name, metric.help, [*zip(bounds, counts, strict=True)], values.get("sum", 0))
    kind = core.GaugeMetricFamily if metric.gauge else core.CounterMetricFamily
    if not metric.label:
        return kind(name, metric.help, values.get("", 0))
    family = kind(name, metric.help, labels=[metric.label])
    for label, value in sorted(values.items()):
        family.add_metric([label], value)
    return family


class _Collector:
    def __init__(self, samples: Samples) -> None:
        self._samples = samples

    def collect(self) -> Iterator[core.Metric]:
        for name, metric in METRIC_SPECS.items():
            yield _family(f"brisvox_{name}", metric, self._samples.get(name, {}))


async def serve_metrics(listener: socket.socket, samples: Callable[[], Samples]) -> None:
    """Answer ``/metrics`` until cancelled."""

    async def route(request: Request, _: object) -> HttpResponse:
        if request.path != "/metrics":
            raise Refused(404, "not_found", "the metrics are at /metrics")
        return HttpResponse(200, generate_latest(_Collector(samples())), _CONTENT_TYPE)

    await Acceptor(_MAX_SCRAPERS, _TIMEOUT, on_refusal=lambda _: None).serve_http(listener, route)
