"""This gives the cluster a bucket and a second node, so it comes last."""

import yaml

from tests.support.examples import run_example
from tests.support.waiting import eventually
from tests.test_bucket.test_two_nodes import set_secret


def test_what_the_example_builds_reaches_another_node_through_the_bucket(cluster, client, busybox, s3):
    bucket, settings = s3.new_bucket(), cluster.home.user_settings
    set_secret(cluster)
    more = {"bucket": {"name": bucket, "endpoint": s3.endpoint}}
    settings.write_text(yaml.safe_dump(yaml.safe_load(settings.read_text()) | more))
    cluster.up(2)

    def objects():
        return [each["path"] for each in s3.store(bucket).list().collect() if "/images/" in each["path"]]

    assert run_example("build_image.py", cluster, busybox).endswith("Hello, image\n")
    assert client.images.get("greeter").build.place == "bucket"
    with client.boxes.create(image_ref="greeter", node_selector={"kubernetes.io/hostname": "node-2"}) as box:
        assert box.exec(["greet", "node-2"]).check().stdout == "Hello, node-2\n"
    assert objects()
    eventually(lambda: not client.images.get("greeter").used_by_count)
    client.images.remove("greeter")
    eventually(lambda: not objects())
