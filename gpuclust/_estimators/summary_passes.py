"""The passes over the rows that follow the one that summarises them: refining and labelling."""

from functools import partial

from gpuclust._api.sources import Source
from gpuclust._backends.transfer import to_host
from gpuclust._birch.tree_summary import AssignmentLog
from gpuclust._estimators.summary_results import LastBatch, SummaryResults
from gpuclust._neighbors.groups import pooled
from gpuclust._streaming import refining
from gpuclust._streaming.refining import Refined
from gpuclust._typing import Device
from gpuclust._validation import inputs
from gpuclust._validation.blocks import Blocks


def refine(
    results: SummaryResults, source: Source, n_passes: int, device: Device, with_labels: bool
) -> Refined:
    """Give each row to the nearest cluster centre and move the centres, once or more."""
    clusters = results.clustering.clusters
    for _ in range(n_passes):
        labeller = results.labeller_around(clusters.mean)
        gather = partial(refining.gathered, labeller)
        formed = source.fold(gather, pooled, device, labeller.job(source.n))
        clusters = refining.completed(formed, clusters)
    if not (with_labels and isinstance(source, Blocks)):
        return Refined(labeller.centres, clusters)
    labels = source.map(labeller.label, device, labeller.job(source.n))
    return Refined(labeller.centres, clusters, to_host(inputs.as_array(labels)))


def last_batch_of(
    results: SummaryResults, source: Source, device: Device, log: AssignmentLog | None = None
) -> LastBatch:
    """Find the nearest subclusters of rows that are too many to keep. Dask's are found lazily."""
    if results.stream.n_rows == 0:
        return LastBatch()
    if not isinstance(source, Blocks):
        return LastBatch(chunks=source)
    finder = results.finder
    search = finder.guided(log, results.clustering.stream.summary, source.n)
    nearest = source.map(search, device, finder.job(source.n))
    return LastBatch(nearest=to_host(inputs.as_array(nearest)))
