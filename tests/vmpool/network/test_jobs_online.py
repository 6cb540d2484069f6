"""Jobs whose workers and guests are on the test's internet."""

import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from guestyard_cli.display.render import print_job
from guestyard_vmpool.providers.local.proxy_starter import HAND_OVER, MAX_HAND_OVERS
from tests.rig.basics import free_port, need, processes_in, processes_with, until
from tests.rig.deployment import sandboxes
from tests.rig.internet import NEIGHBOUR, PRIVATE, PUBLIC
from tests.rig.model_server import repeat_result, shell
from tests.rig.vm import BUILD_SECONDS, vms
from tests.vmpool.network import packages

pytestmark = [pytest.mark.slow, pytest.mark.timeout(BUILD_SECONDS + 500)]

SECONDS = 400
PIP = "pip install --quiet --index-url https://index.test/simple greeting"


def proxies(yard):
    return sorted(set(processes_in(yard.settings.data_dir)) & set(processes_with("network.proxy")))


def outcomes(job):
    return {(entry.host, entry.outcome) for entry in job.network_use.hosts}


@pytest.mark.parametrize("provider", ["sandbox", "qemu"])
async def test_a_job_installs_clones_and_is_refused_the_lan_across_a_killed_worker(
    connect_yard, internet, provider
):
    packages.publish_wheel(internet.files)
    packages.publish_repository(internet)
    if provider == "qemu":
        # The image trusts the real host's authorities, and not the test's.
        trust = {"GIT_SSL_NO_VERIFY": "1", "PIP_TRUSTED_HOST": "index.test"}
        instance = vms(desktop=False, warm=1, max_guests=1, env=trust)
    else:
        instance = sandboxes(1, ubuntu={"warm": 1})
    yard = await connect_yard(instance, worker={"lease_seconds": 3})
    await yard.worker.logged("guest_warmed")
    assert proxies(yard) == [], "an idle guest costs no proxy"
    script = f"""cat README; greeting; curl -sS https://lan.test; echo begun
        until curl -sf http://public.test/gate; do sleep 0.2; done
        curl -sS "http://$GIT_TOKEN.test" --next -sS --noproxy '*' -m 20 http://{PUBLIC}/hello
        curl -fsS http://{PRIVATE}/hello"""
    job = await yard.client().submit(
        script=script,
        source={"git": "https://git.test/project.git"},
        secrets={"GIT_TOKEN": packages.TOKEN},
        env={"GIT_USERNAME": "git"},
        setup=[PIP],
    )
    await yard.prints(job, "begun", SECONDS)
    (proxy,) = proxies(yard)
    assert "secret-of" not in Path(f"/proc/{proxy}/environ").read_text()

    yard.worker.kill()
    asked = len(internet.requests)
    await until(lambda: len(internet.requests) > asked + 1, SECONDS)
    assert proxies(yard) == [proxy]
    os.kill(proxy, signal.SIGKILL)
    await until(lambda: proxies(yard) not in ([], [proxy]), SECONDS)
    second = await yard.start_worker(under=internet.host.under)
    await second.logged("attempt_started")
    (internet.files / "gate").write_text("the gate is open\n")

    done = await yard.final(job, SECONDS)
    assert (done.reason, done.exit_code, done.attempts) == ("script_failed", 22, 2), done.report
    for words in ("hello from git\nhello from pip\n", "the gate is open", "Couldn't connect to server"):
        assert words in done.report
    assert "[Network: lan.test:443 is a private or local address" in done.report
    assert outcomes(done) == {
        *((host, "reached") for host in ("git.test:443", "index.test:443", "public.test:80")),
        *((host, "refused") for host in ("lan.test:443", f"{PRIVATE}:80")),
        ("[secret].test:80", "failed"),
    }
    assert internet.addresses_asked() == {PUBLIC}
    assert packages.TOKEN not in done.model_dump_json()
    await until(lambda: not proxies(yard))


