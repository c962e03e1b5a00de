"""The task factories, a module for each task.

`create_*_task` loads the official or synthetic data; `create_*_task_from_datasets` takes yours.
"""

from ..models import CharacterRecognitionModel, ResnetModel, TabularModel
from .autoencoder import create_autoencoder_task, create_autoencoder_task_from_datasets
from .character_prediction import (
    create_character_prediction_task,
    create_character_prediction_task_from_datasets,
)
from .character_recognition import (
    create_character_recognition_task,
    create_character_recognition_task_from_datasets,
)
from .image_classification import (
    create_image_classification_task,
    create_image_classification_task_from_datasets,
    create_image_classification_task_with_datasets,
)
from .landmark import (
    create_landmark_classification_task,
    create_landmark_classification_task_from_datasets,
)
from .tabular import create_tabular_task, create_tabular_task_from_datasets
from .tag_prediction import create_tag_prediction_task, create_tag_prediction_task_from_datasets
from .word_prediction import create_word_prediction_task, create_word_prediction_task_from_datasets

__all__ = [
    "CharacterRecognitionModel",
    "ResnetModel",
    "TabularModel",
    "create_autoencoder_task",
    "create_autoencoder_task_from_datasets",
    "create_character_prediction_task",
    "create_character_prediction_task_from_datasets",
    "create_character_recognition_task",
    "create_character_recognition_task_from_datasets",
    "create_image_classification_task",
    "create_image_classification_task_from_datasets",
    "create_image_classification_task_with_datasets",
    "create_landmark_classification_task",
    "create_landmark_classification_task_from_datasets",
    "create_tabular_task",
    "create_tabular_task_from_datasets",
    "create_tag_prediction_task",
    "create_tag_prediction_task_from_datasets",
    "create_word_prediction_task",
    "create_word_prediction_task_from_datasets",
]
