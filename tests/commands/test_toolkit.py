"""toolkit: finding CUDA toolkits, judging them, and the lines for a shell."""
import pytest

from fake_toolkits import install_toolkit

EVALUATE = {"bash": 'eval "$(gpuset toolkit --env)"', "zsh": 'eval "$(gpuset toolkit --env)"',
            "dash": 'eval "$(gpuset toolkit --env)"', "fish": "gpuset toolkit --env | source",
            "tcsh": 'eval "`gpuset toolkit --env`"'}


def found(machine, **options):
    return machine.json("toolkit", **options)["toolkits"]


def test_toolkits_are_found_in_the_usual_places_once_each(single):
    homes = [install_toolkit(single.root / "usr/local/cuda-13.0", "13.0"),
             install_toolkit(single.folder / "miniconda3/envs/ml", "12.6", "conda"),
             install_toolkit(single.folder / "elsewhere", "12.1", "header"),
             install_toolkit(single.folder / "modules/cuda", "11.8"),
             install_toolkit(single.root / "opt/cuda", "10.1", "version.txt")]
    (single.root / "usr/local/cuda").symlink_to("cuda-13.0")
    env = {"CUDA_HOME": str(homes[2]), "PATH": f"{homes[3]}/bin:{single.env['PATH']}"}
    assert [(kit["path"], kit["version"], kit["source"], kit["on_path"])
            for kit in found(single, env=env)] == [
        (str(homes[0]), "13.0", "folder", False), (str(homes[1]), "12.6", "conda", False),
        (str(homes[2]), "12.1", "CUDA_HOME", False), (str(homes[3]), "11.8", "PATH", True),
        (str(homes[4]), "10.1", "folder", False)]


def test_a_wrapper_with_links_into_a_toolkit_is_that_toolkit(single):
    home = install_toolkit(single.root / "usr/local/cuda-13.0", "13.0", "header")
    mirror = install_toolkit(single.root / "usr/local", "13.0", "header")
    (mirror / "include/cuda.h").unlink()
    (mirror / "include/cuda.h").symlink_to(home / "include/cuda.h")
    env = {"PATH": f"{mirror}/bin:{single.env['PATH']}"}
    assert [(kit["path"], kit["on_path"]) for kit in found(single, env=env)] == [(str(home), True)]


@pytest.mark.parametrize("version, driver, capability, suits, reason", [
    ("12.4", 12040, 90, "yes", None), ("12.8", 12040, 90, "partly", "its PTX will not load"),
    ("13.0", 12040, 90, "no", "too new for the driver's CUDA 12.4"),
    ("13.0", 13000, 61, "no", "needs compute capability 7.5"),
    ("11.2", 13000, 90, "partly", "too old for GPU 0")])
def test_whether_one_suits(simulate, version, driver, capability, suits, reason):
    machine = simulate(text=f"[machine]\ncuda = {driver}\n[gpu 0]\ncapability = {capability}")
    install_toolkit(machine.root / "usr/local/cuda", version)
    [kit] = found(machine)
    assert kit["suits"] == suits and (reason in kit["reason"] if reason else not kit["reason"])


def test_without_a_driver_nothing_is_claimed_and_env_is_silent(simulate):
    machine = simulate("lab", "[machine]\nnvml_error = 9")
    install_toolkit(machine.root / "usr/local/cuda", "12.4")
    assert found(machine)[0]["suits"] is None
    done = machine.gpuset("toolkit", "--env")
    assert "CUDA_HOME" in done.stdout and not done.stderr


@pytest.mark.parametrize("shell", [pytest.param(s, marks=pytest.mark.needs(s)) for s in EVALUATE])
def test_env_may_be_evaluated_twice_in_each_shell(single, shell):
    home = install_toolkit(single.folder / "cuda it's $HOME `x` [1]", "12.4")
    line = EVALUATE[shell]
    done = single.call(shell, "-c", f"{line}\n{line}\nnvcc\nprintenv CUDA_HOME\nprintenv PATH\n"
                       "printenv LD_LIBRARY_PATH")
    assert done.stdout.splitlines() == ["12.4", str(home), f"{home}/bin:{single.env['PATH']}",
                                        f"{home}/lib64:{single.env['LD_LIBRARY_PATH']}"]


@pytest.mark.parametrize("shell", [pytest.param(s, marks=pytest.mark.needs(s)) for s in EVALUATE])
def test_the_lines_in_a_start_up_file_leave_no_empty_entry(single, shell):
    home = install_toolkit(single.root / "usr/local/cuda", "12.4")
    lines = single.gpuset("toolkit", "--env", "--shell", shell).stdout
    (single.folder / "rc").write_text(lines + "printenv LD_LIBRARY_PATH\n")
    assert single.call(shell, "rc", env={"LD_LIBRARY_PATH": None}).stdout == f"{home}/lib64\n"


def test_env_takes_the_newest_that_suits_or_the_one_named(lab):
    for version in ("11.8", "12.1", "12.6", "13.0"):
        install_toolkit(lab.root / f"usr/local/cuda-{version}", version)
    for wanted, version in (("", "12.6"), ("12.1", "12.1"), ("11", "11.8"), ("13.0", "13.0")):
        assert lab.sh(f'eval "$(gpuset toolkit --env {wanted})"; nvcc').stdout == version + "\n"
    assert "choose from 13.0, 12.6, 12.1, 11.8" in lab.refusal("toolkit", "--env", "1", status=1)


def test_bad_input(lab):
    assert "no CUDA toolkit" in lab.refusal("toolkit", "--env", status=1)
    assert "not a version" in lab.refusal("toolkit", "--env", "latest", status=2)
    assert "--env [VERSION]" in lab.refusal("toolkit", "12.4", status=2)
    install_toolkit(lab.folder / "cuda:12", "12.4")
    assert "rename it" in lab.refusal("toolkit", "--env", status=1)