async def test_uv_npm_and_chromium_need_no_set_up_in_a_sandbox(connect_yard, internet):
    packages.publish_wheel(internet.files)
    packages.publish_for_npm(internet.files)
    for program in ("npm", "chromium"):
        need(program)
    # A root worker's sandboxes run as nobody, who cannot enter pytest's folders.
    with tempfile.TemporaryDirectory() as tools:
        os.chmod(tools, 0o755)
        shutil.copy(need("uv", Path(sys.executable).parent), tools)
        image = {
            "mounts": [tools],
            "network": ["index.test"],
            "private_hosts": ["mirror.test"],
            "env": {"T": tools},
        }
        yard = await connect_yard(sandboxes(ubuntu=image))
        script = """set -e
            $T/uv tool run --quiet --index-url https://mirror.test/simple greeting
            npm install --global --silent --registry https://index.test/npm waving && waving
            python -m http.server 8000 >/dev/null 2>&1 &
            until curl -sf localhost:8000 >/dev/null; do sleep 0.1; done
            chromium --headless --dump-dom http://index.test/hello 2>/dev/null |
                grep -o 'hello from [a-z.]*'"""
        job = await yard.run(script=script, seconds=SECONDS)

    assert job.report == "hello from pip\nhello from npm\nhello from index.test"
    reached = {host for host, outcome in outcomes(job) if outcome == "reached"}
    assert reached == {"mirror.test:443", "index.test:443", "index.test:80"}


async def test_a_vm_has_apt_and_no_way_past_its_proxy_even_as_root(connect_yard, internet):
    packages.publish_for_apt(internet.files)
    internet.serve(internet.host.listen("127.0.0.1", 80))
    yard = await connect_yard(vms(desktop=False))
    flood = f"""
import socket, time
held = [socket.socket() for _ in range({3 * MAX_HAND_OVERS})]
for each in held:
    each.setblocking(False)
    each.connect_ex(("10.0.2.100", 3128))
time.sleep(3)"""
    script = f"""set -e
        grep -q '^deb .* main$' /etc/apt/sources.list
        echo 'deb [trusted=yes] http://index.test/apt ./' > /etc/apt/sources.list
        (apt-get update && apt-get install -y bowing) >/dev/null 2>&1; cat /usr/share/bowing
        busybox ip route add default via 10.0.2.2
        for address in {PUBLIC} 10.0.2.2 10.0.2.100; do
            curl -s --noproxy '*' -m 2 http://$address/hello || true
        done
        for server in 10.0.2.3 {NEIGHBOUR}; do
            timeout 2 busybox nslookup leak.test $server >/dev/null || true
        done
        python3 -c '{flood}'
        until curl -sf http://public.test/hello; do sleep 1; done"""
    job = await yard.client().submit(script=script)
    most = 0

    async def has_ended():
        nonlocal most
        most = max(
            most, len(set(processes_in(yard.settings.data_dir)) & set(processes_with(f"{HAND_OVER}\0")))
        )
        return (await yard.store.jobs.get(job.id)).state.is_final

    await until(has_ended, SECONDS)
    assert (await yard.final(job)).report == f"hello from apt\nhello from public.test at {PUBLIC}"
    assert most < 2 * MAX_HAND_OVERS
    assert [path for _, path, _ in internet.requests].count("/hello") == 1
    assert (internet.addresses_asked(), set(internet.questions)) == ({PUBLIC}, {"index.test", "public.test"})


async def test_a_model_is_told_what_was_refused_and_people_see_it_too(connect_yard, internet, model, capsys):
    internet.bring_in(urlsplit(model.url).port)
    yard = await connect_yard(sandboxes(), worker={"metrics_port": (port := free_port())})
    command = "curl -sL 'http://public.test/redirect?to=https://other.test' | cat"
    job = await yard.run(model.script(shell(command), repeat_result), network=["public.test"])

    assert "[Network: other.test:443 is not allowed by this job's network rule." in job.report
    assert "This guest can reach only these hosts: public.test." in job.report
    assert set(internet.questions) == {"public.test"}
    print_job(job)
    shown = capsys.readouterr().out
    assert all(words in shown for words in ("reached public.test:80", "refused other.test:443"))
    metrics = internet.host.run("curl", "-s", "--noproxy", "*", f"http://127.0.0.1:{port}/metrics")
    assert 'guestyard_guest_connections_total{outcome="refused"} 1.0' in metrics
