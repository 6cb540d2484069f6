"""Whole jobs, from HTTP through proxmoxer and the stand-in to a real guest agent."""


async def test_a_job_runs_in_a_clone_that_is_then_deleted(each_pve, deploy):
    yard = await deploy(instances={"pve": each_pve.instance()}).serve()
    job = await yard.run(script="echo 'café €'; exit 3")
    assert (job.state, job.exit_code) == ("failed", 3)
    assert "café €" in job.report
    await yard.settles()
    assert each_pve.deleted == each_pve.cloned != []
    assert list(each_pve.vms) == [each_pve.template.vmid]
