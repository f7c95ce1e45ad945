# lazy_loader reads this file when gpuclust is imported. It needs the imports to be relative.
from . import metrics as metrics
from . import plot as plot
from ._api.describe import describe as describe
from ._api.features import ClusterFeatures as ClusterFeatures
from ._api.features import merge_costs as merge_costs
from ._api.hierarchy import cut as cut
from ._api.hierarchy import linkage as linkage
from ._api.neighbors import kneighbors_graph as kneighbors_graph
from ._api.neighbors import nearest_neighbors as nearest_neighbors
from ._api.newick import to_newick as to_newick
from ._estimators.agglomerative import AgglomerativeClustering as AgglomerativeClustering
from ._estimators.birch import Birch as Birch
from ._estimators.finch import FINCH as FINCH
from ._estimators.hdbscan import HDBSCAN as HDBSCAN
from ._estimators.streaming_finch import StreamingFINCH as StreamingFINCH
from ._estimators.streaming_hac import StreamingHAC as StreamingHAC
from ._io.files import load as load
from ._io.files import save as save

__version__: str
