"""A mixture of probabilistic principal component analysers (Tipping and Bishop, 1999).

Qiu et al. cluster voxels with this model. scikit-learn's Gaussian mixture has no covariance of low
rank.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import logsumexp
from sklearn.cluster import KMeans

from petsubspace.arrays import Floats, Ints

# A cluster's noise variance stays above this share of the data's, so that it cannot collapse.
MIN_VARIANCE = 1e-9
MOST_ITERATIONS = 200


@dataclass(frozen=True, eq=False)
class MixturePPCA:
    """Gaussian clusters, each with the covariance ``W W' + noise * I`` and a W of low rank.

    Attributes:
        weights: Each cluster's share of the samples, (clusters,).
        means: (clusters, features).
        loadings: Each W, with orthogonal columns, (clusters, features, rank).
        noise_variances: (clusters,).

    >>> points = np.random.default_rng(0).normal([[0, 0, 0]] * 50 + [[9, 9, 9]] * 50)
    >>> np.bincount(MixturePPCA.fit(points, clusters=2, rank=1, seed=0).predict(points))
    array([50, 50])
    """

    weights: Floats
    means: Floats
    loadings: Floats
    noise_variances: Floats

    @classmethod
    def fit(cls, samples: Floats, clusters: int, rank: int, seed: int, tol: float = 1e-3) -> Self:
        """Fit the mixture by expectation maximisation, from a k-means start.

        Args:
            samples: (samples, features).
            clusters: How many there are.
            rank: The number of each cluster's principal components, fewer than the features.
            seed: Sets the start.
            tol: The fit ends once the mean log-likelihood changes by less.
        """
        samples = np.asarray(samples, float)
        shares = np.eye(clusters)[
            KMeans(clusters, n_init=1, random_state=seed).fit_predict(samples)
        ]
        least_variance = MIN_VARIANCE * (samples.var(0).mean() or 1)
        last = -np.inf
        for _ in range(MOST_ITERATIONS):
            model = cls._maximise(samples, shares, rank, least_variance)
            joint = model.log_joint(samples)
            log_likelihood = logsumexp(joint, 1, keepdims=True)
            shares = np.exp(joint - log_likelihood)
            if abs(log_likelihood.mean() - last) < tol:
                break
            last = log_likelihood.mean()
        return model

    def predict(self, samples: Floats) -> Ints:
        """Return the likeliest cluster (samples,) of ``samples`` (samples, features)."""
        return self.log_joint(samples).argmax(1)

    def log_joint(self, samples: Floats) -> Floats:
        """Return log p(sample, cluster), as (samples, clusters), by Woodbury's identity."""
        _, features, rank = self.loadings.shape
        columns = []
        for mean, loadings, noise in zip(
            self.means, self.loadings, self.noise_variances, strict=True
        ):
            centred, variances = samples - mean, (loadings**2).sum(0) + noise
            squares = np.einsum("ij,ij->i", centred, centred)
            distance = (squares - (centred @ loadings) ** 2 @ (1 / variances)) / noise
            log_volume = np.log(variances).sum() + (features - rank) * np.log(noise)
            columns.append(-(distance + log_volume + features * np.log(2 * np.pi)) / 2)
        return np.transpose(columns) + np.log(self.weights)

    @classmethod
    def _maximise(cls, samples: Floats, shares: Floats, rank: int, least_variance: float) -> Self:
        """Take the M step, by the eigenvectors to which Qiu's iterative updates converge."""
        sizes = shares.sum(0) + np.finfo(float).eps
        means = shares.T @ samples / sizes[:, None]
        covariances = []
        for mean, share, size in zip(means, shares.T, sizes, strict=True):
            centred = samples - mean
            covariances.append(centred.T * share @ centred / size)
        variances, axes = np.linalg.eigh(covariances)
        noise = np.maximum(variances[:, :-rank].mean(1), least_variance)
        excess = np.maximum(variances[:, -rank:] - noise[:, None], 0)
        return cls(sizes / sizes.sum(), means, axes[..., -rank:] * np.sqrt(excess[:, None]), noise)
