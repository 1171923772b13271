"""The installed product, away from its build: from each package, and from a git URL."""

import os
import shutil
import zipfile
from pathlib import Path

import pytest

from harness import (
    BUILD,
    INJECTION,
    PYTHON,
    RECORDED,
    SOURCE,
    STIFF,
    TESTS,
    double,
    files_here,
    mpirun,
    needs,
    our_lines,
    program,
    report,
    run,
)
from reading import Trace


def assert_profiles_and_reports(prefix, gpu=None):
    gpu = INJECTION.exists() if gpu is None else gpu
    prefix = Path(prefix).absolute()
    source = "from mpi4py import MPI\n"
    if gpu:
        source += "import fake_gpu as gpu; gpu.start(0); gpu.launch('k', 1); gpu.synchronize()\n"
    source += "print(*(line for line in open('/proc/self/maps') if 'librankscope' in line))"
    variables = {"PATH": f"{prefix}/bin:{os.environ['PATH']}"} | (double() if gpu else {})
    os.mkdir("my résultats")
    output = "my résultats/job 1.h5"
    result = mpirun(2, "rankscope", "run", "-o", output, PYTHON, "-c", source, env=variables)
    assert f"{prefix}/lib/librankscope.so" in result.stdout
    assert str(BUILD) not in result.stdout
    trace = Trace(output)
    assert trace.attributes["writer"] == "collective"
    assert trace.launches()["k"] == 2 * gpu
    assert run("rankscope", "report", output, env=variables).stdout.startswith("job 1.h5: 2 ranks")
    use = "import rankscope, sys; print(rankscope.__file__, rankscope.open(sys.argv[1]).ranks)"
    site = prefix / "lib/python3/dist-packages"
    said = run(PYTHON, "-B", "-c", use, output, env={"PYTHONPATH": site}).stdout
    assert said == f"{site}/rankscope/__init__.py range(0, 2)\n"
    assert (prefix / "share/bash-completion/completions/rankscope").exists()
    for binary in [prefix / "bin/rankscope", *prefix.glob("lib/**/*.so")]:
        assert str(BUILD) not in run("ldd", binary).stdout


def package(generator, pattern):
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-G", generator, "-B", "packages")
    (path,) = Path("packages").absolute().glob(pattern)
    return path


@pytest.fixture(scope="module")
def git_url(tmp_path_factory):
    """A repository of the sources as they are now, committed or not."""
    top = tmp_path_factory.mktemp("git") / "rankscope"
    skipped = shutil.ignore_patterns(".*", "build", "build-*")
    shutil.copytree(
        SOURCE, top, ignore=lambda at, names: skipped(at, names) if Path(at) == SOURCE else []
    )
    git = [needs("git"), "-C", top, "-c", "user.name=test", "-c", "user.email=test"]
    for words in (["init"], ["add", "."], ["commit", "--message=sources"]):
        run(*git, *words)
    return top.as_uri()


def test_the_tarball_works_after_it_is_moved():
    run("tar", "-xf", package("TGZ", "*.tar.gz"))
    (unpacked,) = Path().glob("rankscope-*")
    installed = {path.name for path in unpacked.rglob("*") if path.is_file()}
    assert installed > {"rankscope.1", "LICENSE", "slurm.md", "profile.sbatch", "rankscope-sbatch"}
    assert not [name for name in installed if name.startswith(("libcuda", "libcupti"))]
    unpacked.rename("déplacé")
    assert_profiles_and_reports("déplacé")

    Path("déplacé").rename("a b")
    refused = run("a b/bin/rankscope", "run", "true", status=1)
    assert "because of its space or colon" in refused.stderr


@pytest.mark.system_mpi
def test_the_deb_installs_and_works():
    needs("dpkg-shlibdeps")
    deb = package("DEB", "*.deb")
    depends = run("dpkg-deb", "--field", deb, "Depends").stdout
    assert all(name in depends for name in ("openmpi-bin", "libhdf5-openmpi", "libjansson"))
    assert "cuda" not in depends and "slurm" not in depends
    assert " rankscope " in run("apt-get", "--simulate", "install", deb).stdout
    os.makedirs("root/var/lib/dpkg")
    dpkg = [
        "dpkg",
        f"--root={os.getcwd()}/root",
        "--log=log",
        "--force-depends,not-root,script-chrootless",
    ]
    os.symlink(shutil.which("true"), "ldconfig")  # the machine's own cache is left alone
    dpkg = ["env", f"PATH={os.getcwd()}:{os.environ['PATH']}:/usr/sbin", *dpkg]
    run(*dpkg, "--install", deb)
    assert_profiles_and_reports("root/usr")
    run(*dpkg, "--purge", "rankscope")
    assert not Path("root/usr").exists()


