import pytest
from sqlalchemy import select

from dubio.clock import DAY, HOUR, MINUTE
from dubio.errors import InputError
from dubio.feedback.review import claims
from dubio.feedback.review.auth import accounts, credentials, passwords, throttle
from dubio.feedback.review.db.tables import metadata
from dubio.feedback.review.errors import ConflictError, ForbiddenError, ThrottledError

PASSWORD = "correct horse battery"


@pytest.fixture
def session(office, ana):
    return passwords.accept(office, office.do(accounts.invite, "test", ana), "", PASSWORD)


def is_valid(office, session):
    return office.do(credentials.check, "session", session) is not None


def test_the_first_admins_link_works_once_and_only_the_latest(office):
    earlier, link = office.do(accounts.invite_first_admin), office.do(accounts.invite_first_admin)
    with pytest.raises(InputError, match="12 to 256"):
        passwords.accept(office, link, "Zoë", "short")
    assert is_valid(office, passwords.accept(office, link, " Zoë ", PASSWORD))
    for spent in (earlier, link):
        with pytest.raises(ForbiddenError):
            passwords.accept(office, spent, "other", PASSWORD)
    assert office.do(accounts.named, "ZOE\u0308").role == "admin"
    assert office.do(accounts.invite_first_admin) is None


def test_no_secret_is_stored(office, session):
    with pytest.raises(ForbiddenError):
        passwords.sign_in(office, PASSWORD, "ana", "here")  # in each other's fields
    with office.reading() as turn:
        stored = str([turn.sql.execute(select(table)).all() for table in metadata.sorted_tables])
    assert "$argon2id$" in stored
    assert PASSWORD not in stored
    assert session not in stored


def test_guesses_are_throttled_without_locking_the_owner_out(office, session):
    for _ in range(5):
        with pytest.raises(ForbiddenError):
            passwords.sign_in(office, "Ana", "a guess", "there")
    with pytest.raises(ThrottledError, match="15 min"):
        passwords.sign_in(office, "ana", PASSWORD, "there")
    assert is_valid(office, passwords.sign_in(office, "ana", PASSWORD, "here"))
    office.time += throttle.WINDOW
    assert is_valid(office, passwords.sign_in(office, "ana", PASSWORD, "there"))


@pytest.mark.parametrize(("name", "address", "most"), [("ana", "{}", 20), ("{}", "there", 50)])
def test_guesses_that_are_spread_out_are_throttled_too(office, name, address, most):
    for n in range(most):
        office.do(throttle.admit, name.format(n), address.format(n))
    with pytest.raises(ThrottledError):
        office.do(throttle.admit, name.format(most), address.format(most))


def test_a_session_ends_when_idle_and_after_twelve_hours(office, ana, session):
    idle = office.do(credentials.issue, "session", ana.id)
    for _ in range(12):
        office.time += HOUR - MINUTE
        office.do(credentials.touch, office.do(credentials.check, "session", session))
    assert not is_valid(office, idle)
    office.time += 12 * MINUTE
    assert not is_valid(office, session)


def test_a_new_password_ends_the_other_sessions(office, ana, session):
    with pytest.raises(ForbiddenError):
        passwords.change(office, ana, "not the old one", "a new password", "here")
    assert is_valid(office, passwords.change(office, ana, PASSWORD, "a new password", "here"))
    assert not is_valid(office, session)


def test_a_disabled_account_opens_nothing(office, ana, session):
    token = office.do(credentials.issue, "token", ana.id)
    office.do(accounts.set_disabled, "boss", ana, True)
    assert not is_valid(office, session)
    assert not office.do(credentials.check, "token", token)
    with pytest.raises(ForbiddenError):
        passwords.sign_in(office, "ana", PASSWORD, "here")
    with pytest.raises(ConflictError, match="enable it first"):
        office.do(accounts.invite, "boss", office.do(accounts.get, ana.id))


def test_a_clock_that_was_ahead_for_a_moment_deletes_no_token(office, ana):
    token = office.do(credentials.issue, "token", ana.id)
    office.time += 1000 * DAY
    office.do(credentials.issue, "session", ana.id)
    assert office.do(credentials.check, "token", token) is None
    office.time -= 1000 * DAY
    assert office.do(credentials.check, "token", token).account_id == ana.id


@pytest.mark.parametrize(
    ("name", "alike"),
    [
        ("O'Brien", "o\N{RIGHT SINGLE QUOTATION MARK}brien"),
        ("Jürgen Weiß", "JU\u0308RGEN WEISS"),
        ("राहुल शर्मा", " राहुल शर्मा "),
        ("क्\u200dषमा", "क्षमा"),
    ],
)
def test_a_name_is_kept_as_typed_and_is_taken_however_it_is_spelt(office, name, alike):
    assert office.hire(name).name == office.do(accounts.named, alike).name == name
    with pytest.raises(ConflictError, match="already an account"):
        office.hire(alike)


def test_no_name_hides_characters_or_passes_for_dubios_own(office):
    for name in ("", "(deadline)", "\uff08Dubio)", "=1+1", "a\nb", "a\0", "a\u202eb", "a  b", "a" * 101):
        with pytest.raises(InputError, match="A name has"):
            office.hire(name)


def test_a_reset_also_lifts_the_limit_for_all_addresses_but_only_for_that_name(office, ana):
    for name in ("ana", "ben"):
        for n in range(20):
            office.do(throttle.admit, name, str(n))
    office.do(accounts.invite, "boss", ana)
    office.do(throttle.admit, "ana", "here")
    with pytest.raises(ThrottledError):
        office.do(throttle.admit, "ben", "here")


def test_a_person_who_becomes_a_viewer_frees_their_card(office, ana, ben):
    office.do(claims.claim, ana, case := office.open("t"))
    office.do(accounts.set_role, "boss", ana, "viewer")
    assert office.do(claims.claim, ben, case).claimed_by == "ben"
