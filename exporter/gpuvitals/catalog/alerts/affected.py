"""The annotations that say which cards an alert is about, and who uses them.

`gpus` gives each card's UUID and serial number, and lists all the cards for an alert about a whole
node. On a hardware alert, `workloads` gives the pods and Slurm jobs of the last ten minutes, and the
pipelines that the fault holds back. On a hang or a straggler it gives the GPU's present users.

Some thirty rules repeat them, so each gets the shortest form that it can. All the rules together
must fit in the 256 KiB that `kubectl apply` allows an object.
"""

from gpuvitals.catalog.alerts.shared import HELD_BACK, OF_NODE
from gpuvitals.catalog.alerts.whole_node import FAULTS

_NODE = f"{{{{ {OF_NODE} -}}}}\n"
_ONE_GPU = '{{ $of := printf "instance=%q, uuid=%q" $labels.instance $labels.uuid -}}\n'
# A GPU that never answered has no UUID.
_SOME_GPUS = (
    f"{_NODE}"
    '{{ with $labels.uuid }}{{ $of = printf "%s, uuid=%q" $of . }}{{ else }}\n'
    '{{- with $labels.gpu }}{{ $of = printf "%s, gpu=%q" $of . }}{{ end }}{{ end -}}\n'
)
# The GPUs that have the fault, or that had it before their node went off. Only the series of an
# alert that several GPUs share is sure to have a cause.
_SHARING_GPUS = (
    _NODE
    + """\
{{ $uuids := $labels.uuid }}{{ if not $uuids }}
{{- range printf "FAULTS{%[1]s} or on () last_over_time(FAULTS{%[1]s}[1d])"
(printf "%s, cause=%q" $of (index $labels "cause")) | query }}{{ $uuids = print .Labels.uuid "|" $uuids }}{{ end }}{{ end }}
{{- $of = printf "%s, uuid=~%q" $of $uuids -}}
""".replace("FAULTS", FAULTS)
)


def _cards(query: str) -> str:
    return """\
{{ range $others, $_ := printf "group by (gpu, uuid, serial) (QUERY)"
$of | query | sortByLabel "gpu" }}{{ if $others }}; {{ end }}GPU {{ .Labels.gpu }} is {{ .Labels.uuid }}
{{- with .Labels.serial }}, serial {{ . }}{{ end }}{{ end }}""".replace("QUERY", query)


def _users(query: str, opening: str) -> str:
    return """\
{{ $users := printf "group by (workload_namespace, workload_pod, slurm_job, user) (QUERY)"
$of | query | sortByLabel "workload_pod" -}}
{{ range $others, $_ := $users }}{{ if $others }}, {{ else }}OPENING {{ end }}
{{- with .Labels }}{{ if .slurm_job }}Slurm job {{ .slurm_job }} of {{ .user }}
{{- else }}pod {{ .workload_namespace }}/{{ .workload_pod }}{{ end }}{{ end }}{{ end }}\
""".replace("QUERY", query).replace("OPENING", opening)


_CARD = """
    GPU {{ $labels.gpu }} is {{ $labels.uuid }}
    {{- range printf "group by (serial) (last_over_time(gpuvitals_gpu_info{uuid=%q, serial!=''}[1d]))"
    $labels.uuid | query }}, serial {{ .Labels.serial }}{{ end }}
"""
_PRESENT, _PAST = "gpuvitals_gpu_info{%[1]s}", "last_over_time(gpuvitals_gpu_info{%[1]s}[1d])"
_CARDS = _cards(f"{_PRESENT}\nor on () {_PAST}")
# A fault often ends the jobs on its GPU before it pages.
_RECENT_USERS = _users(
    "last_over_time(gpuvitals_gpu_workload_info{%s}[10m])", "Used in the last ten minutes by"
)
_PIPELINES = """
{{- range $others, $_ := printf "group by (owner, pipeline) (last_over_time(RECORD{%s}[5m]))"
$of | query | sortByLabel "pipeline" }}
{{- if $others }}, {{ else }}{{ if $users }}. {{ end }}It holds back {{ end -}}
pipeline {{ .Labels.pipeline }} of {{ .Labels.owner }}{{ end }}""".replace("RECORD", HELD_BACK)

GPU_FAULT = {"gpus": _CARD, "workloads": _ONE_GPU + _RECENT_USERS}
SLOW_GPU = {"workloads": _ONE_GPU + _RECENT_USERS + _PIPELINES}
LOST_GPU = {"gpus": _SOME_GPUS + _CARDS, "workloads": _SOME_GPUS + _RECENT_USERS + _PIPELINES}
SHARED_FAULT = {"gpus": _SHARING_GPUS + _CARDS, "workloads": _SHARING_GPUS + _RECENT_USERS}
NODE_USERS = {"workloads": _NODE + _RECENT_USERS}
NODE_FAULT = {"gpus": _NODE + _CARDS, **NODE_USERS}
# A card whose slot has another has been replaced. Without a driver, any card may be there.
_MISSING = (
    f"{_PAST}\nunless on (uuid) {_PRESENT} unless on (pci_bus_id) {_PRESENT}\n"
    "and on () gpuvitals_nvml_up{%[1]s} == 1"
)
MISSING_CARDS = {"gpus": _NODE + _cards(_MISSING)}
WORKLOADS = (
    _ONE_GPU
    + '{{ $of = printf "%s, gpu_instance=%q" $of $labels.gpu_instance -}}\n'
    + _users("gpuvitals_gpu_workload_info{%s}", "Used by")
)
