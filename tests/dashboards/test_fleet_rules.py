"""alerts/fleet.rules.yml ranks each GPU once, in the words of the Fleet dashboard."""

import subprocess
from pathlib import Path

import pytest
import yaml

from dashboards.kit.gpus import TROUBLES
from rig import tools
from tests.alerts import shipped

STEADY, RISING = "{}+0x40".format, "0+{}x40".format
HOT = ("gpu_throttled_seconds_total", 'reason="sw_thermal"', RISING(30))
ECC = ("gpu_ecc_errors_total", 'kind="uncorrected"', STEADY(1))
FIRING = 'alertname="GpuAny", alertstate="firing", severity="{}"'.format

# The state that each set of series must give. A GPU is up unless it says otherwise.
CASES = [
    ("OK", [("gpu_throttled_seconds_total", 'reason="sw_power_cap"', RISING(30))]),
    ("OK", [("gpu_ecc_errors_total", 'kind="corrected"', STEADY(9))]),
    ("OK", [("gpu_xid_last_timestamp_seconds", 'xid="43"', STEADY(1100))]),
    ("OK", [("gpu_xid_last_timestamp_seconds", 'xid="79"', STEADY(-700))]),
    (
        "OK",
        [
            ("gpu_thermal_margin_celsius", "", STEADY(5)),
            ("gpu_recovery_action", 'action="none"', STEADY(0)),
        ],
    ),
    ("Released", [("gpu_up", "", STEADY(0)), ("nvml_released", None, STEADY(1))]),
    ("Warning alert", [("ALERTS", FIRING("warning"), STEADY(1))]),
    ("Near its heat limit", [("gpu_thermal_margin_celsius", "", STEADY(-2))]),
    (
        "PCIe lanes lost",
        [
            ("gpu_pcie_link_width", "", STEADY(4)),
            ("gpu_pcie_link_width_expected", 'evidence="slot"', STEADY(16)),
        ],
    ),
    ("OK", [("gpu_pcie_link_width", "", STEADY(8)), ("gpu_pcie_link_width_max", "", STEADY(16))]),
    ("OK", [("gpu_info", 'name="GeForce RTX 4090"', STEADY(1)), (*HOT[:2], RISING(29))]),
    ("Needs recovery", [("gpu_ecc_sram_threshold_exceeded", "", STEADY(1))]),
    ("Critical Xid", [("gpu_xid_last_fatal_timestamp_seconds", 'xid="149"', STEADY(1100))]),
    (
        "OK",
        [
            ("gpu_xid_last_timestamp_seconds", 'xid="79"', STEADY(1100)),
            ("gpu_xid_acknowledged_timestamp_seconds", "", STEADY(1101)),
        ],
    ),
    ("Critical alert", [("ALERTS", FIRING("critical"), STEADY(1))]),
    (
        "Throttled by heat",
        [HOT, ("gpu_throttled_seconds_total", 'reason="hw_thermal"', RISING(30))],
    ),
    ("Power brake", [("gpu_throttled_seconds_total", 'reason="hw_power_brake"', RISING(30))]),
    ("Critical Xid", [("gpu_xid_last_timestamp_seconds", 'xid="79"', STEADY(1100))]),
    ("Needs recovery", [("gpu_recovery_action", 'action="gpu_reset"', STEADY(1))]),
    ("Needs recovery", [("gpu_row_remap_failed", "", STEADY(1))]),
    ("Uncorrected ECC", [ECC, HOT]),
    (
        "Down",
        [("gpu_up", "", STEADY(0)), ("gpu_xid_last_timestamp_seconds", 'xid="79"', STEADY(1100))],
    ),
]
NODE = 'cluster="east", instance="a", job="gpuvitals"'
GPU = f'{NODE}, gpu="0", uuid="GPU-0"'


def case(series, expected):
    inputs = {
        f"gpuvitals_{name}".replace("gpuvitals_ALERTS", "ALERTS")
        + (f"{{{NODE}}}" if labels is None else f"{{{GPU}, {labels}}}"): values
        for name, labels, values in [("gpu_up", "", STEADY(1)), *series]
    }
    for code, severity in ((43, "info"), (79, "critical")):
        inputs[f'gpuvitals_xid_info{{{NODE}, xid="{code}", xid_severity="{severity}"}}'] = STEADY(1)
    return {
        "interval": "30s",
        "input_series": [{"series": name, "values": values} for name, values in inputs.items()],
        "promql_expr_test": [
            {
                "expr": record,
                "eval_time": "20m",
                "exp_samples": []
                if value is None
                else [
                    {
                        "labels": f"{record}{{{GPU if record.startswith('gpu:') else NODE}}}",
                        "value": value,
                    }
                ],
            }
            for record, value in expected.items()
        ],
    }


def ranked(state, series):
    (rank,) = (code for code, known in TROUBLES.items() if known.text == state)
    errors = {"Critical Xid", "Needs recovery", "Uncorrected ECC"}
    throttled = HOT in series or state == "Power brake"
    expected = {
        "gpu:gpuvitals_gpu_trouble:rank": rank,
        "instance:gpuvitals_gpu_down:count": int(state == "Down"),
        "instance:gpuvitals_gpu_errored:count": int(state in errors),
        "instance:gpuvitals_gpu_throttled:count": 1 if throttled else None,
    }
    return case(series, expected) | {"name": state}


def idle(gibibytes, busy, expected):
    series = [
        ("gpu_memory_used_bytes", "", STEADY(int(gibibytes * 2**30))),
        ("gpu_busy_seconds_total", "", RISING(30 * busy)),
    ]
    return case(series, {"gpu:gpuvitals_gpu_memory_used_bytes:idle15m": expected})


@pytest.mark.parametrize("version", [2, 3])
def test_each_gpu_has_one_rank_and_counts_once(version, tmp_path):
    assert {state for state, _ in CASES} == {state.text for state in TROUBLES.values()}
    tests = [
        *(ranked(*one) for one in CASES),
        *(idle(8, 0, 8 * 2**30), idle(8, 0.02, None), idle(0.6, 0, None)),
    ]
    file = tmp_path / "tests.yml"
    rules = [
        str(shipped.FOLDER / f"{name}.rules.yml") for name in ("throttling", "faults", "fleet")
    ]
    # The fleet's records read some of the alerts' own. The alerts themselves are not wanted here.
    groups = [group for path in rules for group in yaml.safe_load(Path(path).read_text())["groups"]]
    records = [rule for group in groups for rule in group["rules"] if "record" in rule]
    (tmp_path / "rules.yml").write_text(
        yaml.safe_dump({"groups": [{"name": "all", "rules": records}]})
    )
    file.write_text(
        yaml.safe_dump({"rule_files": ["rules.yml"], "evaluation_interval": "1m", "tests": tests})
    )
    done = subprocess.run(
        [tools.promtool(version), "test", "rules", file], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
