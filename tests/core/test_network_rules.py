import pytest
from pydantic import ValidationError

from guestyard.settings import Settings
from guestyard.settings.loading import load_settings
from guestyard.store.needs import abilities_of, needs_of_job
from guestyard.types.network import fits_within, narrowed
from guestyard.types.requests import JobRequest, explain
from guestyard.types.spec import JobSpec, Limits


def rule_of(network):
    return JobRequest(script="true", network=network).network


def test_hosts_are_stored_in_one_spelling():
    given = [
        "Example.ORG.",
        "example.org",
        " *.Bücher.example ",
        "a.org:0443",
        "1.2.3.4",
        "[2001:DB8:0::1]:80",
    ]
    wanted = ["example.org", "*.xn--bcher-kva.example", "a.org:443", "1.2.3.4", "[2001:db8::1]:80"]
    assert rule_of(given) == wanted


@pytest.mark.parametrize(
    ("network", "message"),
    [
        ("lan", 'must be "internet", "none" or a list'),
        ({"a": 1}, 'must be "internet", "none" or a list'),
        ([], 'give "none"'),
        (["none"], "a rule of its own"),
        ([1], "must be a string"),
        (["https://me:hunter2@example.org/"], "no scheme, login or path"),
        ([f"h{number}.org" for number in range(101)], "more than 100"),
        *(
            ([host], "is not a host")
            for host in (
                *("", "*", "a.*.org", "*a.org", "*.*.org", "a..org", "a b.org", "a.org\nb.org", "a" * 64),
                *("a.org:0", "a.org:65536", "a.org:", "::1", "[fe80::1%lo]", "\ud800.org", "a\0.org"),
                *("2130706433", "0x7f.1", "0177.0.0.1", "127.1", "*.1.2.3", "1.2.3.4.5"),
            )
        ),
    ],
)
def test_a_bad_rule_gets_one_clear_error(network, message):
    with pytest.raises(ValidationError) as caught:
        rule_of(network)
    ((field, said),) = map(explain, caught.value.errors())
    assert (field, message in said, "hunter2" in said) == ("network", True, False)


@pytest.mark.parametrize(
    ("rule", "widest", "both"),
    [
        ("internet", "internet", "internet"),
        ("none", ["a.org"], "none"),
        (["a.org"], "internet", ["a.org"]),
        (["x.a.org:443", "*.y.a.org"], ["*.a.org"], ["x.a.org:443", "*.y.a.org"]),
        (["[2001:db8::1]:80"], ["[2001:db8::1]"], ["[2001:db8::1]:80"]),
        ("internet", ["a.org"], ["a.org"]),
        ("internet", "none", "none"),
        (["a.org"], "none", "none"),
        (["a.org", "xa.org", "x.a.org.uk"], ["*.a.org"], "none"),
        (["a.org"], ["a.org:443"], ["a.org:443"]),
        (["a.org:4430", "axorg"], ["a.org:443", "a.org:44"], "none"),
        (["*.a.org", "b.org"], ["x.a.org", "b.org", "c.org"], ["b.org", "x.a.org"]),
    ],
)
def test_a_rule_is_only_ever_narrowed(rule, widest, both):
    assert (narrowed(rule, widest), fits_within(rule, widest)) == (both, both == rule)


@pytest.mark.parametrize("network", ["none", ["a.org"]])
def test_a_stored_job_keeps_its_rule_and_any_worker_can_take_it(network):
    spec = JobSpec(kind="script", image="ubuntu", limits=Limits(seconds=1, steps=1), network=network)
    assert JobSpec.model_validate_json(spec.model_dump_json()).network == network
    assert set(needs_of_job(spec, []).split()) <= set(abilities_of(Settings()).split())


def test_every_instance_with_the_image_must_be_able_to_give_the_rule():
    listed = {"network": ["*.a.org"], "private_hosts": ["mirror.lan:80"]}
    instances = {
        "one": {"provider": "sandbox", "images": {"wide": {}, "mixed": {}}},
        "two": {"provider": "qemu", "images": {"mixed": listed}},
        "open": {"provider": "sandbox", "isolation": False, "images": {"host": {}, "shut": listed}},
    }
    refusal = Settings(instances=instances).network_refusal
    assert [refusal("wide", "internet"), refusal("mixed", ["mirror.lan:80"]), refusal("host", None)] == [
        None
    ] * 3
    assert "only these hosts: *.a.org, mirror.lan:80" in refusal("mixed", "internet")
    for image, rule in [("host", "none"), ("host", "internet"), ("shut", None)]:
        assert "Without isolation" in refusal(image, rule)


@pytest.mark.parametrize(("text", "rule"), [("none", "none"), ("A.org, b.org", ["a.org", "b.org"])])
def test_a_variable_can_set_an_images_rule(text, rule):
    settings = load_settings(environ={"GUESTYARD_INSTANCES__LOCAL__IMAGES__UBUNTU__NETWORK": text})
    assert settings.instances["local"].images["ubuntu"].network == rule
