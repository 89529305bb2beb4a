import re
import secrets

import httpx
import pytest

from tests.support.archives import zipped
from tests.support.daemons import TOKEN, Api
from tests.support.services import eventually

OPEN = {"GET /healthz", "GET /readyz", "POST /sign-in"}
FOR_ADMINS = {
    "GET /tokens",
    "POST /tokens",
    "DELETE /tokens/{name}",
    "GET /webhooks",
    "POST /webhooks",
    "DELETE /webhooks/{webhook_id}",
    "POST /workers/{name}/drain",
    "POST /workers/{name}/resume",
}


@pytest.fixture
def issue(server):
    clients = []

    def make(role="member", **fields):
        request = {"name": f"t{secrets.token_hex(4)}", "role": role, **fields}
        made = server.api.call("POST", "/tokens", json=request)
        clients.append(client := Api(server.url, made["token"]))
        client.name, client.token = made["name"], made["token"]
        return client

    yield make
    for client in clients:
        client.close()


@pytest.fixture(scope="package")
def shared_words(server, words):
    server.api.call("POST", "/datasets", json={"name": "shared", "path": str(words)})
    return "shared"


@pytest.mark.parametrize("role", [None, "wrong", "viewer", "member", "admin"])
def test_every_route_serves_just_the_roles_that_it_should(server, issue, role):
    """On names that do not exist, so a caller who is let in gets 404 or 422 and changes nothing."""
    token = issue(role).token if role not in (None, "wrong") else role
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    walked = set()
    with httpx.Client(base_url=server.url, headers=headers, trust_env=False) as client:
        for path, operations in client.get("/openapi.json").json()["paths"].items():
            for method in operations:
                walked.add(route := f"{method.upper()} {path}")
                status = client.request(method, re.sub(r"\{\w+\}", "none", path)).status_code
                reads = method == "get" or path.endswith(("/links", "/sign-in"))
                if route not in OPEN and role in (None, "wrong"):
                    assert status == 401, route
                elif role != "admin" and (route in FOR_ADMINS or (role == "viewer" and not reads)):
                    assert status == 403, route
                else:
                    assert status in (200, 404, 422), route
    assert walked > OPEN | FOR_ADMINS


def test_members_change_only_their_own(api, issue, shared_words, trained):
    owner, other = issue(owner="vision"), issue()
    job = f"/jobs/{owner.train(shared_words, resources={'worker': 'absent'})}"
    owner.call("POST", "/datasets", json={"name": "theirs", "sample": "text_recognition"})
    owner.call("POST", "/models", json={"name": "theirs", "weights": trained["id"]})
    changes = [
        ("PATCH", job),
        ("POST", f"{job}/pause"),
        ("POST", f"{job}/resume"),
        ("POST", f"{job}/cancel"),
        ("DELETE", job),
        ("DELETE", "/datasets/theirs"),
        ("DELETE", "/models/theirs"),
    ]
    assert other.read(job)["owner"] == "vision"
    colleague = issue(owner="vision")
    for method, path in changes:
        assert "vision's, not yours" in other.request(method, path, json={}).json()["detail"], path
        colleague.call(method, path, json={})


def test_a_token_bounds_priority_and_devices(api, issue, shared_words):
    member = issue(max_devices=1)
    request = {"trainer": "text_recognition", "dataset": shared_words}
    for more in {"priority": 1}, {"resources": {"devices": 2}}:
        assert member.post("/jobs", json=request | more).status_code == 403
    first, second = (member.train(shared_words, {"steps": 10**6}) for _ in range(2))
    member.wait_for_step(first)
    assert "1 of the 1 devices allowed" in member.read(f"/jobs/{second}")["waiting_for"]
    assert member.patch(f"/jobs/{second}", json={"priority": 1}).status_code == 403
    member.act(second, "pause")
    wider = member.post(f"/jobs/{second}/resume", json={"resources": {"devices": 2}})
    assert wider.status_code == 403
    assert (
        issue(max_priority=3).post("/jobs?dry_run=true", json=request | {"priority": 3}).is_success
    )


