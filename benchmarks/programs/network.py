"""Training a two-layer classifier: a model class, shuffled minibatches and a loss history."""

import numpy as np


class Network:
    def __init__(self, rng, n_in, n_hidden, n_out):
        self.params = {
            "W1": rng.normal(0, n_in**-0.5, (n_in, n_hidden)),
            "b1": np.zeros(n_hidden),
            "W2": rng.normal(0, n_hidden**-0.5, (n_hidden, n_out)),
            "b2": np.zeros(n_out),
        }

    def forward(self, X):
        p = self.params
        hidden = np.tanh(X @ p["W1"] + p["b1"])
        logits = hidden @ p["W2"] + p["b2"]
        scores = np.exp(logits - logits.max(axis=1, keepdims=True))
        return hidden, scores / scores.sum(axis=1, keepdims=True)

    def gradients(self, X, y):
        hidden, probs = self.forward(X)
        rows = np.arange(len(y))
        loss = -np.log(probs[rows, y]).mean()
        probs[rows, y] -= 1
        probs /= len(y)
        back = (probs @ self.params["W2"].T) * (1 - hidden**2)
        grads = {"W1": X.T @ back, "b1": back.sum(0), "W2": hidden.T @ probs, "b2": probs.sum(0)}
        return loss, grads


def train(X, y, epochs=4, batch=16, rate=0.1):
    rng = np.random.default_rng(0)
    net = Network(rng, X.shape[1], 12, 3)
    losses = []
    for epoch in range(epochs):
        order = rng.permutation(len(X))
        total = 0.0
        for start in range(0, len(X), batch):
            chosen = order[start : start + batch]
            loss, grads = net.gradients(X[chosen], y[chosen])
            for name, grad in grads.items():
                net.params[name] -= rate * grad
            total += loss * len(chosen)
        losses.append(total / len(X))
        print(f"epoch {epoch}: loss {losses[-1]:.4f}")
    accuracy = (net.forward(X)[1].argmax(axis=1) == y).mean()
    return net.params, losses, accuracy


def make(scale):
    r = np.random.default_rng(0)
    y = r.integers(0, 3, 200 * scale)
    return train, (r.normal(size=(3, 4))[y] + r.normal(size=(len(y), 4)), y)
