import itertools
import logging
import math
import random
import types

import keras
import pytest
import tensorflow as tf
from tensorflow.core.protobuf.tpu.tpu_embedding_configuration_pb2 import TPUEmbeddingConfiguration

from fedsuite import mesh

stock = tf.tpu.experimental.embedding
WORDS, TAGS = mesh.TableConfig("words", 100, 8), mesh.TableConfig("tags", 3, 4)
FEATURES = [
    mesh.FeatureConfig("title", WORDS, (5,)),
    mesh.FeatureConfig("tags", TAGS),
    mesh.FeatureConfig("author", WORDS),
]


def create(features=FEATURES, optimizer=None, **options):
    options = {"batch_size_per_core": 16, "num_hosts": 4, "num_cores": 32, **options}
    return mesh.create_tpu_embedding_configuration(features, optimizer, **options)


def stock_optimizer(ours):
    shared = {
        "learning_rate": ours.learning_rate,
        "use_gradient_accumulation": ours.use_gradient_accumulation,
        "low_dimensional_packing_status": 0,  # its default of False is no longer a valid enum
    }
    if ours.name != "adam":
        return {"sgd": stock.SGD, "adagrad": stock.Adagrad}[ours.name](**shared)
    moments = {"beta_1": ours.beta_1, "beta_2": ours.beta_2, "epsilon": ours.epsilon}
    return stock.Adam(**shared, **moments, lazy_adam=ours.lazy, sum_inside_sqrt=False)


def stock_configuration(features, optimizer, batch_size, hosts, cores, pipelined):
    """TensorFlow's builder, with a stub where it would ask a TPU for the mesh."""
    tables = {
        table: stock.TableConfig(
            table.vocabulary_size,
            table.dimension,
            optimizer=stock_optimizer(table.optimizer or optimizer),
            name=table.name,
        )
        for table in (feature.table for feature in features)
    }
    builder = stock.TPUEmbedding(
        [stock.FeatureConfig(tables[feature.table], name=feature.name) for feature in features],
        optimizer=None,
        pipeline_execution_with_tensor_core=pipelined,
    )
    builder._strategy = types.SimpleNamespace(
        num_replicas_in_sync=cores, extended=types.SimpleNamespace(num_hosts=hosts)
    )
    builder._dynamic_learning_rates = []
    builder._output_shapes = [tf.TensorShape([batch_size, *feature.shape]) for feature in features]
    return builder._create_config_proto()


def test_generated_configurations_equal_tensorflows():
    rng = random.Random(0)

    def optimizer():
        lazy = rng.random() < 0.5
        return mesh.EmbeddingOptimizer(
            rng.choice(["sgd", "adagrad", "adam"]),
            *(rng.uniform(0.01, 0.99) for _ in range(5)),
            lazy=lazy,
            use_gradient_accumulation=not lazy or rng.random() < 0.5,
        )

    for _ in range(200):
        tables = [
            mesh.TableConfig(
                f"t{i}", rng.randint(1, 20), rng.randint(1, 9), rng.choice([None, optimizer()])
            )
            for i in range(3)
        ]
        features = [
            mesh.FeatureConfig(f"f{i}", rng.choice(tables), rng.choice([(), (7,), (2, 3)]))
            for i in range(rng.randint(1, 5))
        ]
        default, batch_size, hosts = optimizer(), rng.randint(1, 64), rng.randint(1, 8)
        pipelined = rng.random() < 0.5
        assert create(
            features,
            default,
            batch_size_per_core=batch_size,
            num_hosts=hosts,
            num_cores=8 * hosts,
            pipeline_execution_with_tensor_core=pipelined,
        ) == stock_configuration(features, default, batch_size, hosts, 8 * hosts, pipelined)


def test_the_two_forms_describe_the_same_lookups_and_never_mix():
    new, old = create(), create(form="counts")
    assert [table.num_features for table in old.table_descriptor] == [6, 1]
    assert (old.batch_size_per_tensor_core, len(old.feature_descriptor)) == (16, 0)
    for index, table in enumerate(old.table_descriptor):
        shapes = [f.input_shape for f in new.feature_descriptor if f.table_id == index]
        assert sum(map(math.prod, shapes)) == 16 * table.num_features
        table.ClearField("num_features")
    old.ClearField("batch_size_per_tensor_core")
    new.ClearField("feature_descriptor")
    assert old == new