def test_a_member_cannot_have_a_worker_read_outside_a_dataset(
    api, issue, shared_words, words, trained
):
    member, train = issue(), {"trainer": "text_recognition", "dataset": shared_words}
    assert member.post("/datasets", json={"name": "x", "path": str(words)}).status_code == 403
    assert member.post("/jobs", json=train | {"dataset": str(words)}).status_code == 403
    inherited = member.post("/jobs", json={"kind": "evaluate", "weights": trained["id"]})
    assert inherited.status_code == 403
    for path in f"{words}/gt_train.txt", f"../{words.name}/gt_train.txt":
        for config in {"train_sources": [{"path": path}]}, {"dictionary": path}:
            assert member.post("/jobs", json=train | {"config": config}).status_code == 422


def test_nor_through_a_link_unless_an_admin_allows_it(api, issue, words, tmp_path):
    member = issue()
    (tmp_path / "more").symlink_to(words)
    (tmp_path / "gt.txt").write_text("more/test/00000.jpg\tword\n")
    for name, status in ("linked", 403), ("trusted", 200):
        folder = {"name": name, "path": str(tmp_path), "follow_links": name == "trusted"}
        api.call("POST", "/datasets", json=folder)
        job = {"trainer": "text_recognition", "dataset": name}
        assert member.post("/jobs?dry_run=true", json=job).status_code == status


def test_nor_through_a_label_file(api, issue, words):
    member, outside = issue(), words / "test/00000.jpg"
    lines = f"a.jpg\tab\nb.jpg\tcd\n{outside}\tef\n{'../' * 20}{outside}\tgh\n"
    files = {"gt.txt": lines, "a.jpg": outside.read_bytes(), "b.jpg": outside.read_bytes()}
    member.call("PUT", "/datasets/reaching", content=zipped(files))
    job = member.wait(member.train("reaching", {"steps": 1, "validation_share": 0}))
    report = member.read(f"/jobs/{job['id']}/artifacts/data_report.json")
    assert report["splits"] == {"train": 2}
    member.call("DELETE", "/datasets/reaching")


def test_a_revoked_token_and_its_links_stop_working(api, issue, trained):
    viewer = issue("viewer")
    link = viewer.call("POST", f"/jobs/{trained['id']}/links")["logs"]
    assert httpx.get(link, trust_env=False).status_code == 200
    assert viewer.name in [token["name"] for token in api.read("/tokens")["items"]]
    api.call("DELETE", f"/tokens/{viewer.name}")
    api.call("POST", "/tokens", json={"name": viewer.name})
    assert viewer.get("/jobs").status_code == httpx.get(link, trust_env=False).status_code == 401


def test_the_printed_link_signs_in_once(server, issue):
    code = re.search(r"/#code=(\S+)", server.log.read_text())[1]

    def sign_in(code):
        return httpx.post(f"{server.url}/sign-in", json={"code": code}, trust_env=False).json()

    assert [sign_in(each).get("token") for each in ("wrong", code, code)] == [None, TOKEN, None]
    me = issue(owner="vision").read("/me")
    assert me == {"owner": "vision", "role": "member", "max_priority": 0, "max_devices": None}


def test_no_token_reaches_a_log_or_the_disk(api, server, issue, shared_words):
    member = issue()
    job_id = member.wait(member.train(shared_words, {"steps": 1}))["id"]
    link = member.call("POST", f"/jobs/{job_id}/links")["link"]
    member.post(f"/jobs/{member.token}/pause", params={"link": link})
    request_id = member.post(f"/{member.token}").headers["X-Request-ID"]
    eventually(lambda: f"request_id={request_id}" in server.log.read_text())
    assert re.search(
        f"POST /jobs 201  job_id={job_id}  owner={member.name}", server.log.read_text()
    )
    assert member.token not in api.get("/tokens").text + api.get("/metrics").text + api.log(job_id)
    for file in server.log, *server.home.glob("traindock.db*"):
        assert not re.search(f"{member.token}|{TOKEN}|{link}".encode(), file.read_bytes()), file
