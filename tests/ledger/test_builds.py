import pytest

from mailcall.ledger import runs, versions


def test_a_version_is_invisible_until_it_is_published(ledger):
    run, version_id = ledger.request()
    build = ledger.claim_build(version_id)
    ledger.fill(build, ["cy", "ann"])
    assert ledger.deliveries(run) == []
    assert ledger.do(runs.get, run.id).version_id is None

    ledger.publish(build)
    assert [delivery.recipient for delivery in ledger.deliveries(run)] == ["cy", "ann"]
    assert ledger.do(versions.get, ledger.do(runs.get, run.id).version_id).number == 1
    ledger.outlive_lease()
    assert ledger.claim_build(version_id) is None


def test_a_lost_build_is_fenced_and_leaves_no_trace(ledger):
    run, version_id = ledger.request()
    lost = ledger.claim_build(version_id)
    ledger.fill(lost, ["ann", "bob"])
    assert ledger.claim_build(version_id) is None

    ledger.outlive_lease()
    heir = ledger.claim_build(version_id)
    ledger.fill(heir, ["bob", "cy"])
    with pytest.raises(versions.BuildLostError):
        ledger.fill(lost, ["dee"])
    with pytest.raises(versions.BuildLostError):
        ledger.publish(lost)
    with pytest.raises(versions.BuildLostError):
        ledger.do(versions.fail, lost, "too late")
    ledger.publish(heir)
    assert [delivery.recipient for delivery in ledger.deliveries(run)] == ["bob", "cy"]


def test_a_failed_build_can_be_asked_for_again(ledger):
    run, version_id = ledger.request()
    ledger.do(versions.fail, ledger.claim_build(version_id), "no such table")
    assert ledger.phase(run) == "failed"
    again, _ = ledger.open_run()
    assert (again.id, ledger.phase(run)) == (run.id, "open")
