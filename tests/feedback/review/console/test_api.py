import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

from dubio.feedback.ledger.ledger import Ledger
from dubio.feedback.review.auth import credentials
from tests.feedback.ledgers import label_rows
from tests.feedback.review.console.browsing import served


def test_a_case_tool_works_the_queue(office, ana, ben, tool_of):
    tool, other = tool_of(ana), tool_of(ben)
    office.open("small", amount=1), office.open("large", amount=999)
    assert [case["transaction_id"] for case in tool.get("/queue").json()["cases"]] == ["large", "small"]
    assert tool.post("/next").json().items() >= {"id": 2, "claimed_by": "ana"}.items()
    assert other.post("/cases/2/claim").json() == {"detail": "ana is working this card."}

    verdict = tool.post("/cases/2/verdict", json={"is_fraud": True, "fraud_type": "stolen-card"}).json()
    assert other.post("/cases/2/verdict", json={"is_fraud": False}).status_code == 409
    assert (
        other.post("/cases/2/verdict", json={"is_fraud": False, "corrects": verdict["id"]}).status_code == 200
    )
    (settled,) = tool.get("/settled").json()["cases"]
    assert (settled["outcome"], settled["verdict"]["kind"]) == ("declined", "correction")

    assert tool.post("/cases/1/skip").status_code == 204
    assert tool.post("/next").json() is None
    assert "/api/v1/cases/{case_id}/verdict" in tool.get("/openapi.json").json()["paths"]


def test_the_queue_comes_in_pages(office, ana, tool_of):
    for n in range(51):
        office.open(str(n))
    pages = [tool_of(ana).get("/queue", params={"page": page}).json() for page in (1, 2)]
    assert [(len(page["cases"]), page["has_more"]) for page in pages] == [(50, True), (1, False)]


def test_a_dossier_tells_what_the_ledger_holds(ana, tool_of, ledger, bundle):
    tool, row = tool_of(ana), ledger.loc[ledger.fraud_probability.idxmax()]
    dossier = tool.get("/transactions", params={"id": row.transaction_id}).json()
    votes = np.array([member["passes"] for member in dossier["members"]])
    assert votes.shape == (2, 4)
    assert votes.mean() == pytest.approx(row.fraud_probability, abs=1e-5)
    assert dossier["pushes"][0]["log_odds"] > 0

    own = ledger[ledger.card_id == row.card_id]
    nearest = own.loc[(own.timestamp - row.timestamp).abs().nsmallest(12).index].sort_index(ascending=False)
    assert [one["transaction_id"] for one in dossier["on_the_card"]][:12] == nearest.transaction_id.tolist()
    assert [one["is_fraud"] for one in dossier["similar"]].count(True) >= 4
    assert row.transaction_id not in [one["payment"]["transaction_id"] for one in dossier["similar"]]

    foreign = tool.get("/transactions", params={"id": ledger.transaction_id.iloc[-1]}).json()
    assert f"is in JPY, and no rate converts it to {bundle.contract.currency}" in foreign["why"]


def test_a_score_that_the_model_did_not_give_is_shown_up(office, ana, tool_of, ledger, decided, bundle):
    forged = decided[-1:].to_pydict() | {"transaction_id": ["forged"], "fraud_probability": [0.777]}
    Ledger(office.settings.ledger).scored.append(pa.table(forged, decided.schema), {}, 0)
    assert tool_of(ana).get("/transactions?id=forged").json()["recomputed"]["agrees"] is False


def test_a_payment_is_told_of_without_its_model(app, office, ana, tool_of, ledger, bundle):
    shutil.rmtree(office.settings.registry / bundle.version)
    app.state.explainer._bundle.cache_clear()
    dossier = tool_of(ana).get("/transactions", params={"id": ledger.transaction_id.iloc[-2]}).json()
    assert (dossier["recomputed"], dossier["payment"]["model_version"]) == (None, bundle.version)


def test_the_overview_counts_the_last_30_days(ana, tool_of, ledger, bundle):
    overview = tool_of(ana).get("/overview").json()
    recent = ledger[ledger.timestamp >= ledger.timestamp.max() - np.timedelta64(30, "D")].route.value_counts()
    assert {
        route: sum(day[route] for day in overview["traffic"]) for route in recent.index
    } == recent.to_dict()
    assert overview["label_delay"]["chargeback"]["median_seen"] == pytest.approx(2)
    assert overview["champion"] == overview["models"][0]["version"] == bundle.version


def test_a_case_is_explained_by_its_own_scoring_and_opens_without_the_ledger(
    office, ana, tool_of, ledger, decided
):
    again = decided[-1:].to_pydict() | {"decided_at": [office.time]}
    Ledger(office.settings.ledger).scored.append(pa.table(again, decided.schema), {}, 0)
    office.open(ledger.transaction_id.iloc[-1])
    assert tool_of(ana).get("/cases/1").json()["payment"]["entry"] == len(ledger)
    Ledger(office.settings.ledger).labels.append(label_rows("other", 1), {}, 0)
    max((office.settings.ledger / "labels").glob("*/*.parquet"), key=os.path.getmtime).write_text("damaged")
    assert tool_of(ana).get("/cases/1").json()["payment"] is None


def test_what_is_misspelt_is_refused(office, ana, tool_of):
    tool, case = tool_of(ana), office.open("t")
    answer = tool.post(f"/cases/{case}/verdict", json={"is_fraud": True, "fraudtype": "stolen-card"})
    assert (answer.status_code, answer.json()["detail"][0]["loc"]) == (422, ["body", "fraudtype"])
    assert "least_amount" in tool.post("/next?least_amout=500").json()["detail"]
    assert tool.post("/next?reason=uncertian").status_code == 422
    assert tool.get("/queue").json()["cases"][0]["claimed_by"] is None


def test_a_client_generated_from_the_description_settles_a_case(app, office, ana, tmp_path, monkeypatch):
    case, description = office.open("t"), app.openapi()
    assert all("403" in one["responses"] for path in description["paths"].values() for one in path.values())
    assert "resembles-fraud" in json.dumps(
        description["components"]["schemas"]["Case"]["properties"]["reason"]
    )
    (tmp_path / "openapi.json").write_text(json.dumps(description))
    (tmp_path / "config.json").write_text('{"post_hooks": []}')
    options = "--path=openapi.json --config=config.json --meta=none --output-path=generated --fail-on-warning"
    subprocess.run(
        [sys.executable, "-m", "openapi_python_client", "generate", *options.split()],
        cwd=tmp_path,
        check=True,
    )
    monkeypatch.syspath_prepend(tmp_path)
    from generated import AuthenticatedClient, models
    from generated.api.default import claim_next_case, get_case, give_verdict

    with (
        served(app) as url,
        AuthenticatedClient(url, office.do(credentials.issue, "token", ana.id)) as client,
    ):
        assert claim_next_case.sync(client=client).id == case
        give_verdict.sync(case, client=client, body=models.Finding(is_fraud=True))
        assert get_case.sync(case, client=client).case.outcome == "declined"
    assert [one["route"] for one in office.waiting("decisions")] == ["declined"]
