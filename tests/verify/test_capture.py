"""`gpuvitals verify --save` names nobody, and the stand-in replays it."""

import json
import re
import socket
from pathlib import Path

import pytest

from gpuvitals.catalog import TOPICS
from rig.standin import SOURCE
from tests.verify.smi_xml import document

SAMPLE = Path(__file__).with_name("samples") / "v1.state"
READINGS = {metric.name for topic in ("gpu", "health") for metric in TOPICS[topic]} | {
    "gpuvitals_nvml_fallback",
    "gpuvitals_nvml_info",
    "gpuvitals_gpu_process_memory_bytes",
    "gpuvitals_gpu_process_utilization_ratio",
}
STILL = "gpu.*.nvlink.*.tx_bytes_per_s = 0", "gpu.*.nvlink.*.rx_bytes_per_s = 0"
H100 = "h100x8", "gpus = 2", *STILL, "gpu.1.nvlink.3.tx_bytes = 4096", "gpu.1.nvlink.5.state = 0"
NODES = {
    "h100": (*H100, "gpu.1.ecc_corrected_volatile_dram = 7", "gpu.0.temperature = 644245923"),
    "r470": (*H100, "driver_version = 470.256.02", "gpu.1.nvlink.17.errors_replay = 2"),
    "no fields": (
        *(*H100, "fail.nvmlDeviceGetFieldValues = 3", "gpu.1.ecc_corrected_volatile_l2 = 4"),
    ),
    "blackwell": (
        *(*H100, "gpu.*.architecture = 10", "gpu.*.nvlink.*.version = 7"),
        *("gpu.*.nvlink.*.errors_symbol = 0", "gpu.1.nvlink.2.errors_symbol = 8"),
    ),
    "lost": (*H100, "gpu.1.error = 15"),
    "geforce": ("rtx4080",),
    "mig": ("h100-mig", *STILL),
    "unified memory": ("unified-memory",),
}


def readings(scrape):
    """Without what names a GPU or runs with the clock."""
    lines = (line for line in scrape.text.splitlines() if line.partition("{")[0] in READINGS)
    steady = (line for line in lines if not re.search("timestamp|_seconds_total|energy", line))
    return sorted(re.sub(r'(uuid|serial)="[^"]*"', "", line) for line in steady)


@pytest.mark.parametrize("name", NODES)
def test_the_replay_gives_the_same_scrape(verify, serve, standin, smi, tmp_path, name):
    original = standin(*NODES[name], old=name == "r470")
    done = verify(original, smi(document(gpus=(7,))), "--save", tmp_path / "capture")
    assert (done.returncode, done.stderr) == (1, "")
    scrapes = []
    for place, node in enumerate((original, standin(tmp_path / "capture"))):
        exporter = serve(standin=node, node=str(place))
        scrapes.append(
            exporter.scrape_until(lambda s: 0 < len(s.samples("gpu_up")) == s.value("nvml_gpus"))
        )
        assert "nvml-standin" not in exporter.log
    assert len(readings(scrapes[0])) > 20
    assert readings(scrapes[1]) == readings(scrapes[0])


def test_it_names_nobody_and_replays_the_comparison(verify, standin, smi, tmp_path):
    secrets = {
        "pdi": "0x7c1f00ddba11",
        "platformInfo/chassis_serial_number": "1824124770123",
        "fabric/clusterUuid": "b2c9d1aa-77aa-4bbb-8ccc-0123456789ab",
        "added_in_a_later_driver/host": socket.gethostname() + ".example",
        "accounted_processes/accounted_process_info/name": "payroll",
    }
    changes = secrets | {"temperature/gpu_temp": "80 C", "product_name": "x\ngpus = 1 # {i}"}
    capture = tmp_path / "capture"
    first = verify(standin("h100x8", "gpus = 2"), smi(document(changes=changes)), "--save", capture)
    text = capture.read_text()
    for secret in (*secrets.values(), "4e56d100", "165000000000", "secret_project", "gpu_burn"):
        assert secret not in text

    second = verify(standin(capture), SOURCE)
    assert (first.returncode, second.returncode, second.stderr) == (1, 1, "")
    assert first.stdout.splitlines()[-1] == second.stdout.splitlines()[-1]


def test_a_mig_devices_uuid_is_replaced_too(verify, standin, smi, tmp_path):
    node = standin("h100-mig")
    verify(node, smi(document(gpus=(0,))), "--save", tmp_path / "capture")
    uuids = re.findall(r"uuid = (MIG-[\w-]{20})", node.state_path.read_text())
    assert uuids
    assert [each for each in uuids if each in (tmp_path / "capture").read_text()] == []


def test_a_capture_of_format_1_still_replays(verify, standin):
    assert SAMPLE.read_text().startswith("# gpuvitals capture, format 1,")
    done = verify(standin(SAMPLE), SOURCE, "--json")
    assert (done.returncode, done.stderr) == (0, "")
    values = {each["name"]: each for each in json.loads(done.stdout)["gpus"][0]["readings"]}
    assert values["power_watts"]["gpuvitals"] == values["power_watts"]["nvidia_smi"] == 629.45
