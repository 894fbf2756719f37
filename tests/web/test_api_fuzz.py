"""Schemathesis makes requests from the OpenAPI document, and none may meet a fault."""

import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance
from support.projects import PERIOD, REPORT
from support.servers import LOOPBACK

# Made-up names would nearly all end at a 404.
REAL = {"report": REPORT, "period": PERIOD, "recipient": "bob", "who": "ann"}


def test_no_generated_request_meets_a_fault(api):
    api.project.run(REPORT, period=PERIOD)
    token = api.token("admin", "the-fuzzer")
    schema = schemathesis.openapi.from_dict(
        api.request("GET", "/v1/openapi.json", token=token).json
    )
    statuses = set()

    @settings(max_examples=8, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(data=st.data())
    def fuzz(operation, data):
        case = data.draw(operation.as_strategy())
        if "report" in (case.path_parameters or {}):
            case.path_parameters["report"] = REPORT
        for part in (case.query, case.body):
            if isinstance(part, dict) and data.draw(st.booleans()):
                part.update({key: REAL[key] for key in part.keys() & REAL.keys()})
        response = case.call_and_validate(
            base_url=f"http://{LOOPBACK}:{api.port}",
            headers={"Authorization": f"Bearer {token}"},
            checks=[not_a_server_error, response_schema_conformance],
        )
        statuses.add(response.status_code)

    for operation in schema.get_all_operations():
        fuzz(operation.ok())
    assert {200, 202, 400} <= statuses
    assert statuses.isdisjoint({401, 403, 429})
