"""The names as text: how far they moved, which clusters are new, and a map of both windows."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csgraph
from scipy.spatial import distance
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.manifold import TSNE
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from exfilwatch.detector.drift.diagnosis.distances import Values, frechet, mmd
from exfilwatch.detector.drift.diagnosis.result import Cluster, Point
from exfilwatch.detector.drift.diagnosis.sample import Drawn
from exfilwatch.detector.drift.diagnosis.thresholds import THRESHOLDS
from exfilwatch.detector.drift.diagnosis.window import Window
from exfilwatch.detector.thresholds import MARGIN
from exfilwatch.sensor import names

_UNIFORM = 1000  # names of each window, drawn by channel, that the distances rest on
_HASHES = 1 << 12  # columns that n-grams are hashed into
_DIMENSIONS = 128  # axes of the embedding
_MAIN_AXES = 32  # for the distances: a thousand names fix no larger covariance
_MOST_CLUSTERS = 8  # in a diagnosis
_SCORE_FLOOR = 0.01  # added to a cluster's score, so that size still ranks those that score 0
_LISTED = 5  # names, domains or clients shown for a cluster or a mover
_MAPPED = 250  # names of each window on the map
_MAPPED_OF_CLUSTER = 15  # names of each cluster on the map
_FEWEST_MAPPED = 10  # distinct points, below which there is no map
_PERPLEXITY = 25  # of t-SNE, in neighbours
_STEPS = 400  # iterations of t-SNE
_FIRST_SHAPE = 0x100  # past Latin-1, so that no name spells a shape

# Random names of one encoding share few n-grams, but their outlines share many.
_CLASSES = {b"aeiou": "A", b"bcdf": "H", b"ghjklmnpqrstvwxyz": "C", b"0123456789": "D", b".": "P", b"-_": "S"}
_OUTLINE = bytes(
    next((ord(mark) for members, mark in _CLASSES.items() if byte in members), ord("X"))
    for byte in range(256)
)


class Names(NamedTuple):
    distances: dict[str, float]
    clusters: list[Cluster]
    map: list[Point]


def compare_names(reference: Window, current: Window) -> Names:
    """Distances, new clusters and a map. Each window needs two sampled queries."""
    uniform = [_uniform(window) for window in (reference, current)]
    others = [Drawn.join([one.suspects.drawn(), one.by_query.drawn()]) for one in (reference, current)]
    parts = uniform + others  # reference, current, reference, current
    pool = Drawn.join(parts)
    part = np.arange(len(parts)).repeat([len(one.rows) for one in parts])
    is_current = part % 2 == 1
    ends = pool.rows["data_end"]
    texts = np.array([_subdomain(pool.batch.name(row), end) for row, end in enumerate(ends)], object)
    points = embed(texts)
    groups = _new_groups(points, texts, is_current)
    groups.sort(key=lambda rows: -(pool.rows["score"][rows].mean() + _SCORE_FLOOR) * np.log(len(rows)))
    groups = groups[:_MOST_CLUSTERS]
    shown = np.concatenate([np.flatnonzero(part == side)[:_MAPPED] for side in (0, 1)])
    return Names(
        _distances(points[part == 0, :_MAIN_AXES], points[part == 1, :_MAIN_AXES]),
        [_cluster(pool.take(rows)) for rows in groups],
        _map(points, is_current, shown, groups),
    )


def embed(texts: NDArray[np.object_]) -> Values:
    """Hashed character 1- to 3-grams of each text, its outline and its shape, on their main axes."""
    hasher = HashingVectorizer(analyzer="char", ngram_range=(1, 3), n_features=_HASHES, lowercase=False)
    distinct, inverse = np.unique(texts, return_inverse=True)
    spelled = hasher.transform(f"^{text.decode('latin-1')}$" for text in distinct)
    outlined = hasher.transform(f"<{text.translate(_OUTLINE).decode()}>" for text in distinct)
    grams = normalize(normalize(spelled + outlined) + hasher.transform(map(_shape, distinct)))
    axes = randomized_svd(grams, _DIMENSIONS, n_iter=2, random_state=0)[2]
    return np.asarray(grams @ axes.T)[inverse]


def _shape(text: bytes) -> str:
    """A character for the rough length of each label, which tells apart two tools with one encoding."""
    return "".join(chr(_FIRST_SHAPE + math.isqrt(len(label))) for label in text.split(b"."))


def _uniform(window: Window) -> Drawn:
    drawn = window.by_channel.drawn().balanced()
    return drawn.take(np.random.default_rng(0).permutation(len(drawn.rows))[:_UNIFORM])


def _subdomain(name: bytes, end: int) -> bytes:
    """Without its domain, or every fresh domain would be a new cluster."""
    return b".".join(names.to_labels(name[:end])).lower()


def _distances(before: Values, after: Values) -> dict[str, float]:
    old_centre = before.mean(0)
    new_centre = after.mean(0)
    return {
        "mmd": mmd(before, after),
        "frechet": frechet(before, after),
        "centroid_cosine": float(distance.cosine(old_centre, new_centre)),
        "centroid_euclidean": float(distance.euclidean(old_centre, new_centre)),
    }


def _new_groups(
    points: Values, texts: NDArray[np.object_], is_current: NDArray[np.bool_]
) -> list[NDArray[np.intp]]:
    """The rows of each set of new names that are linked by being each other's neighbours."""
    _, firsts = np.unique(texts[is_current], return_index=True)
    rows = np.flatnonzero(is_current)[firsts]
    if len(rows) <= THRESHOLDS.new_name_neighbours:
        return []
    to_reference, _ = NearestNeighbors(n_neighbors=1).fit(points[~is_current]).kneighbors(points[rows])
    to_own, neighbours = (
        NearestNeighbors(n_neighbors=THRESHOLDS.new_name_neighbours).fit(points[rows]).kneighbors()
    )
    is_new = to_own[:, -1] < to_reference[:, 0]
    source, place = np.nonzero(is_new[:, None] & is_new[neighbours])
    links = coo_array((np.ones(len(source)), (source, neighbours[source, place])), (len(rows),) * 2)
    _, group = csgraph.connected_components(links, directed=False)
    return [
        rows[group == number] for number in np.flatnonzero(np.bincount(group) >= THRESHOLDS.smallest_cluster)
    ]


