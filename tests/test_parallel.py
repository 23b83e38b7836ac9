import functools
import multiprocessing
import threading

import pytest

from leanline.parallel import run_all, worker_count


def squares(count):
    return run_all(functools.partial(pow, i, 2) for i in range(count))


def meet():
    """Ends only if two jobs run at once."""
    return sorted(run_all([threading.Barrier(2, timeout=60).wait] * 2))


def test_jobs_may_run_jobs_of_their_own():
    found = run_all(functools.partial(squares, count) for count in range(20))
    assert found == [[i * i for i in range(count)] for count in range(20)]


def test_an_error_is_raised_once_every_job_has_ended():
    done = []
    with pytest.raises(IndexError):
        run_all([[].pop, *(functools.partial(done.append, i) for i in range(9))])
    assert sorted(done) == list(range(9))


@pytest.mark.skipif(worker_count() < 2, reason="needs two cores")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_has_helpers_of_its_own():
    assert meet() == [0, 1]
    child = multiprocessing.get_context("fork").Process(target=meet)
    child.start()
    child.join()
    assert child.exitcode == 0
