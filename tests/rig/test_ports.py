from tests.rig.basics import free_port, own_ports


def test_a_process_that_starts_from_the_same_block_of_ports_gets_another():
    ours, theirs = own_ports(), own_ports.__wrapped__()
    assert free_port() in ours
    assert set(ours).isdisjoint(theirs)
