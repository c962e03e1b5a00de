"""A new aggregator: centered clipping (Karimireddy et al., 2021).

It clips each update around the last aggregate `v`: `v += mean(clip(update - v, radius))`.
"""

import tensorflow as tf

import fedsuite as fs
from fedsuite.learning import aggregators, optimizers, vectors


def centered_clipping(radius: float) -> aggregators.Aggregator:
    def init(specs: list[tf.TensorSpec]) -> list[tf.Tensor]:
        return [tf.zeros(spec.shape, spec.dtype) for spec in specs]

    def encode(center: vectors.Vector, client: aggregators.Contribution) -> aggregators.Encoded:
        return aggregators.Encoded(vectors.subtract(client.value, center))

    def decode(
        center: vectors.Vector, received: aggregators.Received, metrics: object
    ) -> aggregators.Decoded:
        center = vectors.add(center, received.value)
        return aggregators.Decoded(value=center, state=center, metrics=metrics)

    inner = aggregators.clipping_factory(radius, aggregators.UnweightedMeanFactory())
    return aggregators.wrap(inner, encode, decode, init=init)


if __name__ == "__main__":
    spec = fs.baselines.ClientSpec(num_epochs=1, batch_size=20)
    task = fs.tasks.create_character_recognition_task(spec, model_id="2nn", use_synthetic_data=True)
    process = fs.learning.build_unweighted_fed_avg(
        task.model_fn, optimizers.build_sgdm(0.1), model_aggregator=centered_clipping(0.5)
    )
    state = process.initialize()
    for _ in range(20):
        state, metrics = process.next(state, task.datasets.sample_train_clients(10))
        print(f"round {state.round_num}: loss {metrics['client_work']['train']['loss']:.3f}")
