"""Event files, as TensorBoard's own reader sees them."""

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def loaded(folder):
    return EventAccumulator(str(folder)).Reload()


def scalars(folder):
    """`{tag: [(step, value), ...]}`."""
    events = loaded(folder)
    return {
        tag: [(e.step, e.value) for e in events.Scalars(tag)] for tag in events.Tags()["scalars"]
    }
