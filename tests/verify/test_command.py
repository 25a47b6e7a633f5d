"""`gpuvitals verify`, as a real process, on the stand-in and a script for nvidia-smi."""

import json

import pytest

from tests.verify.smi_xml import LAYOUTS, document


@pytest.fixture
def node(standin):
    return standin("h100x8", "gpus = 2")


def results(done, gpu=1):
    return {
        each["name"]: each["result"] for each in json.loads(done.stdout)["gpus"][gpu]["readings"]
    }


def differing(done):
    gpus = json.loads(done.stdout)["gpus"]
    return {(g["gpu"], r["name"]) for g in gpus for r in g["readings"] if r["result"] == "differ"}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_readings_agree_in_each_drivers_layout(verify, node, smi, layout):
    done = verify(node, smi(document(layout, gpus=(1, 0))), "--json")
    assert (done.returncode, done.stderr, json.loads(done.stdout)["status"]) == (0, "", "agree")
    agreed = {name for name, result in results(done).items() if result == "agree"}
    assert agreed >= {
        *("uuid", "power_watts", "power_limit_watts", "throttled{sw_power_cap}"),
        *("ecc_errors_total{uncorrected}", "ecc_location_errors_total{uncorrected,dram}"),
        *("memory_used_bytes", "clock_hertz{sm}", "process_memory_bytes{4100011}"),
    }
    assert json.loads(done.stdout)["gpus"][1]["not_exported"].keys() <= {
        "product_brand",
        "processes/4100011/process_name",
        "gpu_power_readings/instant_power_draw",
    }


def test_it_prints_both_values_what_we_lack_and_the_time_of_each_call(verify, node, smi):
    node.append("latency_us.nvmlDeviceGetMemoryInfo_v2 = 30000", "gpu.1.temperature_memory =")
    changes = {"temperature/gpu_temp": "61 C", "new_part/new_reading": "[bold]\x9b7 W"}
    done = verify(node, smi(document(changes=changes)))
    rows = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert done.returncode == 0
    assert "temperature_celsius 59 C 61 C 5 C ok" in rows
    assert "memory_temperature_celsius - 55 C we lack it" in rows
    assert "new_part: new_reading" in rows
    assert rows[-1].startswith("AGREE: ")
    assert rows[-1].endswith("Only nvidia-smi has memory_temperature_celsius.")
    (timing,) = (row.split() for row in rows if row.startswith("nvmlDeviceGetMemoryInfo_v2 "))
    assert (float(timing[2]) >= 30, timing[3]) == (True, "ms")


def test_each_wrong_reading_is_named(verify, node, smi):
    wrong = {
        "temperature_celsius": ("temperature/gpu_temp", "65 C"),
        "power_watts": ("gpu_power_readings/average_power_draw", "500.00 W"),
        "memory_used_bytes": ("fb_memory_usage/used", "20297 MiB"),
        "memory_total_bytes": ("fb_memory_usage/total", "81561 MiB"),
        "utilization_ratio": ("utilization/gpu_util", "80 %"),
        "pcie_link_width": ("pci/pci_gpu_link_info/link_widths/current_link_width", "8x"),
        "recovery_action": ("gpu_recovery_action", "Reset"),
        "name": ("product_name", "NVIDIA H200"),
        "ecc_errors_total{uncorrected}": ("ecc_errors/volatile/sram_uncorrectable_secded", "1"),
    }
    done = verify(node, smi(document(changes=dict(wrong.values()))), "--json")
    expected = {*wrong, "ecc_location_errors_total{uncorrected,sram}"}
    assert (done.returncode, differing(done)) == (1, {("1", name) for name in expected})


def test_a_reading_that_moves_gets_another_look(verify, node, smi):
    idle = document(changes={"utilization/gpu_util": "0 %", "performance_state": "P8"})
    assert verify(node, smi(idle, idle, document())).returncode == 0


def test_a_gpu_that_one_side_lacks_is_a_difference(verify, standin, smi):
    node = standin("h100x8", "gpus = 3", "gpu.0.hang.nvmlDeviceGetClockInfo = 1")
    done = verify(node, smi(document(gpus=(0, 1, 5))), "--json")
    missing = {("0", "up"), ("2", "up"), ("00000000:15:00.0", "up")}
    assert (done.returncode, differing(done)) == (1, missing)


def test_warnings_and_odd_process_names_do_not_hide_the_readings(verify, node, smi):
    named = document().replace("secret_project", "\udcff\x01 a&b <c>")
    output = f"\ufeff{named}\nWARNING: infoROM is corrupted".replace("\n", "\r\n")
    done = verify(node, smi(output, then="exit 14"))
    assert done.returncode == 0
    assert done.stdout.endswith("status 14: WARNING: infoROM is corrupted\n")


@pytest.mark.parametrize("text", ["GPU requires reset", "Unknown Error", "138 F"])
def test_a_value_that_cannot_be_read_is_no_agreement(verify, node, smi, tmp_path, text):
    output = document(changes={"temperature/gpu_temp": text})
    done = verify(node, smi(output), "--json", "--save", tmp_path / "capture")
    assert (done.returncode, results(done)["temperature_celsius"]) == (3, "unreadable")
    assert results(done)["power_watts"] == "agree"
    assert "cannot be read for temperature_celsius (GPU 1)" in json.loads(done.stdout)["summary"]
    assert (tmp_path / "capture").exists()


@pytest.mark.parametrize(
    ("output", "then", "why"),
    [
        (None, "", "nvidia-smi is not on PATH"),
        ("", "", "output cannot be read"),
        (document()[:900], "", "output cannot be read"),
        (document().replace("</fan_speed>", ""), "", "output cannot be read: mismatched tag"),
        ("Failed to initialize NVML\n", "exit 18", "status 18: Failed to initialize NVML"),
        (document(gpus=()).replace("<driver", "<x/><driver"), "", "lists no GPU"),
        (document().replace("<gpu ", "<card ").replace("</gpu>", "</card>"), "", "lists no GPU"),
        ("<nvidia_smi_log><gpu><new>1</new></gpu></nvidia_smi_log>", "", "output cannot be read"),
        ("", "exec sleep 60", "did not end within 3 s"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_without_a_readable_nvidia_smi_it_says_so(verify, node, smi, tmp_path, output, then, why):
    folder = None if output is None else smi(output, then=then)
    done = verify(node, folder, "--timeout=3s", "--save", tmp_path / "capture")
    assert (done.returncode, done.stderr) == (3, "")
    assert done.stdout.strip().startswith("COULD NOT CHECK: ")
    assert why in done.stdout
    assert not (tmp_path / "capture").exists()


def test_without_nvml_it_says_so(verify, standin, smi):
    done = verify(standin("h100x8", "init_error = 18"), smi(document()), "--json")
    verification = json.loads(done.stdout)
    assert (done.returncode, verification["status"]) == (3, "unknown")
    assert "version_mismatch" in verification["summary"]


def test_a_mistake_in_the_command_is_not_a_difference(verify, node, smi, tmp_path):
    assert verify(node, None, "--jsn").returncode == 3
    done = verify(node, smi(document()), "--save", tmp_path / "absent" / "capture")
    assert (done.returncode, done.stdout.splitlines()[-1][:5]) == (3, "AGREE")
    assert "cannot write" in done.stderr
