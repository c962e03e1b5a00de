"""Defaults and checks that the builders share."""

from ..aggregators import Aggregator, MeanFactory, UnweightedMeanFactory


def weighted(aggregator: Aggregator | None) -> Aggregator:
    if aggregator is not None and not _checked(aggregator).weighted:
        raise TypeError(
            "This aggregator ignores the clients' weights: use the unweighted form of the "
            "algorithm, such as `build_unweighted_fed_avg`."
        )
    return aggregator or MeanFactory()


def unweighted(aggregator: Aggregator | None) -> Aggregator:
    if aggregator is not None and _checked(aggregator).weighted:
        raise TypeError(
            "This aggregator weights the clients: use the weighted form of the algorithm, such as "
            "`build_weighted_fed_avg`, or build it on `UnweightedMeanFactory()`."
        )
    return aggregator or UnweightedMeanFactory()


def _checked(aggregator: object) -> Aggregator:
    if not isinstance(aggregator, Aggregator):
        raise TypeError(f"Expected an aggregator such as `MeanFactory()`, found {aggregator!r}.")
    return aggregator