def _cluster(members: Drawn) -> Cluster:
    domains = members.domains()
    sizes = Counter(domains)
    typical = sorted(range(len(domains)), key=lambda row: -sizes[domains[row]])[:_LISTED]
    samples = [names.to_text(members.batch.name(row)) for row in typical]
    score = float(members.rows["score"].mean())
    return Cluster(
        len(members.rows),
        score,
        score >= MARGIN[0],
        samples,
        commonest(domains),
        commonest(members.clients()),
    )


def commonest(texts: Iterable[str]) -> list[str]:
    """The few most frequent texts that are not empty."""
    return [text for text, _ in Counter(filter(None, texts)).most_common(_LISTED)]


def _map(
    points: Values, is_current: NDArray[np.bool_], shown: NDArray[np.intp], groups: list[NDArray[np.intp]]
) -> list[Point]:
    clusters: dict[int, int | None] = dict.fromkeys(shown.tolist())
    for number, rows in enumerate(groups):
        step = math.ceil(len(rows) / _MAPPED_OF_CLUSTER)
        clusters |= dict.fromkeys(rows[::step].tolist(), number)
    distinct, inverse = np.unique(points[list(clusters)], axis=0, return_inverse=True)
    if len(distinct) < _FEWEST_MAPPED:
        return []
    tsne = TSNE(perplexity=min(_PERPLEXITY, len(distinct) / 3), max_iter=_STEPS, angle=0.8, random_state=0)
    places = tsne.fit_transform(distinct)[inverse.ravel()].tolist()
    return [
        Point(round(x, 2), round(y, 2), bool(is_current[row]), cluster)
        for (x, y), (row, cluster) in zip(places, clusters.items(), strict=True)
    ]
