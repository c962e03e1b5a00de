"""Writes small files in the layouts that `fedsuite.datasets` reads, and reads clients back."""

import contextlib
import io
import sqlite3
import tarfile

import numpy as np
import tensorflow as tf


def example(**values):
    """A serialised `tf.train.Example`."""
    message = tf.train.Example()
    for name, value in values.items():
        feature = message.features.feature[name]
        if isinstance(value, bytes):
            feature.bytes_list.value.append(value)
        elif np.asarray(value).dtype.kind == "f":
            feature.float_list.value.extend(np.ravel(value))
        else:
            feature.int64_list.value.extend(np.ravel(value))
    return message.SerializeToString(deterministic=True)


def write_database(path, rows, *, index="split_name, client_id", sql=""):
    """TFF's SQLite layout, from rows of (split, client, example). `sql` runs last."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.executescript(
            "PRAGMA synchronous = OFF;"
            "CREATE TABLE examples (split_name TEXT, client_id TEXT, "
            "serialized_example_proto BLOB);"
            "CREATE TABLE client_metadata (client_id TEXT, split_name TEXT, num_examples INTEGER);"
        )
        database.executemany("INSERT INTO examples VALUES (?, ?, ?)", rows)
        database.executescript(
            "INSERT INTO client_metadata SELECT client_id, split_name, COUNT(*) FROM examples "
            "GROUP BY 1, 2 ORDER BY 1 DESC;"
            + (f"CREATE INDEX by_client ON examples ({index});" if index else "")
            + sql
        )
    return path


def write_snippets(path, train=None, **options):
    """A Shakespeare database, from pairs of (client, snippet)."""
    train = train or [("a", b"one"), ("b", b"two"), ("a", b"three")]
    rows = [("train", client, example(snippets=text)) for client, text in train]
    return write_database(path, [*rows, ("test", "a", example(snippets=b"four"))], **options)


def archive(member, content):
    """The bytes of a .tar.bz2 file with one member."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:bz2") as packed:
        info = tarfile.TarInfo(member)
        info.size = len(content)
        packed.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def arrays(client_data, client_id):
    return client_data.create_tf_dataset_for_client(client_id).read()


def field(client_data, name):
    """{client: the values of one field}."""
    return {client: arrays(client_data, client)[name].tolist() for client in client_data.client_ids}


def sizes(client_data):
    return np.array([client_data.records_of(client).count for client in client_data.client_ids])