@pytest.mark.system_mpi
def test_a_clone_builds_without_cuda_and_says_what_is_left_out(git_url):
    run("git", "clone", git_url, "ma copie é")
    options = ["-DRANKSCOPE_WERROR=ON", "-DCMAKE_BUILD_TYPE=None"]
    options += ["-DRANKSCOPE_CUDA=OFF", "-DRANKSCOPE_MPICH=OFF"]
    said = run("cmake", "-S", "ma copie é", "-B", "le build", *options).stdout
    assert "built without CUDA" in said and "MPICH's family is left out" in said
    run("cmake", "--build", "le build", "--parallel", os.cpu_count(), timeout=300)
    run("cmake", "--install", "le build", "--prefix", "plain")
    shutil.rmtree("ma copie é")
    shutil.rmtree("le build")
    assert not Path("plain/lib", INJECTION.name).exists()
    assert_profiles_and_reports("plain", gpu=False)
    assert "more work" in run("plain/bin/rankscope", "report", STIFF).stdout
    assert_leaves_mpich_alone(Path("plain/bin/rankscope").absolute())


def assert_leaves_mpich_alone(command):
    os.mkdir("mpich")
    os.chdir("mpich")
    run(needs("mpicc.mpich"), TESTS / "programs/languages.c", "-o", "app")
    launcher = [TESTS / "hydra/mpirun", "-n", 4]
    variables = {"HYDRA": "mpiexec.mpich", "UCX_TLS": "self,posix"}
    plain = run(*launcher, "./app", env=variables)
    result = run(*launcher, command, "run", "./app", env=variables)
    assert sorted(result.stdout.splitlines()) == sorted(plain.stdout.splitlines())
    (line,) = our_lines(result)
    assert "cmake -DRANKSCOPE_MPICH=PATH/mpicc" in line
    assert files_here() == ["app", "data"]


def test_the_python_package_installs_from_a_wheel_and_from_git(git_url):
    pip, offline = [PYTHON, "-m", "pip"], ["--no-index", "--no-deps", "--no-build-isolation"]
    url = f"git+{git_url}#subdirectory=analysis/python"
    run(*pip, "wheel", *offline, url)
    (wheel,) = Path().glob("rankscope-*-py3-none-any.whl")
    assert "rankscope/py.typed" in zipfile.ZipFile(wheel).namelist()
    run(*pip, "install", "--no-index", "--dry-run", f"{wheel}[notebook]")  # its needs can be met
    for source, site in ((wheel, "from wheel é"), (url, "from git")):
        run(*pip, "install", *offline, "--target", site, source)
        use = "import rankscope, sys; print(rankscope.__file__, rankscope.open(sys.argv[1]).ranks)"
        said = run(PYTHON, "-c", use, RECORDED / "heat-even.h5", env={"PYTHONPATH": site}).stdout
        assert said.endswith(f"{site}/rankscope/__init__.py range(0, 4)\n")


@pytest.mark.system_mpi
def test_the_module_file_finds_the_install_through_a_link():
    if not Path("/usr/share/modules/init/bash").exists():
        pytest.skip("environment-modules is not installed")
    run("cmake", "--install", BUILD, "--prefix", "prefix")
    os.mkdir("site")
    os.symlink("../prefix/share/rankscope/modulefiles/rankscope", "site/rankscope")
    lines = ". /usr/share/modules/init/bash; module use $PWD/site; module load rankscope;"
    lines += "command -v rankscope; man --where rankscope; echo $PYTHONPATH;"
    lines += "module unload rankscope; echo $PATH"
    command, manual, modules, path = run("bash", "-c", lines).stdout.splitlines()
    assert command == f"{Path.cwd()}/prefix/bin/rankscope"
    assert manual == f"{Path.cwd()}/prefix/share/man/man1/rankscope.1"
    assert modules.startswith(f"{Path.cwd()}/prefix/lib/python3/dist-packages")
    assert "prefix" not in path
    os.symlink("../prefix/share/rankscope/modulefiles/rankscope", "site/rankscope-watch")
    lines = ". /usr/share/modules/init/bash; module use $PWD/site; module load rankscope-watch;"
    run("bash", "-c", f"{lines} RANKSCOPE_OUTPUT=job.h5 mpirun -n 2 {program('ring')} 0 0")
    assert report()["watch"]
