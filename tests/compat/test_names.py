import asyncio
import operator

import pytest

from fedsuite import compat as tff
from support import toy

PATHS = {
    "simulation.baselines": "ClientSpec BaselineTask BaselineTaskDatasets "
    "landmark.create_landmark_classification_task",
    "simulation.baselines.emnist": "create_character_recognition_task create_autoencoder_task "
    "CharacterRecognitionModel",
    "simulation.baselines.shakespeare": "create_character_prediction_task DEFAULT_SEQUENCE_LENGTH "
    "VOCAB_LENGTH",
    "simulation.baselines.stackoverflow": "create_word_prediction_task create_tag_prediction_task "
    "DEFAULT_SEQUENCE_LENGTH DEFAULT_WORD_VOCAB_SIZE DEFAULT_TAG_VOCAB_SIZE",
    "simulation.baselines.cifar100": "create_image_classification_task ResnetModel "
    "DEFAULT_CROP_HEIGHT DEFAULT_CROP_WIDTH",
    "simulation.datasets": "ClientData TestClientData",
    **{
        f"simulation.datasets.{name}": "load_data get_synthetic"
        for name in ("emnist", "shakespeare", "stackoverflow", "cifar100", "gldv2")
    },
    "simulation": "build_uniform_sampling_fn run_training_process ROUND_NUMBER_KEY "
    "compose_dataset_computation_with_learning_process TRAINING_TIME_KEY EVALUATION_TIME_KEY "
    "compose_dataset_computation_with_iterative_process EVALUATION_METRICS_PREFIX",
    "learning.algorithms": "build_weighted_fed_avg build_unweighted_fed_avg build_fed_sgd "
    "build_weighted_fed_avg_with_optimizer_schedule build_weighted_fed_prox build_fed_eval "
    "build_unweighted_fed_prox build_weighted_mime_lite build_unweighted_mime_lite",
    "learning.optimizers": "Optimizer build_sgdm build_adagrad build_adam build_yogi build_adamw "
    "build_rmsprop schedule_learning_rate",
    "learning": "ClientWeighting.NUM_EXAMPLES ClientWeighting.UNIFORM robust_aggregator "
    "dp_aggregator metrics.NumExamplesCounter metrics.NumBatchesCounter",
    "learning.models": "from_keras_model ModelWeights BatchOutput VariableModel",
    "aggregators": "MeanFactory UnweightedMeanFactory clipping_factory zeroing_factory "
    "PrivateQuantileEstimationProcess DifferentiallyPrivateFactory",
    "program": "FileProgramStateManager CSVFileReleaseManager CSVSaveMode MemoryReleaseManager "
    "LoggingReleaseManager TensorBoardReleaseManager ProgramStateExistsError "
    "ProgramStateNotFoundError",
}


@pytest.mark.parametrize("module", PATHS)
def test_tffs_paths_lead_to_objects_that_are_defined_elsewhere(module):
    for name in PATHS[module].split():
        found = operator.attrgetter(f"{module}.{name}")(tff)
        assert "compat" not in getattr(found, "__module__", "")


@pytest.mark.parametrize(
    ("path", "advice"),
    [
        ("federated_computation", "fedsuite.learning.Algorithm"),
        ("tf_computation", "fedsuite.learning.Algorithm"),
        ("CLIENTS", "fedsuite.learning.Algorithm"),
        ("learning.templates.compose_learning_process", "build_process"),
        ("backends.native", "devices="),
        ("aggregators.SumFactory", "fedsuite.learning.aggregators"),
        ("learning.models.functional_model_from_keras", "from_keras_model"),
        ("simulation.datasets.celeba", "is not in fedsuite"),
    ],
)
def test_what_is_left_out_names_our_way(path, advice):
    with pytest.raises(AttributeError, match=advice):
        operator.attrgetter(path)(tff)


def test_a_process_that_takes_ids_runs_inside_an_event_loop():
    clients = {dataset.client_id: dataset for dataset in toy.datasets()}
    plain = tff.learning.algorithms.build_weighted_fed_avg(
        toy.model_fn, tff.learning.optimizers.build_sgdm()
    )
    by_id = tff.simulation.compose_dataset_computation_with_learning_process(clients.get, plain)

    async def notebook_cell():
        return tff.simulation.run_training_process(by_id, lambda round_num: list(clients), 2)

    expected, _ = toy.run(plain, list(clients.values()), rounds=2)
    assert list(toy.flat(asyncio.run(notebook_cell()))) == list(toy.flat(expected))


def test_the_bridge_says_what_it_needs():
    with pytest.raises(ImportError, match="environment of its own"):
        tff.to_tff(None)
