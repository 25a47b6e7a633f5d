"""Makes one alert of a fault that several GPUs of a node share, as they do a dead fabric."""

from gpuvitals.catalog.alerts.model import RuleGroup
from gpuvitals.catalog.alerts.shared import GPU, NODE, OF_NODE, alerts_of

FAULTS = "gpu:gpuvitals_gpu_nvlink_fault:value"


def once_per_node(group: RuleGroup, alert: str, cause: str, gpus: str, comment: str = "") -> str:
    """Records the query `gpus`, and returns the expression of the alert's rule for that cause.

    One GPU gets an alert of its own, and several get one without `gpu` and `uuid`. An alert that
    fires keeps its labels as GPUs join or leave it, so that it is not called resolved in between.
    """
    group.record(FAULTS, gpus, comment, labels={"cause": cause})
    each = f'{FAULTS}{{cause="{cause}"}}'
    return f"""
        {each}
        and on ({GPU}) {alerts_of(alert, cause=cause, alertstate="firing")}
        or (
          min without (gpu, uuid) ({each})
          and on ({NODE}) (
            count by ({NODE}) ({each}) > 1
            or {alerts_of(alert, cause=cause, uuid="")}
          )
          or on ({NODE}) {each}
        )
    """


def which_gpus(cause: str, several: str = "each") -> str:
    """A template for "GPU 0", or "each of GPUs 0, 1, 2"."""
    return (
        f"{{{{ with $labels.gpu }}}}GPU {{{{ . }}}}{{{{ else }}}}{{{{ {OF_NODE} }}}} "
        f'{{{{- $gpus := printf "{FAULTS}{{%s, cause=%q}}" $of "{cause}" | query }}}} '
        f"{{{{- if eq (len $gpus) 1 }}}}GPU{{{{ else }}}}{several} of GPUs{{{{ end }}}} "
        '{{ range $others, $_ := sortByLabel "gpu" $gpus }}{{ if $others }}, {{ end }}'
        "{{ .Labels.gpu }}{{ end }}{{ end }}"
    )
