"""The registry's log and bundles, as the console shows them."""

from msgspec.structs import asdict

from ....clock import DAY
from ....errors import InputError
from ....models.storage import manifest_hash
from ...retraining.registry import Record, Registry
from ..errors import MissingError
from . import model_views as views


def events_of(record: Record) -> list[views.ModelEvent]:
    """The latest first."""
    serving = next((event for event in reversed(record.changes) if event.version), None)
    return [
        views.ModelEvent.model_validate(asdict(event) | {"number": number, "is_serving": event is serving})
        for number, event in enumerate(record.events, 1)
    ][::-1]


def versions_of(record: Record) -> dict[str, views.ModelVersion]:
    """The latest first."""
    states: dict[str | None, views.State] = {
        **dict.fromkeys(record.withdrawn, "withdrawn"),
        **dict.fromkeys(record.succession, "earlier"),
        record.champion: "serving",
    }
    found: dict[str, views.ModelVersion] = {}
    for event in record.events:
        if event.version and event.version not in found:
            known = {"state": states.get(event.version, "waiting"), "since": event.time}
            found[event.version] = views.ModelVersion.model_validate(asdict(event) | known)
    return dict(reversed(found.items()))


def version_of(record: Record, version: str) -> views.ModelVersion:
    if not (found := versions_of(record).get(version)):
        raise MissingError("There is no such model.")
    return found


def model_of(registry: Registry, record: Record, version: str) -> views.Model:
    known, design, fault = version_of(record, version), None, None
    try:
        design = _design(registry, version)
    except InputError as error:
        fault = str(error) if version in registry.stored() else "Its files have been deleted."
    events = events_of(record)
    own = _events_that_ended(record, version)
    return views.Model(
        **vars(known),
        design=design,
        fault=fault,
        events=[event for event in events if event.version == version or event.number in own],
    )


def _events_that_ended(record: Record, version: str) -> set[int]:
    """The numbers of the promotions and rollbacks by which another version took over from this one."""
    numbers, serving = set(), None
    for number, event in enumerate(record.events, 1):
        if event.kind in ("promoted", "rolled-back"):
            if serving == version:
                numbers.add(number)
            serving = event.version
    return numbers


def _design(registry: Registry, version: str) -> views.Design:
    bundle = registry.load(version)
    contract, keys = bundle.contract, bundle.contract.roles.keys
    return views.Design(
        training=views.Training.model_validate(bundle.origin),
        currency=contract.currency,
        label_delay_days=contract.label_delay / DAY,
        members=bundle.model.members,
        passes=bundle.model.passes,
        has_student=bool(bundle.distilled),
        has_few_shot_learner=bool(bundle.learner),
        numeric=list(contract.schema.numeric),
        categorical=[name for name in contract.schema.categorical if name not in keys],
        entities=list(keys),
        derived=list(contract.derived),
        ignored=list(contract.roles.ignore),
        sha256=manifest_hash(registry.folder / version),
    )