def test_mode_and_sharding():
    config = create(mode="inference", sharding="mod")
    assert (config.mode, config.sharding_strategy) == (config.INFERENCE, config.MOD)


def test_momentum_and_yogi():
    def parameters(*arguments, **options):
        config = create(optimizer=mesh.EmbeddingOptimizer(*arguments, **options))
        return config.table_descriptor[0].optimization_parameters

    assert parameters("momentum", momentum=0.5).momentum.momentum == 0.5
    yogi = parameters("yogi", 2.0, beta_1=0.5, beta_2=0.75, epsilon=0.125)
    assert yogi.learning_rate.constant == 2
    assert {field.name: value for field, value in yogi.proximal_yogi.ListFields()} == {
        "beta1": 0.5,
        "beta2": 0.75,
        "epsilon": 0.125,
    }


def test_features_of_a_model():
    words, bag = keras.Input([None], dtype="int32"), keras.Input([3])
    outputs = [
        keras.layers.Embedding(100, 8, name="words")(words),
        keras.layers.Dense(4, name="tags")(bag),
    ]
    model = keras.Model([words, bag], outputs)
    ids, dense = tf.TensorSpec([None, 20], tf.int32), tf.TensorSpec([None, 3])
    expected = [mesh.FeatureConfig("words", WORDS, (20,)), mesh.FeatureConfig("tags", TAGS)]
    assert mesh.find_features(model, (ids, tf.SparseTensorSpec([None, 3]))) == expected
    assert mesh.find_features(model, (ids, dense), bag_inputs=[1]) == expected
    assert mesh.find_features(model, (ids, dense)) == expected[:1]
    with pytest.raises(ValueError, match="'words' has shape"):
        mesh.find_features(model, (tf.TensorSpec([None, None], tf.int32), dense))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: create([]), "at least one feature"),
        (lambda: create(num_cores=6), "shared evenly"),
        (lambda: create(batch_size_per_core=0), "batch_size_per_core must be positive"),
        (lambda: create(mode="serving"), "Unknown mode 'serving'"),
        (lambda: create(sharding="hash"), "Unknown sharding"),
        (lambda: create(form="both"), "Unknown form"),
        (
            lambda: create([*FEATURES, mesh.FeatureConfig("x", mesh.TableConfig("tags", 9, 9))]),
            "Two different tables are named 'tags'",
        ),
        (lambda: mesh.TableConfig("t", 0, 1), "vocabulary_size must be positive"),
        (lambda: mesh.EmbeddingOptimizer("lion"), "Unknown optimizer"),
        (lambda: mesh.EmbeddingOptimizer(learning_rate=math.nan), "learning_rate"),
        (lambda: mesh.EmbeddingOptimizer("adam", beta_1=1), "beta_1"),
        (lambda: mesh.EmbeddingOptimizer("adam", use_gradient_accumulation=False), "unless"),
    ],
)
def test_bad_configurations(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()


@pytest.mark.parametrize("first_name", ["table_0", "%s" * 10_000], ids=["many", "long"])
def test_the_log_is_whole_and_no_line_is_cut_off(first_name, caplog):
    longest = 14_937
    config = TPUEmbeddingConfiguration(
        num_hosts=2, num_tensor_cores=4, batch_size_per_tensor_core=128
    )
    names = itertools.chain([first_name], (f"table_{i}" for i in range(1, 500)))
    for size, name in enumerate(names):
        config.table_descriptor.add(name=name, vocabulary_size=size)
    assert len(str(config)) > longest
    with caplog.at_level(logging.INFO, logger="absl"):
        mesh.log_tpu_embedding_configuration(config)
    assert "table_499" in caplog.text
    assert str(config).replace("\n", "") in "".join(caplog.messages)
    assert max(map(len, caplog.messages)) < longest
