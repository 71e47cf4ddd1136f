import re
from dataclasses import replace
from html.parser import HTMLParser

import pytest
from rich.console import Console

from dubio.errors import InputError
from dubio.offline.evaluation import evaluate
from dubio.offline.report.evaluation import tables, write_report
from tests.offline.outcomes import BY_ENTROPY, outcomes_of, typical_outcomes

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")

MARKUP = "<script>$x^$ [/b]"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.source, self.tags, self.links, self.texts = path.read_text(encoding="utf-8"), [], [], []
        self.feed(self.source)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.texts.append(data.strip())


@pytest.fixture(scope="module")
def evaluation():
    outcomes = typical_outcomes()
    return evaluate(replace(outcomes, methods={**outcomes.methods, MARKUP: outcomes.probability}), BY_ENTROPY)


@pytest.fixture(scope="module")
def page(evaluation, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report") / "new"
    return Page(write_report(evaluation, folder, title="<i>March</i>", facts={"<u>File": "<img src=x>"}))


def test_the_page_shows_the_figures_and_every_chart(evaluation, page):
    assert f"{evaluation.measures['average_precision']:.3f}" in page.texts
    assert page.tags.count("svg") == 8
    assert len(page.source) < 1_000_000


def test_the_page_and_the_terminal_lead_with_the_cost_by_action(evaluation, page):
    wrong = evaluation.model.wrong
    frauds, genuine = (wrong & evaluation.model.is_fraud).sum(), (wrong & ~evaluation.model.is_fraud).sum()
    cost = f"{frauds * 25_015 + genuine * 2_505:,}"
    assert page.texts[page.texts.index("Cost by action") + 1] == cost
    first = tables(evaluation)[0]
    assert "entropy above 0.4 bits" in first.title
    assert first.header[1:] == ("By action", "If reviewed payments can be held")
    assert first.rows[0][:2] == ("Cost", cost)


def test_markup_in_titles_facts_and_names_shows_as_text(page):
    assert {"<i>March</i>", "<u>File", "<img src=x>", MARKUP} <= set(page.texts)
    assert not {"i", "u", "img", "script"} & set(page.tags)


def test_nothing_is_loaded_from_elsewhere(page):
    assert all(link.startswith("#") for link in page.links)
    assert not re.search(r"://|@import|url\((?!#)", page.source)


@pytest.mark.parametrize(
    ("is_fraud", "probability"),
    [([0, 0], [0, 0.01]), ([1, 1], [0.2, 1]), ([0, 1], [0, 1]), ([], [])],
    ids=["no frauds", "only frauds", "no errors", "no rows"],
)
def test_what_cannot_be_measured_still_gives_a_page(is_fraud, probability, tmp_path):
    evaluation = evaluate(replace(outcomes_of(is_fraud, probability), methods={}), BY_ENTROPY)
    page = Page(write_report(evaluation, tmp_path, title="Sparse", facts={}))
    assert "n/a" in page.texts
    assert not re.search(r"\b(nan|None)\b", page.source)


def test_a_file_in_place_of_the_folder_is_explained(tmp_path):
    (tmp_path / "taken").touch()
    evaluation = evaluate(replace(outcomes_of([], []), methods={}), BY_ENTROPY)
    with pytest.raises(InputError, match="Cannot write"):
        write_report(evaluation, tmp_path / "taken", title="", facts={})


def test_tables_fit_80_columns_with_every_figure_whole(evaluation):
    console = Console(width=80, color_system=None)
    for table in tables(evaluation):
        with console.capture() as capture:
            console.print(table)
        assert max(map(len, capture.get().splitlines())) <= 80
        assert all(figure in capture.get() for row in table.rows for figure in row[1:])
