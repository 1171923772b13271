"""A run in phases over MPI: set-up, an explicit solver, an implicit one whose inner loop varies in
length, and an evaluation. A checkpoint follows each solver."""

import numpy as np

from simulator.shapes.cluster import FILE
from simulator.shapes.program import Program


class Phases(Program):
    COUNTS_STEPS = False  # Each solver has its own.
    OWN_FAULTS = ("slow_writer", "slow_writer", "more_work_in_stretches", "slow_link")
    MEMORY_BOUND = ("advance", "axpy", "dot", "fill", "statistics")
    STRETCHES = ("fluxes", "chemistry")

    def plan(self):
        job, machine, choices = self.job, self.machine, self.choices
        few = job.ranks <= 24
        self.explicit_steps = int(choices.integers(12, 30) if few else choices.integers(8, 12))
        implicit_steps = int(choices.integers(6, 12)) if few else 4
        self.iterations = choices.integers(3, 12 if few else 8, implicit_steps)
        self.steps = self.explicit_steps + implicit_steps
        self.step_ns = job.length_ns / self.steps
        share = choices.uniform(0.3, 0.55)
        self.explicit_ns = share * job.length_ns / self.explicit_steps
        self.iteration_ns = (0.85 - share) * job.length_ns / (self.iterations + 1).sum()
        self.write_ns = choices.uniform(0.01, 0.03) * job.length_ns
        self.writes_together = choices.random() < 0.5
        size = machine.bytes_in(choices.uniform(0.01, 0.04) * self.iteration_ns)
        self.routes = [
            machine.route(self.all, np.roll(self.all, shift), size, tag)
            for tag, shift in enumerate([1, -1])
        ]

    def main_kernels(self, rank):
        return ["fluxes", "chemistry", "matrix_vector"]

    def set_up(self):
        super().set_up()
        self.kernel(self.all, "fill", 0.003 * self.job.length_ns)
        self.kernel(self.all, "build_mesh", 0.015 * self.job.length_ns)
        self.machine.synchronize(self.all)

    def work(self):
        with self.range(self.all, "explicit"):
            for _ in range(self.explicit_steps):
                with self.next_step(1):
                    self.explicit_step()
        self.checkpoint()
        with self.range(self.all, "implicit"):
            for iterations in self.iterations:
                with self.next_step(1):
                    self.implicit_step(iterations)
        self.checkpoint()
        with self.range(self.all, "evaluation"):
            for _ in range(3):
                self.compute(self.job.length_ns, spectrum=0.015, statistics=0.005)
                self.reduce("evaluation", 4096)

    def compute(self, time_ns, **shares):
        for name, share in shares.items():
            self.kernel(self.all, name, share * time_ns)
        self.machine.synchronize(self.all, 0)

    def reduce(self, place, size=8):
        self.machine.together(self.world, "MPI_Allreduce", place, size)

    def explicit_step(self):
        self.prepare(self.all, 0.01)
        self.machine.swap(self.routes, "halo")
        self.compute(self.explicit_ns, fluxes=0.45)
        self.reduce("time step")
        self.compute(self.explicit_ns, chemistry=0.38, advance=0.15)
        self.reduce("mass")

    def implicit_step(self, iterations):
        self.prepare(self.all, 0.01)
        self.compute(self.iteration_ns, assemble=0.9)
        self.reduce("first residual")
        for _ in range(iterations):
            self.machine.swap(self.routes, "halo")
            self.compute(self.iteration_ns, matrix_vector=0.6, dot=0.05)
            self.reduce("alpha")
            self.compute(self.iteration_ns, precondition=0.2, axpy=0.08, dot=0.05)
            self.reduce("residual")

    def checkpoint(self):
        machine, size = self.machine, int(self.write_ns / 2)
        with self.range(self.all, "checkpoint"):
            machine.copy(self.all, np.full(self.job.ranks, size / 20))
            machine.synchronize(self.all, 0)
            machine.together(self.world, "MPI_File_open", "checkpoint", own_ns=1e6, flags=0)
            file = machine.groups(self.all, FILE)
            time_ns = self.write_ns * machine.vary(self.all, 0.04)
            time_ns *= 1 + self.extra("slow_writer", self.all)
            if self.writes_together:
                machine.together(file, "MPI_File_write_at_all", "checkpoint", size, time_ns, 0)
            else:
                columns = {"comm": file.comm, "bytes": size}
                machine.mpi(self.all, "MPI_File_write_at", "checkpoint", cost_ns=time_ns, **columns)
            machine.together(file, "MPI_File_close", "checkpoint", flags=0)
