"""A JAX loop that reads an image for each step. The compiled step takes nearly all the time."""

import jax
import jax.numpy as jnp
import numpy as np
from meter import Meter
from PIL import Image

WIDTH = 384


def loss_of(layers, pixels):
    hidden = pixels
    for weights in layers:
        hidden = jnp.tanh(hidden @ weights)
    return jnp.mean((hidden - pixels) ** 2)


@jax.jit
def update(layers, pixels):
    loss, gradients = jax.value_and_grad(loss_of)(layers, pixels)
    return jax.tree.map(lambda weights, slope: weights - 0.01 * slope, layers, gradients), loss


def load(path):
    return np.asarray(Image.open(path).convert("L").resize((WIDTH, WIDTH)), np.float32) / 255


def train_on(layers, pixels):
    layers, loss = update(layers, pixels)
    return layers, float(loss)


def main():
    random = np.random.default_rng(0)
    layers = list(random.normal(0, WIDTH**-0.5, (20, WIDTH, WIDTH)).astype(np.float32))
    meter = Meter()
    while True:
        layers, _ = train_on(layers, load("small.jpg"))
        if not meter.count():
            break


if __name__ == "__main__":
    main()
