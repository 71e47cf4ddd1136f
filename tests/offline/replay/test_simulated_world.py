import numpy as np

from dubio.clock import HOUR
from dubio.offline.replay.simulated_world import Investigators, Queue


def test_the_queue_serves_in_order_and_leaves_the_rest_to_their_deadline():
    queue = Queue(Investigators(capacity=24, delay=HOUR // 2), review_window=2 * HOUR)
    settled, by_verdict = queue.settle(np.zeros(3, dtype=np.int64))
    assert ((settled / HOUR).tolist(), by_verdict.tolist()) == ([0.5, 1.5, 2], [True, True, False])
    assert queue.settle(np.array([HOUR]))[0].tolist() == [2.5 * HOUR]


def test_no_capacity_settles_nothing_and_no_limit_everything():
    arrivals = np.zeros(100, dtype=np.int64)
    assert not Queue(Investigators(capacity=0), HOUR).settle(arrivals)[1].any()
    assert Queue(Investigators(), HOUR).settle(arrivals)[1].all()
