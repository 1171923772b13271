"""A stencil on an open 3D grid over MPI. The halos travel while the interior is worked on."""

import numpy as np

from simulator.shapes.program import Program


def sides_of(ranks):
    """The three factors that are nearest to a cube."""
    factors = [n for n in range(1, ranks + 1) if ranks % n == 0]
    boxes = [(a, b, ranks // (a * b)) for a in factors for b in factors if ranks % (a * b) == 0]
    return min(boxes, key=sum)


class Halo(Program):
    OWN_FAULTS = ("slow_link", "slow_nic", "slow_nic")
    MEMORY_BOUND = ("pack", "unpack", "boundary_condition", "update")

    def plan(self):
        machine, choices = self.machine, self.choices
        self.choose_steps(60, least=8 if self.job.ranks <= 64 else 6, most=50)
        self.reduce_every = int(choices.choice([0, 1, 1, 1, 4]))
        grid = self.all.reshape(sides_of(self.job.ranks))
        usual = machine.bytes_in(choices.uniform(0.05, 0.4) * self.step_ns)
        sizes = usual // choices.choice([1, 1, 2], 3)
        self.routes, self.walls = [], []
        for axis, size in enumerate(sizes):
            layers = np.moveaxis(grid, axis, 0)
            self.walls += [layers[0].ravel(), layers[-1].ravel()]
            if len(layers) > 1:
                low, high = layers[:-1].ravel(), layers[1:].ravel()
                self.routes.append(machine.route(low, high, size, 2 * axis))
                self.routes.append(machine.route(high, low, size, 2 * axis + 1))

    def main_kernels(self, rank):
        return ["fluxes", "sources", "update"]

    def one_step(self):
        machine, step_ns = self.machine, self.step_ns
        self.prepare(self.all, 0.01)
        for route in self.routes:
            self.kernel(route.senders, "pack", 0.005 * step_ns)
        machine.synchronize(self.all, 0)
        requests = machine.post(self.routes, "halo")
        self.kernel(self.all, "fluxes", 0.5 * step_ns)
        machine.wait_all(requests, "halo")
        for route in self.routes:
            self.kernel(route.receivers, "unpack", 0.005 * step_ns)
        for who in self.walls:
            self.kernel(who, "boundary_condition", 0.004 * step_ns)
        self.kernel(self.all, "sources", 0.22 * step_ns)
        self.kernel(self.all, "update", 0.2 * step_ns)
        machine.synchronize(self.all)
        if self.is_due(self.reduce_every):
            machine.together(self.world, "MPI_Allreduce", "time step", 8)
