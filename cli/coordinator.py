"""`dubio federation coordinator` and `rollback`"""

from typing import Annotated

from cyclopts import Parameter, validators

from ..errors import InputError
from .enrolment import FederationFolder
from .extras import needing_flare
from .options import Count, Json, Seed
from .output import report
from .stopping import stop_signal


def coordinator(
    folder: FederationFolder,
    /,
    *,
    every: str = "1h",
    deadline: str = "30m",
    fraction: float = 1.0,
    least_banks: Count | None = None,
    founding_rounds: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 0,
    seed: Seed = 0,
    listen: str | None = None,
    as_json: Json = False,
) -> None:
    """Play a round whenever enough banks are ready. It resumes where it stopped. Run one.

    Example: `dubio federation coordinator alliance --least-banks 3`

    Parameters
    ----------
    every
        How often to ask who is ready, such as 10m or 1d.
    deadline
        How long a bank may take to train, and again to judge the result. A day's sum waits as long for it.
    fraction
        The share of the ready banks that is asked to train.
    least_banks
        The fewest sound updates that make a round: 2 unless given, and 3 with encryption.
    founding_rounds
        Play a new federation's first so many rounds without a pause, and offer only the last result.
    seed
        Of the sampling.
    listen
        The address to listen on, such as 0.0.0.0 behind a gateway. The federation's --host unless given.
    """
    stop = stop_signal()

    with needing_flare():
        from ..feedback.federation.flare.coordinator import Timetable, coordinate
        from ..feedback.federation.folders import Federation
        from ..feedback.federation.round_log import read_rounds
        from ..feedback.federation.rounds import Rules
        from ..feedback.federation.sealing import LEAST_ENCRYPTED

        federation = Federation(folder)
        usual = LEAST_ENCRYPTED if federation.roster().terms.key else Rules.least_banks
        rules = Rules(
            fraction=fraction, least_banks=least_banks or usual, seed=seed, founding_rounds=founding_rounds
        )
        timetable = Timetable(every=_seconds(every, "--every"), deadline=_seconds(deadline, "--deadline"))
        coordinate(federation, rules, timetable, listen, stop)
    rounds = len(read_rounds(federation.rounds))
    report({"rounds": rounds}, f"Stopped. The next round will be number {rounds + 1}.", as_json)


def rollback(folder: FederationFolder, /, *, as_json: Json = False) -> None:
    """Withdraw the latest result: the next round starts from the one before. Stop the coordinator first.

    Example: `dubio federation rollback alliance`
    """
    from ..feedback.federation.folders import Federation
    from ..feedback.federation.round_log import open_round_log

    (federation := Federation(folder)).roster()
    with open_round_log(federation.rounds) as minutes:
        number = minutes.withdraw()
    start = f"the result of round {number}" if number else "the charter's weights"
    report({"round": number}, f"The next round starts from {start}.", as_json)


def _seconds(text: str, flag: str) -> float:
    from ..offline.reading.times import parse_duration

    if not 0 < (seconds := parse_duration(text) / 1000) <= 366 * 86_400:
        raise InputError(f"{flag} is {text}. Give a time above 0 and up to a year, such as 10m.")
    return seconds
