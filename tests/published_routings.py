"""The published routings for one image, as plain float64 loops written from their sources.

i counts the input capsules, j the classes and h a capsule's dimensions. Each function returns the
class capsules, the activations or None, and the last couplings.
"""

import math

import numpy as np
from numpy.linalg import norm
from reference import softmax, squash


def votes_of(u, W):
    return np.array([[W[i, j] @ u[i] for j in range(W.shape[1])] for i in range(len(u))])


def summed(c, votes):
    inputs, classes = c.shape
    return np.array([sum(c[i, j] * votes[i, j] for i in range(inputs)) for j in range(classes)])


def dots(votes, v):
    return np.array([[vote @ v[j] for j, vote in enumerate(row)] for row in votes])


def dynamic(u, W, rounds, variables):
    votes = votes_of(u, W)
    b = np.zeros(votes.shape[:2])
    for _ in range(rounds):
        c = softmax(b)
        v = squash(summed(c, votes))
        b = b + dots(votes, v)
    return v, None, None


def max_min(u, W, rounds, variables):
    votes = votes_of(u, W / W.shape[1])  # the one difference, which docs/routing.md states
    b, following = np.zeros(votes.shape[:2]), np.ones(votes.shape[:2])
    for _ in range(rounds):
        c = following
        v = squash(summed(c, votes))
        b = b + dots(votes, v)
        following = np.array([np.interp(row, [row.min(), row.max()], [0, 1]) for row in b])
    return v, None, c


def self_attention(u, W, rounds, variables):
    votes = votes_of(u, W)
    inputs, classes, dims = votes.shape
    attention = np.zeros((inputs, classes))
    for i, k, j in np.ndindex(inputs, inputs, classes):
        attention[i, j] += votes[i, j] @ votes[k, j] / math.sqrt(dims)
    c = softmax(attention) + variables["prior"][:, 0].T
    return np.array([(1 - 1 / math.exp(norm(s))) * s / norm(s) for s in summed(c, votes)]), None, c


def inverted_attention(u, W, rounds, variables):
    votes = votes_of(u, W)
    logits = np.zeros(votes.shape[:2])
    for _ in range(rounds):
        c = softmax(logits)
        standard = [(s - s.mean()) / math.sqrt(s.var() + 1e-5) for s in summed(c, votes)]
        v = np.array(standard) * variables["gain"] + variables["bias"]
        logits = dots(votes, v) / math.sqrt(votes.shape[2])
    scores = v @ variables["score"] + variables["score_bias"]
    return v, 1 / (1 + np.exp(-scores)), c


def self_routing(u, W, rounds, variables):
    kernel, bias = variables["kernel"], variables["bias"]
    a, u = norm(u, axis=1), (u - u.mean()) / math.sqrt(u.var() + 1e-5)
    c = np.array([softmax(kernel[i] @ u[i] + bias[:, 0, i]) for i in range(len(u))])
    votes = votes_of(u, W)
    poses = [np.average(votes[:, j], axis=0, weights=c[:, j] * a) for j in range(c.shape[1])]
    return np.array(poses), np.average(c, axis=0, weights=a), c


def em(u, W, rounds, variables):
    """With the constants of its authors' last layer, and with densities, not their logarithms."""
    votes, a_in = votes_of(u, W), norm(u, axis=1)
    inputs, classes, dims = votes.shape
    following = np.full((inputs, classes), 1 / classes)
    mu, sigma, a = np.zeros((classes, dims)), np.zeros((classes, dims)), np.zeros(classes)
    for iteration in range(rounds):
        R = following
        for j in range(classes):
            r, win = R[:, j] * a_in, 0
            mass, cost = r.sum() + 1e-5, variables["vote_cost"][j].item()
            for h in range(dims):
                mu[j, h] = 0.9 * r @ votes[:, j, h] / mass + 0.1 * mu[j, h]
                sigma[j, h] = math.sqrt(0.0005 + r @ (votes[:, j, h] - mu[j, h]) ** 2 / mass)
                win -= mass * (2 * math.log(sigma[j, h]) + cost * math.log(2 * math.pi * math.e))
            lambda_ = 0.01 / 4 * (1 - 0.95 ** (iteration + 1))
            a[j] = 1 / (1 + math.exp(-lambda_ * (win - 5000 * variables["threshold"][j].item())))
        following = np.zeros((inputs, classes))
        for i in range(inputs):
            p = np.exp(-((votes[i] - mu) ** 2) / (2 * sigma**2)) / (sigma * math.sqrt(2 * math.pi))
            following[i] = a * p.prod(axis=1) / (a * p.prod(axis=1)).sum()
    return mu, a, R
