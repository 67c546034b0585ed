import threading
from functools import partial

import pytest

from seqwright.ops import parallel_for

LONG = 1e9  # nanoseconds


@pytest.fixture(params=["openmp", "pool"], autouse=True)
def backend(request, monkeypatch):
    if request.param == "pool":
        monkeypatch.setattr(parallel_for, "_openmp_parallel", lambda: None)


def test_jobs_run_side_by_side_and_results_keep_their_order(on_threads):
    barrier = threading.Barrier(3, timeout=20)

    def job(index):
        barrier.wait()
        return index

    assert on_threads(3, parallel_for.map_jobs, [partial(job, index) for index in range(6)], LONG) == list(range(6))


@pytest.mark.parametrize(("count", "nanoseconds"), [(1, LONG), (3, 10)])
def test_one_thread_or_little_work_stays_with_the_caller(on_threads, count, nanoseconds):
    assert set(on_threads(count, parallel_for.map_jobs, [threading.get_ident] * 4, nanoseconds)) == {
        threading.get_ident()
    }


def test_ranges_cover_everything_once(on_threads):
    seen = []
    on_threads(3, parallel_for.for_ranges, lambda start, stop: seen.extend(range(start, stop)), 10, LONG)
    assert sorted(seen) == list(range(10))


def test_a_job_hands_nothing_on(on_threads):
    assert on_threads(3, parallel_for.map_jobs, [partial(parallel_for.thread_count, LONG)] * 3, LONG) == [1] * 3
    assert on_threads(3, parallel_for.thread_count, LONG) == 3


def test_an_error_reaches_the_caller(on_threads):
    with pytest.raises(ZeroDivisionError):
        on_threads(2, parallel_for.map_jobs, [lambda: 1, lambda: 1 / 0], LONG)
