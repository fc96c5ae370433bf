"""Signs Schemathesis in, and sees that its requests find something to act on."""

import os
from pathlib import Path

import requests
import schemathesis
import yaml

URL = os.environ["LARIAT_URL"]
# No route lists or revokes `admin.token`.
AUTHORIZATION = {"Authorization": f"Bearer {os.environ['LARIAT_TOKEN']}"}
SITE = yaml.safe_load(Path(__file__).with_name("site.yaml").read_text())
WEBHOOK = {"url": "http://127.0.0.1:9/lariat", "secret": "whsec_" + "A" * 32}
NAMES = {"hosts": "node01", "groups": "workers", "subnets": "private", "images": "fcos"}


def seed():
    for method, path, body in [("POST", "apply", SITE), ("PUT", "webhooks/sample", WEBHOOK)]:
        reply = requests.request(method, f"{URL}/v1/{path}", json=body, headers=AUTHORIZATION, timeout=30)
        assert reply.ok, f"site.yaml could not be restored: {reply.text}"


seed()


@schemathesis.auth()
class Admin:
    def get(self, case, context):
        return AUTHORIZATION

    def set(self, case, data, context):
        case.headers.update(data)


@schemathesis.hook
def before_call(context, case, kwargs):
    # A random name would end nearly every request at a 404. The coverage phase tries those.
    if case.meta.phase.name == "fuzzing" and "/{name}/" in case.path:
        case.path_parameters["name"] = NAMES.get(case.path.split("/")[2], "sample")


@schemathesis.hook
def after_call(context, case, response):
    changes_inventory = case.method in ("PUT", "DELETE") or case.path.endswith(("/apply", "/retire"))
    if changes_inventory and response.status_code < 300:
        seed()
