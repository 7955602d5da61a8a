import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from shutil import which

import pytest
from fastapi import HTTPException

from exfilwatch.appliance.store import audit, schema, users
from exfilwatch.appliance.web.console import passwords
from exfilwatch.appliance.web.console.access import first_link
from support.commands import refusal, run
from support.console import PASSWORD, serving


def use_link(client, link, name="root", password=PASSWORD, **more):
    fields = {"link": link.partition("link=")[2], "name": name, "password": password, "again": password}
    return client.post("/login", data=fields | more)


def log_in(client, password=PASSWORD, name="root", **more):
    return client.post("/login", data={"name": name, "password": password} | more)


@pytest.fixture
def root(console):
    client = console.stranger()
    assert use_link(client, first_link(console.database, console.url)).status_code == 303
    return client


def test_the_first_link_makes_one_admin_once(console):
    client = console.stranger()
    older, link = (first_link(console.database, console.url) for _ in range(2))
    assert "Make the first admin" in client.get(link).text
    assert use_link(client, older).status_code == 400
    assert "12 to 256 characters" in use_link(client, link, password="short").text
    assert "passwords differ" in use_link(client, link, again="another").text
    assert "can&#39;t be a name" in use_link(client, link, name="<b>").text
    with ThreadPoolExecutor(3) as pool:
        answers = pool.map(lambda name: use_link(console.stranger(), link, name).status_code, "abc")
    assert sorted(answers) == [303, 400, 400]
    assert [user.role for user in console.write(users.listed)] == ["admin"]
    assert first_link(console.database, console.url) is None


def test_the_store_holds_no_password_and_no_secret(console, root):
    (secret,) = root.cookies.values()
    assert console.write(users.get, "root").password.startswith("$argon2id$")
    assert secret not in str(console.write(lambda store: store.execute(schema.credentials.select()).all()))


def test_signing_in_goes_on_only_to_a_page_of_this_site(console, root):
    for wanted, given in [
        ("/models?version=2",) * 2,
        ("//a.example", "/"),
        ("/\\a.example", "/"),
        ("/\t/a", "/"),
    ]:
        answer = log_in(console.stranger(), wanted=wanted)
        assert answer.headers["Location"] == given
    assert {"HttpOnly", "SameSite=lax", "Max-Age=43200"} <= set(answer.headers["Set-Cookie"].split("; "))


def test_guessing_is_stopped_and_audited_and_tells_no_names(console, root):
    client = console.stranger()
    assert log_in(client, name="nobody").text.replace("nobody", "root") == log_in(client, "wrong").text
    assert {log_in(client, "wrong").status_code for _ in range(passwords.OF_PAIR - 1)} == {403}
    answer = log_in(client)
    assert (answer.status_code, "Retry-After" in answer.headers, dict(client.cookies)) == (429, True, {})
    failures = [one.who for one in console.write(audit.latest, 99) if one.action == "wrong password"]
    assert failures == ["root"] * passwords.OF_PAIR


@pytest.mark.parametrize(
    ("limit", "attempt", "spared"),
    [
        (passwords.OF_PAIR, lambda n: ("here", "ana"), ("there", "ana")),
        (passwords.OF_ADDRESS, lambda n: ("here", f"user{n}"), ("there", "user1")),
        (passwords.OF_NAME, lambda n: (f"host{n}", "ana"), ("host1", "bo")),
    ],
)
def test_each_limit_counts_failures_alone_and_ends(limit, attempt, spared):
    now = [0.0]
    attempts = passwords.Attempts(lambda: now[0])
    for number in range(100):
        attempts.begin(*attempt(number))
        attempts.succeed(*attempt(number))
    for number in range(limit):
        attempts.begin(*attempt(number))
    with pytest.raises(HTTPException, match="try again in 15 min"):
        attempts.begin(*attempt(limit))
    attempts.begin(*spared)
    now[0] = passwords.WINDOW
    attempts.begin(*attempt(limit))


def test_a_new_password_ends_sessions_and_needs_the_old_one(console, root):
    other = console.user("root")
    change = {"current": "wrong", "new": "another long password"}
    assert other.put("/api/session/password", json=change).status_code == 403
    assert other.put("/api/session/password", json=change | {"current": PASSWORD}).status_code == 200
    assert root.get("/api/queue").status_code == 401
    assert (log_in(root).status_code, log_in(root, change["new"]).status_code) == (403, 303)


