"""The tables of `dubio inspect`."""

from ...models.metrics.formats import percent, whole
from ...stream.redaction.escaping import displayed
from ..inspection import Inspection
from .table import Table


def inspection_tables(found: Inspection) -> list[Table]:
    facts = [
        ("Rows", whole(found.rows)),
        ("From", found.first_time),
        ("To", found.last_time),
        ("Labelled", whole(found.labelled)),
        ("Frauds", whole(found.frauds)),
        ("Fraud rate", percent(found.fraud_rate)),
        *((f"Amount, {name}", f"{amount:,.2f}") for name, amount in found.amounts.items()),
        ("Currency", displayed(", ".join(found.currencies)) or "none in the file"),
        *([("Converted from", displayed(", ".join(found.converted_from)))] if found.converted_from else []),
        ("Cards", whole(found.cards)),
        ("Merchants", whole(found.merchants)),
    ]
    roles = [(role.replace("_", " "), displayed(name)) for role, name in found.roles.items()]
    features = [
        (
            displayed(one.name),
            "age in days" if one.name in found.ages else one.type,
            percent(one.missing),
            whole(one.distinct),
        )
        for one in found.features
    ]
    left_out = [(displayed(name), reason) for name, reason in found.left_out.items()]
    tables = [
        Table("History", ("Measure", "Value"), facts),
        Table("Roles", ("Role", "Column"), roles),
        Table("Features", ("Column", "Type", "Missing", "Distinct"), features),
        Table("Left out", ("Column", "Why"), left_out),
    ]
    return [table for table in tables if table.rows]
