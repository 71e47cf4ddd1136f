"""`dubio topics`"""

from .options import LOCAL, Count, Json, Servers
from .output import report


def topics(
    *,
    partitions: Count | None = None,
    replicas: Count | None = None,
    servers: Servers = LOCAL,
    as_json: Json = False,
) -> None:
    """Make Dubio's topics where they are missing, and list them.

    Example: `dubio topics --partitions 12 --replicas 3`

    Parameters
    ----------
    partitions
        Partitions of each new topic, and so the most scorers that can share the work. 6 unless given.
    replicas
        Copies of each new partition. The broker's default unless given.
    """
    from ..infra.kafka import clients
    from ..infra.kafka.topics import BROKER_DEFAULT, PARTITIONS, Topic, create_topics

    created = create_topics(servers, partitions or PARTITIONS, replicas or BROKER_DEFAULT)
    there = {*created, *clients.cluster(servers).topics}
    names = [name for topic in Topic if (name := topic.named(servers)) in there]
    lines = [f"{name} ({'made' if name in created else 'already there'})" for name in names]
    report({"topics": names, "created": created}, "\n".join(lines), as_json)
