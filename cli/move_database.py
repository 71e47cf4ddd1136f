"""`dubio move-database`"""

from .options import LOCAL, Json, Servers
from .output import report


def move_database(*, servers: Servers = LOCAL, as_json: Json = False) -> None:
    """Copy the home's SQLite file, whole, to the empty PostgreSQL database in --database.

    Stop the services first. Afterwards they refuse the file, which stays as a copy until you delete it.

    Example: `dubio move-database --database postgresql://dubio@db/dubio`
    """
    from ..feedback.review.db.database import sqlite_file
    from ..feedback.review.db.move import move_to_postgresql

    rows, file = move_to_postgresql(servers), sqlite_file(servers)
    sentence = (
        f"Moved and checked {sum(rows.values()):,} rows, with {rows['cases']:,} cases. "
        f"Start the services with this --database, and delete {file} once they work."
    )
    report({"rows": rows, "file": str(file)}, sentence, as_json)
