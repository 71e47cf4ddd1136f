import os
import shutil

import numpy as np
import pyarrow as pa
import pytest

from dubio.feedback.ledger.ledger import Ledger
from tests.feedback.ledgers import label_rows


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
    assert [one["transaction_id"] for one in dossier["on_the_card"]] == nearest.transaction_id.tolist()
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
