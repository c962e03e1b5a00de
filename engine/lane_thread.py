"""A lane's thread, and how many cores each of its operations may use."""

import concurrent.futures
import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context

from ..datasets import untuned_options
from . import kernels


class LaneThread:
    """Runs one function at a time, in the background."""

    def __init__(self) -> None:
        self._thread = concurrent.futures.ThreadPoolExecutor(1, "fedsuite-lane")
        self._limited_to = functools.cache(_Limited)
        self._options = _call_options()

    def submit(self, work: Callable[[], Any], cores: int) -> concurrent.futures.Future[Any]:
        """Unless the process has chosen its threads, each operation of `work` gets `cores`."""

        def run() -> Any:
            context.context().function_call_options = self._options  # They are per thread.
            return work()

        if tf.config.threading.get_intra_op_parallelism_threads():
            return self._thread.submit(run)
        return self._thread.submit(self._limited_to(cores), run)


class _Limited:
    """Calls a function on a thread whose operations are each split over at most `cores` threads.

    By default all lanes split every operation over all cores, and mostly wait for each other. Only
    `tf.data` offers a limit that is not process-wide, so the call is made from inside its `map`.
    """

    def __init__(self, cores: int) -> None:
        # The iterator must not refer to `self`, or its thread would never be released.
        self._slot = slot = []

        def call() -> bool:
            work, outcome = slot.pop()
            try:
                outcome.set_result(work())
            except BaseException as error:  # TensorFlow would change its type.
                outcome.set_exception(error)
            return True

        options = untuned_options()  # Also keeps it from calling ahead.
        options.threading.max_intra_op_parallelism = cores
        options.threading.private_threadpool_size = 1
        turn = tf.autograph.experimental.do_not_convert(
            lambda _: tf.numpy_function(call, [], tf.bool)
        )
        turns = tf.data.Dataset.from_tensors(0).repeat().map(turn).with_options(options)
        self._turns = iter(turns)

    def __call__(self, work: Callable[[], Any]) -> Any:
        outcome: concurrent.futures.Future[Any] = concurrent.futures.Future()
        self._slot.append((work, outcome))
        next(self._turns)
        return outcome.result()


def _call_options() -> Any:
    """A lane's options for Grappler, which would take a second and gain nothing.

    Its memory optimizer is always off: that rewrites large sums to use named scratch variables,
    which concurrent calls would share.
    """
    config = context.context().config
    rewrites = config.graph_options.rewrite_options
    rewrites.memory_optimization = rewrites.NO_MEM_OPT
    rewrites.disable_meta_optimizer |= kernels.enabled()
    return context.FunctionCallOptions(config_proto=config)
