import json

import pytest

from boxwright.sdk.errors import InvalidArgumentError
from tests.support.waiting import eventually
from tests.test_ssh.openssh import Login, echoes, parting_words


def patch(cluster, space, spec, **options):
    return cluster.kubectl(
        "patch", "-n", space, "box", "ssh.box", "--type=merge", "-p", json.dumps({"spec": spec}), **options
    )


def test_strangers_are_all_refused_alike(login, key, new_key, status, space):
    assert login("admin", new_key()).is_refused()
    assert login("root", key).is_refused()
    assert login("_box", key).is_refused()
    assert Login(status, f"admin+missing.{space}", key).is_refused()


def test_removing_a_key_cuts_its_sessions_alone(box, login, key, new_key):
    other = new_key("-t", "ecdsa")
    before = box.ssh.configure([{"login": "admin", "authorized_keys": [key.public, other.public]}])
    with login("admin", key).session() as kept, login("admin", other).session() as cut:
        after = box.ssh.configure([{"login": "admin", "authorized_keys": [key.public]}])
        assert "your key has been removed" in parting_words(cut)
        assert echoes(kept)
    assert login("admin", other).is_refused()
    assert after.generation > before.generation


def test_disabling_cuts_and_refuses_until_enabled(box, admin):
    with admin.session() as session:
        assert not box.ssh.disable().enabled
        assert "SSH is disabled" in parting_words(session)
    assert admin.is_refused()
    assert box.ssh.enable().enabled
    assert admin.says("echo back") == "back"


def test_disabled_ingress_cuts_and_refuses(cluster, space, box, admin):
    try:
        with admin.session() as session:
            patch(cluster, space, {"network": {"ingress": {"mode": "Disabled"}}})
            assert "ingress.mode: Disabled" in parting_words(session)
        assert admin.is_refused()
        assert not box.ssh.status().enabled
    finally:
        patch(cluster, space, {"network": {"ingress": {"mode": "Enabled"}}})


def test_a_certificate_needs_the_authority_and_the_principal_and_binds_its_holder(box, login, new_key):
    authority = new_key()
    box.ssh.configure([{"login": "ops", "ca": {"public_key": authority.public, "principal": "on-call"}}])

    def holder(*options, signer=authority):
        return login("ops", signer.certify(new_key(), *options))

    assert holder("-n", "someone,on-call").says("echo in") == "in"
    assert holder("-n", "ops").is_refused()
    assert holder().is_refused()
    assert holder("-n", "on-call", "-V", "-2d:-1d").is_refused()
    assert holder("-n", "on-call", signer=new_key()).is_refused()
    assert login("ops", authority).is_refused()

    bound = holder("-n", "on-call", "-O", "force-command=echo forced", "-O", "no-port-forwarding")
    assert bound.says("id") == "forced"
    assert bound.run("ssh", "-s", "box", "sftp").stdout == b"forced\n"
    assert b"prohibited" in bound.run("ssh", "-W", "localhost:1", "box", code=255).stderr


def test_pasted_keys_just_work(box, login, key, new_key):
    rsa = new_key("-t", "rsa", "-b", "2048")
    pasted = f"\ufeff# Bob's keys\n\n  {key.public.strip()} Bob's \"laptop\"\n{rsa.public}".replace("\n", "\r\n")
    (account,) = box.ssh.configure([{"login": "bob", "authorized_keys": [pasted]}]).accounts
    assert account.key_fingerprints == [key.fingerprint, rsa.fingerprint]
    assert login("bob", rsa).says("echo in") == "in"


def test_a_bad_key_is_refused_with_its_cause(box, key, status):
    for text, cause in (
        (key.public[:40], "cut short"),
        (key.path.read_text(), "is a private key"),
        (f'command="true" {key.public}', "options before it are not supported"),
        ("# nothing", "set authorizedKeys or ca"),
    ):
        with pytest.raises(InvalidArgumentError, match=cause):
            box.ssh.configure([{"login": "bob", "authorized_keys": [text]}])
    assert box.ssh.status() == status


def test_keys_in_a_manifest_are_checked_too(cluster, space, box, login, key):
    def apply(*keys, **options):
        return patch(cluster, space, {"ssh": {"accounts": [{"login": "bob", "authorizedKeys": keys}]}}, **options)

    assert "write one public key" in apply("hello", check=False).stderr
    apply(key.public[:40], key.public.replace("\n", "\r\n"))
    assert box.ssh.status().problems == ["key 1 of the account bob is damaged or cut short, or of an unknown type"]
    assert login("bob", key).says("echo in") == "in"


def test_the_host_key_outlives_the_gateway(cluster, admin):
    cluster.stop("gateway")
    cluster.start("gateway")
    assert eventually(lambda: admin.says("echo same")) == "same"
