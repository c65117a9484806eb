import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

from petsubspace.kinetics.voxels.segmentation import fit_mixture

RNG = np.random.default_rng(0)
TRUTH = np.repeat([0, 1], [700, 300])
LOADINGS = RNG.normal(size=(2, 6, 2))
POINTS = np.einsum("nij,nj->ni", LOADINGS[TRUTH], RNG.normal(size=(1000, 2)))
POINTS += 2.5 * TRUTH[:, None] + RNG.normal(size=(1000, 6)) * np.array([0.3, 0.5])[TRUTH, None]


def covariances(model):
    return np.linalg.inv(model.precisions_cholesky_ @ model.precisions_cholesky_.mT)


def loadings_and_noise(covariance):
    variances, axes = np.linalg.eigh(covariance)
    return axes[:, -2:] * np.sqrt(variances[-2:] - variances[0]), variances[0]


@pytest.fixture(scope="module")
def model():
    return fit_mixture(POINTS, 2, rank=2, seed=0, tol=1e-12)


def test_it_recovers_the_clusters_and_their_noise(model):
    assert adjusted_rand_score(TRUTH, model.predict(POINTS)) > 0.97
    noise = np.linalg.eigvalsh(covariances(model))[:, 0]
    assert np.sort(noise) == pytest.approx([0.09, 0.25], rel=0.1)
    assert np.sort(model.weights_) == pytest.approx([0.3, 0.7], abs=0.01)


def test_the_likelihood_matches_scipy(model):
    parts = zip(model.weights_, model.means_, covariances(model), strict=True)
    density = sum(w * multivariate_normal(mean, cov).pdf(POINTS) for w, mean, cov in parts)
    assert model.score_samples(POINTS) == pytest.approx(np.log(density))


def test_the_fit_is_a_fixed_point_of_tipping_and_bishops_updates(model):
    for k, share in enumerate(model.predict_proba(POINTS).T):
        scatter = np.cov(POINTS.T, aweights=share, bias=True)
        loadings, noise = loadings_and_noise(covariances(model)[k])
        inverse = np.linalg.inv(noise * np.eye(2) + loadings.T @ loadings)
        step = np.linalg.inv(noise * np.eye(2) + inverse @ loadings.T @ scatter @ loadings)
        updated = scatter @ loadings @ step
        assert updated == pytest.approx(loadings, abs=1e-5)
        left = np.trace(scatter - scatter @ loadings @ inverse @ updated.T) / 6
        assert left == pytest.approx(noise, rel=1e-5)


def test_one_cluster_is_scikit_learns_probabilistic_pca():
    ours = covariances(fit_mixture(POINTS, 1, rank=2, seed=0))[0]
    assert ours * 1000 / 999 == pytest.approx(PCA(2).fit(POINTS).get_covariance())


def test_full_rank_is_scikit_learns_gaussian_mixture():
    ours = fit_mixture(POINTS, 2, rank=5, seed=0, tol=1e-9)
    theirs = GaussianMixture(2, tol=1e-9, reg_covar=0, random_state=0).fit(POINTS)
    assert ours.score(POINTS) == pytest.approx(theirs.score(POINTS))


def test_a_seed_repeats():
    first, second = (fit_mixture(POINTS, 4, rank=1, seed=3) for _ in range(2))
    assert np.array_equal(first.means_, second.means_)