def test_a_change_of_role_or_a_removal_holds_at_once_and_an_admin_remains(console):
    admin = console.user("root", "admin")
    client = console.stranger()
    link = admin.post("/api/users", json={"name": "Bo", "role": "admin"}).json()["path"]
    assert log_in(client, "", "bo").status_code == 403
    use_link(client, link, name="root")
    assert console.write(users.get, "root").password is None
    assert client.get("/users").status_code == 200
    admin.patch("/api/users/bo", json={"role": "analyst"})
    assert client.get("/users").status_code == 403
    admin.delete("/api/users/bo")
    assert client.get("/api/queue").status_code == 401
    for answer in (admin.delete("/api/users/root"), admin.patch("/api/users/root", json={"role": "analyst"})):
        assert "the only admin" in answer.json()["detail"]


def test_a_reset_by_link_forgives_earlier_guesses(console, root):
    client = console.stranger()
    for _ in range(passwords.OF_PAIR):
        log_in(client, "wrong")
    use_link(client, "link=" + console.write(users.new_link, "root", "test"))
    assert log_in(console.stranger()).status_code == 303


@pytest.mark.parametrize("ending", ["removed", "demoted", "cancelled"])
def test_a_link_is_shown_with_its_maker_and_ends_with_their_power(console, ending):
    admin = console.user("root", "admin")
    maker = console.user("eve", "admin")
    link = maker.post("/api/users/root/link").json()["path"]
    maker.post("/api/tokens", json={"name": "soar"})
    assert "A password link from eve works until" in admin.get("/users").text
    assert [token["made_by"] for token in admin.get("/api/tokens").json()] == ["eve"]
    if ending == "removed":
        admin.delete("/api/users/eve")
    elif ending == "demoted":
        admin.patch("/api/users/eve", json={"role": "analyst"})
    else:
        admin.delete("/api/users/root/link")
    assert use_link(console.stranger(), link).status_code == 400


def test_a_link_ends_with_the_token_that_made_it(console, root):
    link = console.token("admin").post("/api/users/root/link").json()["path"]
    console.write(users.revoke_token, "admin", "test")
    assert use_link(console.stranger(), link).status_code == 400


def test_a_token_is_not_told_that_it_has_signed_out(console):
    answer = console.token("analyst").delete("/api/session")
    assert answer.status_code == 400
    assert "revoke" in answer.json()["detail"]


def test_the_shell_resets_a_password_and_makes_a_token(console, root, tmp_path):
    def shell(*arguments):
        return run(*arguments, "--state", tmp_path).stdout.strip()

    assert (
        use_link(console.stranger(), shell("users", "root", "--link"), password="x" * 12).status_code == 303
    )
    assert "link=" in shell("users", "bo", "--role", "analyst")
    assert shell("users").split() == ["bo", "analyst", "root", "admin"]
    script = console.stranger(
        headers={"Authorization": "Bearer " + shell("tokens", "soar", "--scope", "analyst")}
    )
    assert script.get("/api/queue").json() == []
    shell("tokens", "soar", "--revoke")
    assert script.get("/api/queue").status_code == 401
    assert "one of --role" in refusal("users", "bo", "--state", tmp_path)


def test_by_default_a_hash_takes_64_mib_and_three_passes():
    assert passwords.Hasher().to_hash(PASSWORD).startswith("$argon2id$v=19$m=65536,t=3,p=4$")


@pytest.mark.system
def test_with_tls_the_cookie_is_secure(tmp_path):
    if not which("openssl"):
        pytest.skip("needs openssl")
    files = {"tls_certificate": tmp_path / "certificate.pem", "tls_key": tmp_path / "key.pem"}
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [*make.split(), "-out", files["tls_certificate"], "-keyout", files["tls_key"]]
    subprocess.run(command, check=True, capture_output=True)
    with serving(tmp_path, console=files) as console:
        client = console.stranger(verify=ssl.create_default_context(cafile=files["tls_certificate"]))
        answer = use_link(client, first_link(console.database, console.url))
    assert console.url.startswith("https://")
    assert "Secure" in answer.headers["Set-Cookie"].split("; ")
