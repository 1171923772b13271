"""The recipe for Spack 1.0 or later. It builds the last commit of the checkout in which it lies."""

from pathlib import Path

from spack.package import (
    EnvironmentModifications,
    depends_on,
    license,
    requires,
    variant,
    version,
)
from spack_repo.builtin.build_systems.cmake import CMakePackage


class Rankscope(CMakePackage):
    """A profiler that says what holds an MPI or NCCL job on GPUs up, and why."""

    git = Path(__file__).resolve().parents[5].as_uri()

    license("Apache-2.0")
    version("main", branch="main")

    variant("cuda", default=True, description="Record GPU work")
    variant("slurm", default=False, description="Build the plug-in for Slurm")
    variant("python", default=False, description="Bring what the Python package needs")
    variant(
        "mpi",
        default="openmpi",
        values=("openmpi", "mpich"),
        description="The family; mpich includes Cray MPICH, Intel MPI and MVAPICH",
    )

    depends_on("c", type="build")
    depends_on("cxx", type="build", when="+cuda")
    depends_on("cmake@3.18:", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("python@3.10:", type="build")
    depends_on("mpi@3:")
    depends_on("hdf5@1.10.7: +mpi")
    depends_on("elfutils")
    depends_on("jansson")
    depends_on("libunwind")
    depends_on("otf2@3:")
    depends_on("sqlite@3.31:")
    depends_on("yajl@2:")
    depends_on("zlib-api")
    depends_on("pmix", when="mpi=openmpi")
    depends_on("cuda@12:", when="+cuda")
    depends_on("slurm", when="+slurm")
    depends_on("python@3.10:", type="run", when="+python")
    depends_on("py-h5py@3.7:", type="run", when="+python")
    depends_on("py-numpy@1.23:", type="run", when="+python")

    requires("platform=linux")
    requires("^[virtuals=mpi] openmpi@4.1:", when="mpi=openmpi")
    requires(
        "^[virtuals=mpi] mpich",
        "^[virtuals=mpi] cray-mpich",
        "^[virtuals=mpi] intel-oneapi-mpi",
        "^[virtuals=mpi] mvapich",
        when="mpi=mpich",
    )

    def cmake_args(self) -> list[str]:
        mpicc = self.spec["mpi"].mpicc
        is_openmpi = self.spec.satisfies("mpi=openmpi")
        arguments = [
            self.define_from_variant("RANKSCOPE_CUDA", "cuda"),
            self.define("RANKSCOPE_OPENMPI", mpicc if is_openmpi else "OFF"),
            self.define("RANKSCOPE_MPICH", "OFF" if is_openmpi else mpicc),
            self.define("HDF5_ROOT", self.spec["hdf5"].prefix),
        ]
        if self.spec.satisfies("+slurm"):
            arguments.append(self.define("SLURM_INCLUDE_DIR", self.spec["slurm"].prefix.include))
        return arguments

    def setup_run_environment(self, env: EnvironmentModifications) -> None:
        if self.spec.satisfies("+python"):
            env.prepend_path("PYTHONPATH", self.prefix.lib.python3.join("dist-packages"))
