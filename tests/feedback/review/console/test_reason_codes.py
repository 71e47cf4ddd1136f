from collections import Counter


def test_the_stored_codes_are_the_strongest_groups_of_the_explanation(app, ledger):
    explainer, by_score = (
        app.state.explainer,
        ledger[(ledger.route == "declined") | (ledger.reason == "uncertain")],
    )
    rows = by_score[by_score.reason != "unfamiliar"].sample(15, random_state=0)
    for payment in explainer.archive.payments(rows.transaction_id.tolist()).values():
        groups = Counter()
        for push in explainer.examine(payment).pushes:
            groups[push.code] += push.log_odds
        assert payment.reason_codes == [code for code, log_odds in groups.most_common(3) if log_odds >= 0.2]
    assert rows.reason_codes.map(tuple).nunique() > 3
