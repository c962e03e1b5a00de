"""FedExP (Jhunjhunwala et al., 2023): the more clients disagree, the longer the server's step."""

from dataclasses import replace

import tensorflow as tf

import fedsuite as fs
from fedsuite.learning import Algorithm, Client, ClientOutput, PassResult, Server, vectors


def fed_exp(client_optimizer: fs.learning.optimizers.Optimizer, epsilon: float = 1e-3) -> Algorithm:
    """Steps by `mean(d) * max(1, mean(|d|²) / (2 |mean(d)|² + 2 epsilon))`."""
    mean = fs.learning.aggregators.UnweightedMeanFactory()
    base = fs.learning.fed_avg(client_optimizer, None, mean)

    def finish(client: Client, trained: PassResult) -> ClientOutput:
        output = base.finish(client, trained)
        d = output.messages["update"]
        return output._replace(messages={"update": d, "square": [vectors.norm(d) ** 2]})

    def update(server: Server, means: dict[str, vectors.Vector]) -> Server:
        d, (square,) = means["update"], means["square"]
        rate = tf.maximum(1.0, square / (2 * (vectors.norm(d) ** 2 + epsilon)))
        return base.update(server, {"update": vectors.scale(d, rate)}).reporting(server_rate=rate)

    both = {"update": mean, "square": mean}
    return replace(base, finish=finish, update=update, aggregators=both, row_sparse=False)


if __name__ == "__main__":
    spec = fs.baselines.ClientSpec(num_epochs=1, batch_size=20)
    task = fs.tasks.create_character_recognition_task(spec, model_id="2nn", use_synthetic_data=True)
    process = fs.learning.build_process(task.model_fn, fed_exp(fs.learning.optimizers.build_sgdm()))
    state = process.initialize()
    for _ in range(20):
        state, metrics = process.next(state, task.datasets.sample_train_clients(10))
        work = metrics["client_work"]
        print(f"loss {work['train']['loss']:.3f}, server rate {work['server_rate']:.2f}")
