"""The LSTM language models of Reddi et al., "Adaptive Federated Optimization".

Both map token ids `[batch, length]` to logits `[batch, length, vocab_size]`. Id 0 is padding:
there every LSTM keeps its state and repeats its last output.
"""

from collections.abc import Sequence

import keras


def create_character_model(vocab_size: int) -> keras.Model:
    """An embedding of 8 and two LSTMs of 256."""
    return _language_model("character_lstm", vocab_size, 8, (256, 256), "he_normal", ())


def create_word_model(vocab_size: int) -> keras.Model:
    """An embedding of 96, an LSTM of 670 and a linear projection to 96."""
    return _language_model("word_lstm", vocab_size, 96, (670,), "glorot_uniform", (96,))


def _language_model(
    name: str,
    vocab_size: int,
    embedding_size: int,
    lstm_sizes: Sequence[int],
    lstm_initializer: str,
    projection_sizes: Sequence[int],
) -> keras.Model:
    tokens = keras.Input(shape=(None,), dtype="int64")
    # Keras 3's LSTM does not hand its mask on, so each one is given it by name.
    mask = tokens > 0  # Not `!=`, which compares identities in the graphs that TFF builds.
    x = keras.layers.Embedding(vocab_size, embedding_size)(tokens)
    for units in lstm_sizes:
        lstm = keras.layers.LSTM(units, return_sequences=True, kernel_initializer=lstm_initializer)
        lstm.supports_masking = True  # Otherwise Keras 3 warns that the mask ends here.
        x = lstm(x, mask=mask)
    for units in (*projection_sizes, vocab_size):
        x = keras.layers.Dense(units)(x)
    return keras.Model(tokens, x, name=name)
