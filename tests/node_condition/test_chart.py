"""When the chart has the rights and the policy. test_real_cluster.py tries what they allow."""

import re

import pytest

from tests.deploy.kubernetes import CHART, helm

pytestmark = pytest.mark.heavy

RIGHTS = {"ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"}
POLICY = {"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"}
ON = "nodeCondition.enabled=true"


def template(version, values, **options):
    flags = f"--kube-version={version}", f"--set=image.repository=gpuvitals,{values}"
    return helm("template", "gpuvitals", CHART, *flags, **options)


@pytest.mark.parametrize(
    ("version", "values", "kinds"),
    [
        ("1.29.9", "", set()),
        ("1.30.0-gke.1", ON, RIGHTS | POLICY),
        ("1.30.0", f"{ON},nodeCondition.admissionPolicy=null", RIGHTS | POLICY),
        ("1.29.9", f"{ON},nodeCondition.admissionPolicy=false", RIGHTS),
    ],
)
def test_the_objects(version, values, kinds):
    found = re.findall(r"(?m)^kind: (\w+)", template(version, values).stdout)
    assert (RIGHTS | POLICY).intersection(found) == kinds


def test_a_cluster_too_old_for_the_policy_is_refused():
    done = template("1.29.9-eks-1", ON, check=False)
    assert done.returncode
    assert "needs Kubernetes 1.30" in done.stderr
    assert "nodeCondition.admissionPolicy=false" in done.stderr
