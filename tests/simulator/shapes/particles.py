"""Molecular dynamics over MPI. A mesh rank works out the long-range forces for three particle
ranks, while those work out the short-range ones."""

import numpy as np

from simulator.shapes.cluster import MPI
from simulator.shapes.program import Program

CLIENTS = 3


class Particles(Program):
    RANKS_MULTIPLE = CLIENTS + 1
    OWN_FAULTS = ("heavy_mesh", "slow_link")
    MEMORY_BOUND = ("integrate", "spread_charges", "gather_forces", "reduce_forces")

    def plan(self):
        machine, choices = self.machine, self.choices
        self.choose_steps(40, most=60)
        if choices.random() < 0.5:
            teams = self.all.reshape(-1, CLIENTS + 1)
            clients, self.mesh = teams[:, :CLIENTS], teams[:, CLIENTS]
        else:
            clients, self.mesh = np.split(self.all, [len(self.all) * CLIENTS // (CLIENTS + 1)])
            clients = clients.reshape(-1, CLIENTS)
        self.particles = ring = clients.ravel()
        self.among_particles = machine.groups(ring, MPI)
        self.among_mesh = machine.groups(self.mesh, MPI)
        self.size = size = machine.bytes_in(choices.uniform(0.002, 0.008) * self.step_ns)
        self.coordinates = [machine.route(who, self.mesh, size, 1) for who in clients.T]
        self.forces = [machine.route(self.mesh, who, size, 2) for who in clients.T]
        comm = self.among_particles.ids[0]
        self.halo_out = [machine.route(ring, np.roll(ring, 1), 2 * size, 3, comm)]
        self.halo_back = [machine.route(np.roll(ring, 1), ring, 2 * size, 4, comm)]
        self.energy_every = int(choices.choice([1, 1, 5]))
        moved = self.fault.size if self.fault.name == "heavy_mesh" else 0
        self.mesh_ns = 0.94 * self.step_ns * (1 + moved)
        self.particle_ns = 0.94 * self.step_ns * (1 - moved / CLIENTS)

    def roles(self):
        return [self.particles, self.mesh]

    def main_kernels(self, rank):
        return ["fft", "spread_charges"] if rank in self.mesh else ["nonbonded", "bonded"]

    def one_step(self):
        machine = self.machine
        self.prepare(self.all, 0.005)
        machine.swap(self.coordinates, "coordinates")
        self.short_range()
        self.long_range()
        machine.swap(self.forces, "forces")
        self.kernel(self.particles, "integrate", 0.015 * self.step_ns)
        machine.synchronize(self.particles, 0)
        if self.is_due(self.energy_every):
            machine.together(self.among_particles, "MPI_Allreduce", "energy", 64)

    def short_range(self):
        machine, who = self.machine, self.particles
        self.kernel(who, "bonded", 0.2 * self.particle_ns)
        machine.swap(self.halo_out, "halo of coordinates")
        self.kernel(who, "nonbonded", 0.72 * self.particle_ns)
        machine.synchronize(who, 0)
        machine.swap(self.halo_back, "halo of forces")
        self.kernel(who, "reduce_forces", 0.08 * self.particle_ns)
        machine.synchronize(who, 0)

    def long_range(self):
        machine, who = self.machine, self.mesh
        parts = {
            "forth": {"spread_charges": 0.25, "fft": 0.2},
            "back": {"solve_poisson": 0.15},
            None: {"fft": 0.2, "gather_forces": 0.2},
        }
        for transpose, kernels in parts.items():
            for name, share in kernels.items():
                self.kernel(who, name, share * self.mesh_ns)
            machine.synchronize(who, 0)
            if transpose and len(who) > 1:
                machine.together(self.among_mesh, "MPI_Alltoall", transpose, self.size)
