"""What nvidia-smi would print for the stand-in's `h100x8` profile, in three drivers' layouts."""

from xml.etree import ElementTree

from rig.standin import uuid

_COMMON = {
    "product_name": "NVIDIA H100 80GB HBM3",
    "product_brand": "NVIDIA",
    "persistence_mode": "Enabled",
    "display_mode": "Requested functionality has been deprecated",
    "mig_mode/current_mig": "Disabled",
    "vbios_version": "96.00.A5.00.01",
    "pci/pci_gpu_link_info/pcie_gen/current_link_gen": "5",
    "pci/pci_gpu_link_info/link_widths/current_link_width": "16x",
    "pci/replay_counter": "9",
    "pci/tx_util": "17 KB/s",
    "fan_speed": "N/A",
    "performance_state": "P0",
    "fb_memory_usage/total": "81559 MiB",
    "fb_memory_usage/used": "19818 MiB",
    "utilization/gpu_util": "100 %",
    "ecc_mode/current_ecc": "Enabled",
    "temperature/gpu_temp": "59 C",
    "temperature/memory_temp": "55 C",
    "clocks/sm_clock": "1980 MHz",
    "max_clocks/mem_clock": "2619 MHz",
    "supported_clocks/supported_mem_clock/value": "2619 MHz",
}
LAYOUTS = {
    "R470": {
        "clocks_throttle_reasons/clocks_throttle_reason_sw_power_cap": "Not Active",
        "ecc_errors/volatile/double_bit/device_memory": "0",
        "ecc_errors/volatile/double_bit/total": "0",
        "temperature/gpu_temp_slow_threshold": "89 C",
        "power_readings/power_draw": "629.45 W",
        "power_readings/enforced_power_limit": "700.00 W",
    },
    "R535": {
        "clocks_event_reasons/clocks_event_reason_sw_power_cap": "Not Active",
        "ecc_errors/volatile/sram_uncorrectable": "0",
        "ecc_errors/volatile/dram_uncorrectable": "0",
        "gpu_power_readings/power_draw": "629.45 W",
        "gpu_power_readings/current_power_limit": "700.00 W",
    },
    "R590": {
        "product_architecture": "Hopper",
        "gpu_recovery_action": "None",
        "clocks_event_reasons/clocks_event_reason_sw_power_cap": "Not Active",
        "clocks_event_reasons_counters/clocks_event_reasons_counters_sw_power_cap": "0 us",
        "ecc_errors/volatile/sram_uncorrectable_parity": "0",
        "ecc_errors/volatile/sram_uncorrectable_secded": "0",
        "ecc_errors/volatile/dram_uncorrectable": "0",
        "temperature/gpu_temp_max_tlimit_threshold": "-8 C",
        "gpu_power_readings/average_power_draw": "629.45 W",
        "gpu_power_readings/instant_power_draw": "402.00 W",
        "gpu_power_readings/current_power_limit": "700.00 W",
        "fabric/state": "Completed",
    },
}


def document(layout="R590", gpus=(0, 1), changes=None):
    """`changes` are values by path, for the last GPU."""
    root = ElementTree.Element("nvidia_smi_log")
    ElementTree.SubElement(root, "driver_version").text = "590.48.01"
    for index in gpus:
        own = {
            "uuid": uuid(index),
            "serial": f"165000000000{index}",
            "pci/pci_bus_id": f"00000000:1{index}:00.0",
            "processes/process_info/pid": f"41000{index}1",
            "processes/process_info/process_name": "/home/ada/secret_project.py",
            "processes/process_info/used_memory": "15690 MiB",
        }
        values = _COMMON | LAYOUTS[layout] | own | (changes or {} if index == gpus[-1] else {})
        gpu = ElementTree.SubElement(root, "gpu", id=own["pci/pci_bus_id"])
        for path, text in values.items():
            element = gpu
            for tag in path.split("/"):
                found = element.find(tag)
                element = ElementTree.SubElement(element, tag) if found is None else found
            element.text = text
    ElementTree.indent(root)
    prolog = '<?xml version="1.0" ?>\n<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v13.dtd">\n'
    return prolog + ElementTree.tostring(root, encoding="unicode")
