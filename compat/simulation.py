"""`tff.simulation`."""

from .. import baselines as _baselines
from .. import datasets as _datasets
from .. import simulation as _simulation
from ..datasets import cifar100 as _cifar100
from ..datasets import emnist as _emnist
from ..datasets import gldv2 as _gldv2
from ..datasets import shakespeare as _shakespeare
from ..datasets import stackoverflow as _stackoverflow
from ..tasks import autoencoder as _autoencoder
from ..tasks import character_prediction as _characters
from ..tasks import character_recognition as _recognition
from ..tasks import image_classification as _images
from ..tasks import landmark as _landmark
from ..tasks import tag_prediction as _tags
from ..tasks import word_prediction as _words
from .namespace import pick as _pick
from .namespace import refuse as __getattr__  # noqa: F401

EVALUATION_METRICS_PREFIX = _simulation.EVALUATION_METRICS_PREFIX
EVALUATION_TIME_KEY = _simulation.EVALUATION_TIME_KEY
ROUND_NUMBER_KEY = _simulation.ROUND_NUMBER_KEY
TRAINING_TIME_KEY = _simulation.TRAINING_TIME_KEY
run_training_process = _simulation.run_training_process
build_uniform_sampling_fn = _simulation.build_uniform_sampling_fn
compose_dataset_computation_with_learning_process = _simulation.with_client_ids
compose_dataset_computation_with_iterative_process = _simulation.with_client_ids

baselines = _pick(
    _baselines,
    "BaselineTask BaselineTaskDatasets ClientSpec",
    emnist=_pick(
        _recognition,
        "CharacterRecognitionModel create_character_recognition_task",
        create_autoencoder_task=_autoencoder.create_autoencoder_task,
    ),
    shakespeare=_pick(
        _characters, "DEFAULT_SEQUENCE_LENGTH VOCAB_LENGTH create_character_prediction_task"
    ),
    stackoverflow=_pick(
        _words,
        "DEFAULT_SEQUENCE_LENGTH DEFAULT_WORD_VOCAB_SIZE create_word_prediction_task",
        DEFAULT_TAG_VOCAB_SIZE=_tags.DEFAULT_TAG_VOCAB_SIZE,
        create_tag_prediction_task=_tags.create_tag_prediction_task,
    ),
    cifar100=_pick(
        _images,
        "DEFAULT_CROP_HEIGHT DEFAULT_CROP_WIDTH ResnetModel create_image_classification_task",
    ),
    landmark=_pick(_landmark, "create_landmark_classification_task"),
)
datasets = _pick(
    _datasets,
    "ClientData TestClientData",
    cifar100=_cifar100,
    emnist=_emnist,
    gldv2=_gldv2,
    shakespeare=_shakespeare,
    stackoverflow=_stackoverflow,
)
