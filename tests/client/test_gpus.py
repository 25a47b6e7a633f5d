"""`gpuvitals.gpus()`: the exporter's readings, with no call to the driver."""

import pytest

from rig.waiting import wait_for

READ = "[gpu._asdict() for gpu in gpuvitals.gpus()]"
STATE = "len(found := gpuvitals.gpus()), found.age, found.error"
SAME_NAME = (
    *("utilization_ratio", "memory_used_bytes", "memory_free_bytes", "memory_total_bytes"),
    *("temperature_celsius", "thermal_margin_celsius", "power_watts", "power_limit_watts"),
)


def test_it_follows_an_exporter_from_before_its_start_to_after_its_end(serve, standin, app):
    nvml = standin("h100x8")
    program = app(env=nvml.env)
    count, age, error = program.get(STATE)
    assert (count, age) == (0, None)
    assert error.startswith("no exporter reads ")

    exporter = serve(standin=nvml)
    scrape = exporter.scrape_until(lambda scrape: len(scrape.samples("gpu_power_watts")) == 8)
    wait_for(lambda: [gpu["power_watts"] > 0 for gpu in program.get(READ) if gpu["up"]] == [1] * 8)
    for index, gpu in enumerate(program.get(READ)):
        assert (gpu["index"], gpu["simulated"]) == (index, False)
        assert scrape.value("gpu_info", uuid=gpu["uuid"], gpu=index, name=gpu["name"]) == 1
        assert gpu["sm_clock_hertz"] == scrape.value("gpu_clock_hertz", gpu=index, clock="sm")
        for name in SAME_NAME:
            assert gpu[name] == scrape.value(f"gpu_{name}", gpu=index) is not None
    assert 0 <= program.get("gpuvitals.gpus().age") < 30
    assert program.get("'nvidia' in open('/proc/self/maps').read()") is False
    assert program.get("threading.active_count()") == 1

    nvml.append("gpu.2.temperature = 77", "gpu.3.error = 15")
    wait_for(lambda: program.get(READ)[2]["temperature_celsius"] == 77)
    wait_for(lambda: not program.get(READ)[3]["up"])
    assert program.get(READ)[3]["temperature_celsius"] is None

    exporter.popen.kill()
    wait_for(lambda: program.get(STATE) == [0, None, error])
    serve(standin=nvml)
    wait_for(lambda: program.get(STATE)[0])


def test_it_says_why_an_exporter_has_no_gpus(serve, standin, app):
    serve(standin=standin("h100x8", "init_error = 9"))
    program = app()
    wait_for(lambda: program.get(STATE)[2].endswith("no GPU readings: driver_not_loaded"))


def test_on_a_slow_driver_the_age_is_that_of_the_readings(serve, standin, app):
    nvml = standin("h100x8", "gpus = 1")
    program = app(env=nvml.env)
    serve(standin=nvml)
    wait_for(lambda: program.get(STATE)[0])
    nvml.append("latency_us = 500000")
    ages = "(found := gpuvitals.gpus()).age, time.time() - found[0].timestamp"
    age, by_timestamp = wait_for(lambda: (both := program.get(ages))[1] > 4 and both)
    assert age == pytest.approx(by_timestamp, abs=0.5)
