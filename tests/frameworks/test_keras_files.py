# SPDX-License-Identifier: MIT
"""The files that today's Keras 2 and Keras 3 save, read directly."""

import subprocess
import sys
from pathlib import Path

import pytest
from keras_net import assert_matches_keras

SCRIPT = Path(__file__).with_name("keras_files.py")

OWN_LAYER = """import keras, tensorflow as tf
model = keras.Sequential([keras.Input((4,)), keras.layers.Lambda(lambda x: x[:, :2] * 2)])
model.save("net.keras")"""


@pytest.mark.parametrize("version", ["2", "3"])
def test_every_file_gives_the_results_of_keras(zdpu, tmp_path, version):
    subprocess.run([sys.executable, SCRIPT, version, tmp_path], check=True)
    files = [*tmp_path.glob("*.h5"), *tmp_path.glob("*.keras")]
    assert {"pyramid.h5", "pyramid.keras", "Xception.h5"} < {path.name for path in files}
    for path in files:
        print(path.name)
        assert_matches_keras(zdpu, path)


def test_the_advice_for_a_lambda_works(zdpu, tmp_path):
    subprocess.run([sys.executable, "-c", OWN_LAYER], cwd=tmp_path, check=True)
    advice = zdpu.refuses("compile", "net.keras", "-o", "net.zdpu").splitlines()[-1].strip()
    subprocess.run([sys.executable, "-c", f"{OWN_LAYER}\n{advice}"], cwd=tmp_path, check=True)
    assert zdpu.json("inspect", "model.tflite")["outputs"][0]["shape"] == [1, 2]
