from datetime import timedelta

import pytest

from boxwright.sdk.errors import InvalidArgumentError
from boxwright.sdk.specs import selector_from, spec_from


@pytest.mark.parametrize(
    ("keywords", "spec"),
    [
        ({"ttl": "10m", "on_expiry": "Delete"}, {"lifecycle": {"ttl": "10m", "onExpiry": "Delete"}}),
        ({"ttl": timedelta(minutes=90)}, {"lifecycle": {"ttl": "1h30m"}}),
        ({"ttl": 1.5, "idleTimeout": None}, {"lifecycle": {"ttl": "1s500ms", "idleTimeout": None}}),
        ({"cpus": 2, "resources": {"memory": "1Gi"}}, {"resources": {"memory": "1Gi", "cpus": 2}}),
        ({"security": {"no_new_privileges": True}}, {"security": {"noNewPrivileges": True}}),
        ({"security": {"noNewPrivileges": True}}, {"security": {"noNewPrivileges": True}}),
        ({"node_selector": {"my_label": "a"}}, {"nodeSelector": {"my_label": "a"}}),
        ({"env": {"my_name": "a"}}, {"env": [{"name": "my_name", "value": "a"}]}),
        ({"files": {"/a_b": "text"}}, {"files": [{"path": "/a_b", "content": "text"}]}),
        ({"image_ref": "base"}, {"imageRef": {"name": "base"}}),
        ({"command": "a | b"}, {"command": ["/bin/sh", "-c", "a | b"]}),
        ({"execs": [{"fail_on_error": True}]}, {"execs": [{"failOnError": True}]}),
        ({"newer_field": {"as_is": 1}}, {"newerField": {"as_is": 1}}),
    ],
)
def test_keywords_become_the_spec(keywords, spec):
    assert spec_from(keywords) == spec


def test_a_label_cannot_widen_a_selector():
    assert selector_from({"a": "b", "example.com/c": ""}) == "a=b,example.com/c="
    with pytest.raises(InvalidArgumentError):
        selector_from({"a": "b,c!=d"})
