"""The saved form of a stream: its summary, its scaling and the rows of an unfinished block."""

import math

from gpuclust._birch.batch_summary import BatchSummary
from gpuclust._birch.calibration import SCALES, Calibration, Scaling
from gpuclust._birch.cf_tree import Limits
from gpuclust._birch.tree_summary import NO_CAP, TreeSummary
from gpuclust._io.cf_tree_states import layers_state, restore_tree
from gpuclust._io.record import Record, State
from gpuclust._io.shared_states import (
    HEAVIEST,
    LARGEST_SSE,
    LIGHTEST,
    clusters_state,
    restore_clusters,
)
from gpuclust._streaming.backlog import Backlog
from gpuclust._streaming.stream import Stream, Summary
from gpuclust._streaming.windowed_hac import WINDOW_LINKAGES, Window, check_weights

_LARGEST_BLOCK = 2**24  # rows


def stream_state(stream: Stream) -> State:
    """Return a stream, after every row that can enter its summary has."""
    stream = stream.caught_up()
    state: State = {
        "summary": _summary_state(stream.summary),
        "n_rows": stream.seen,
        "half_life": stream.half_life,
        "total_weight": stream.mass,
        "n_rows_since_ageing": stream.lag,
    }
    if scaling := stream.scaling:
        state["scaling"] = {"offset": scaling.offset, "spread": scaling.spread}
    if pending := stream.calibration:
        state["to_learn"] = {
            "scale": pending.scale,
            "isodata": pending.isodata,
            "seed": pending.seed,
        }
    if stream.backlog.n_rows:
        rows, weight = stream.backlog.joined()
        state["backlog"] = {"rows": rows, "weight": weight}
    return state


def restore_stream(saved: Record, d: int, kinds: tuple[str, ...]) -> Stream:
    """Return a stream whose summary is of one of some kinds."""
    stream = Stream(_restore_summary(saved.record("summary"), d, kinds))
    stream.seen = saved.integer("n_rows", stream.summary.count)
    saved.require(stream.summary.count or not stream.seen, "summary", "is empty")
    if saved.has("half_life"):
        stream.half_life = saved.number("half_life", 1)
        stream.mass = saved.number("total_weight", 0, HEAVIEST)
        stream.lag = saved.integer("n_rows_since_ageing", 0, stream.ageing_period - 1)
    if saved.has("scaling"):
        scaling = saved.record("scaling")
        spread = scaling.floats("spread", (d,), low=math.ulp(0))
        stream.scaling = Scaling(scaling.floats("offset", (d,)), spread)
    if saved.has("to_learn"):
        pending = saved.record("to_learn")
        scale = pending.text("scale", SCALES) if pending.has("scale") else None
        stream.calibration = Calibration(scale, pending.flag("isodata"), pending.integer("seed"))
    if saved.has("backlog"):
        backlog = saved.record("backlog")
        rows = backlog.floats("rows", (None, d))
        weight = None
        if backlog.has("weight"):
            weight = backlog.floats("weight", (len(rows),), LIGHTEST, HEAVIEST)
        if stream.scaling:
            stream.scaling.applied(rows)
        stream.backlog = Backlog().extended(rows, weight)
    return stream


def _summary_state(summary: Summary) -> State:
    if isinstance(summary, Window):
        return {
            "kind": "window",
            "subclusters": clusters_state(summary.subclusters()),
            "linkage": summary.linkage,
            "min_window": summary.min_size,
            "max_window": summary.max_size,
        }
    if isinstance(summary, BatchSummary):
        return _limits_state(summary.limits) | {
            "kind": "batch",
            "subclusters": clusters_state(summary.subclusters()),
            "block_rows": summary.block,
        }
    return _limits_state(summary.limits) | {
        "kind": "tree",
        "subclusters": clusters_state(summary.by_age()),
        "layers": layers_state(summary.tree),
    }


def _restore_summary(saved: Record, d: int, kinds: tuple[str, ...]) -> Summary:
    kind = saved.text("kind", kinds)
    subclusters = restore_clusters(saved.record("subclusters"), d)
    count = len(subclusters.weight)
    if kind == "window":
        linkage = saved.text("linkage", WINDOW_LINKAGES)
        check_weights(subclusters.weight, linkage)
        min_size = saved.integer("min_window", 1)
        max_size = saved.integer("max_window", max(min_size + 1, count))
        return Window(linkage, min_size, max_size, subclusters, count)
    limits = _restore_limits(saved, count)
    if kind == "batch":
        return BatchSummary(limits, subclusters, saved.integer("block_rows", 1, _LARGEST_BLOCK))
    return TreeSummary(limits, restore_tree(saved, subclusters, limits.branching))


def _limits_state(limits: Limits) -> State:
    capped = limits.max_subclusters < NO_CAP
    return {
        "threshold": limits.threshold,
        "ward_threshold": limits.ward_threshold,
        "branching_factor": limits.branching,
        "max_subclusters": limits.max_subclusters if capped else None,
        "min_subclusters": limits.min_subclusters if capped else None,
    }


def _restore_limits(saved: Record, count: int) -> Limits:
    capped = saved.has("max_subclusters")
    cap = saved.integer("max_subclusters", max(count, 2)) if capped else NO_CAP
    return Limits(
        threshold=saved.number("threshold", 0, 1e100),
        ward_threshold=saved.number("ward_threshold", 0, LARGEST_SSE),
        branching=saved.integer("branching_factor", 2),
        max_subclusters=cap,
        min_subclusters=saved.integer("min_subclusters", 1, cap) if capped else 1,
        balanced=capped,
    )
