"""Lennard-Jones particles in a periodic box: velocity Verlet on the attributes of an object."""

import numpy as np


class Gas:
    def __init__(self, positions, velocities, box):
        self.x, self.v, self.box = positions, velocities, box
        self.time = 0.0

    def forces(self, cutoff=2.5):
        d = self.x[:, None, :] - self.x[None, :, :]
        d -= self.box * np.round(d / self.box)
        r2 = (d**2).sum(axis=-1)
        np.fill_diagonal(r2, np.inf)
        inv6 = np.where(r2 < cutoff**2, 1 / r2**3, 0.0)
        strength = 24 * (2 * inv6**2 - inv6) / r2
        return (strength[:, :, None] * d).sum(axis=1), 2 * np.sum(inv6**2 - inv6)


def simulate(gas, steps, dt=1e-3, every=10):
    force, potential = gas.forces()
    energies = []
    for step in range(steps):
        gas.v += 0.5 * dt * force
        gas.x = (gas.x + dt * gas.v) % gas.box
        force, potential = gas.forces()
        gas.v += 0.5 * dt * force
        gas.time += dt
        if step % every == 0:
            energies.append(potential + 0.5 * np.sum(gas.v**2))
    return np.array(energies)


def make(scale):
    side, spacing = 6, 1.3
    lattice = spacing * np.indices((side, side)).reshape(2, -1).T
    velocities = np.random.default_rng(0).normal(0, 0.5, lattice.shape)
    return simulate, (Gas(lattice.copy(), velocities, side * spacing), 10 * scale)
